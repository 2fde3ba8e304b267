package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// Bridge offers the filters and tests that were written for Ansible.
type Bridge interface {
	// Overrides reports whether the project has its own, which comes before a built-in one. It must be quick.
	Overrides(isTest bool, name string) bool
	// Function is asked last, and without an ansible.builtin. or ansible.legacy. prefix.
	Function(isTest bool, name string) (Func, bool)
}

// UseBridge must precede any other use of e.
func (e *Env) UseBridge(b Bridge) { e.bridge = b }

func (e *Env) find(op syntax.Op, name string) *builtin {
	if e.bridge == nil {
		return e.findNative(op, name)
	}
	if !e.bridge.Overrides(op == syntax.Test, strings.TrimPrefix(name, "ansible.legacy.")) {
		if native := e.findNative(op, name); native != nil {
			return native
		}
	}
	f, found := e.bridge.Function(op == syntax.Test, ansiblename.Short(name))
	if !found {
		return nil
	}
	return &builtin{name: name, rest: true, takesMore: true, bridged: true, run: func(c *call) value.Value {
		result, err := f(c.outside(), c.dated(c.in), mapItems(c.rest, c.dated), c.dated(c.more.Clone()).(*value.Map))
		c.check(err)
		return result
	}}
}

// dated is plain data in which timestamps stay what they are, since Python has a type for them.
func (s *state) dated(v value.Value) value.Value {
	var convert func(value.Value) value.Value
	convert = func(v value.Value) value.Value {
		switch v := v.(type) {
		case yaml.Timestamp:
			return v
		case value.List:
			return mapItems(v, convert)
		case *value.Map:
			m := value.NewMap(v.Len())
			for _, e := range v.Entries() {
				m.Put(e.Key, convert(e.Value))
			}
			return m
		}
		return s.plain(v)
	}
	return convert(s.data(v))
}

// Bridged lists the filters and tests in u that run in Python.
func (e *Env) Bridged(u Uses) (names []string) {
	for op, refs := range map[syntax.Op][]Ref{syntax.Filter: u.Filters, syntax.Test: u.Tests} {
		for _, ref := range refs {
			if b := e.find(op, ref.Name); b != nil && b.bridged {
				_, what := e.table(op)
				names = append(names, what+" "+ref.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}
