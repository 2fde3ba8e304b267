package jinja

import (
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// sharing lets to_yaml write anchors where Ansible does: at a list or a map that
// one template has reached twice through the same variable. Values are shared
// far more widely here, so such a template reads a copy of each variable, and
// only the parts of those copies count. A nil *sharing does nothing.
type sharing struct {
	parts   map[yaml.Identity]bool
	reduced map[reduction]value.Value
}

type reduction struct {
	of yaml.Identity
	to finish
}

// reading names a variable that a template has read.
type reading struct {
	realm *realm
	name  string
}

func (h *sharing) part(v value.Value) (yaml.Identity, bool) {
	if h == nil {
		return yaml.Identity{}, false
	}
	id, ok := yaml.IdentityOf(v)
	return id, ok && h.parts[id]
}

func (h *sharing) counts(id yaml.Identity) bool { return h != nil && h.parts[id] }

func (h *sharing) add(v value.Value) value.Value {
	if id, ok := yaml.IdentityOf(v); ok {
		h.parts[id] = true
	}
	return v
}

// readShared returns the template's own copy of a variable. What an inner template has shared stays shared in it.
func (s *state) readShared(name string, raw value.Value) value.Value {
	if v, ok := s.read[reading{s.realm, name}]; ok {
		return v
	}
	v := s.copyShared(s.force(raw))
	s.read[reading{s.realm, name}] = v
	return v
}

// apart returns items that +, * or a slice has taken from a list. Ansible reads those of a variable anew, so they get
// no anchors.
func (s *state) apart(from value.Value, items value.List) value.List {
	if _, shared := s.sharing.part(from); !shared {
		return items
	}
	copies := make(value.List, len(items))
	for i, item := range items {
		copies[i] = s.copyShared(item)
	}
	return copies
}

func (s *state) copyShared(original value.Value) value.Value {
	w := walk{state: s}
	copies := map[yaml.Identity]value.Value{}
	var duplicate func(value.Value) (value.Value, bool)
	duplicate = func(v value.Value) (value.Value, bool) {
		id, shared := s.sharing.part(v)
		if shared && copies[id] != nil {
			return copies[id], true
		}
		switch inner, _ := w.children(v, duplicate); inner := inner.(type) {
		case value.List:
			v = append(make(value.List, 0, len(inner)+1), inner...) // An empty one needs an address too.
		case *value.Map:
			v = inner.Clone()
		default:
			return v, false
		}
		if shared {
			copies[id] = v
		}
		return s.sharing.add(v), true
	}
	v, _ := duplicate(original)
	return v
}

// reduceShared renders a shared part once, so that it stays one.
func (r *reducer) reduceShared(v value.Value, id yaml.Identity) (value.Value, bool) {
	key := reduction{id, r.to}
	if r.sharing.reduced[key] == nil {
		reduced, changed := r.children(v, r.reduce)
		if !changed {
			return v, false
		}
		r.sharing.reduced[key] = r.sharing.add(reduced)
	}
	return r.sharing.reduced[key], true
}
