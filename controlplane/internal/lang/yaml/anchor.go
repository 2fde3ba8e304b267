package yaml

import (
	"fmt"

	"github.com/musterfleet/muster/proto/value"
)

// Identity tells one list or map from an equal one.
type Identity struct {
	m      *value.Map
	start  *value.Value
	length int
}

// IdentityOf reports false for a scalar, and for a list that has no memory of its own.
func IdentityOf(v value.Value) (Identity, bool) {
	if list, ok := v.(value.List); ok && cap(list) > 0 {
		return Identity{start: &list[:1][0], length: len(list)}, true
	}
	m, _ := v.(*value.Map)
	return Identity{m: m}, m != nil
}

// mention is a value that may occur again. Its name is empty until it has.
type mention struct {
	name    string
	written bool
}

// findAnchors numbers them in the order of their second occurrence.
func (e *emitter) findAnchors(v value.Value) {
	if id, ok := IdentityOf(v); ok && e.Anchored(id) {
		if a := e.anchors[id]; a != nil {
			if a.name == "" {
				e.named++
				a.name = fmt.Sprintf("id%03d", e.named)
			}
			return
		}
		e.anchors[id] = &mention{}
	}
	list, _ := v.(value.List)
	for _, item := range list {
		e.findAnchors(item)
	}
	if m, ok := v.(*value.Map); ok {
		for _, entry := range e.entries(m) {
			e.findAnchors(entry.Value)
		}
	}
}

// aliased writes v's anchor, or reports that it has written an alias in v's place.
func (e *emitter) aliased(v value.Value) bool {
	id, _ := IdentityOf(v)
	switch a := e.anchors[id]; {
	case a == nil || a.name == "":
	case a.written:
		e.indicator("*"+a.name, true)
		return true
	default:
		a.written = true
		e.indicator("&"+a.name, true)
	}
	return false
}
