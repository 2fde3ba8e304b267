package jinja

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// bound is a value that waits to be rendered in another realm than the current one.
type bound struct {
	raw   value.Value
	realm *realm
	// owned is set when the result may be changed in place.
	owned  *ownership
	result value.Value
}

func (*bound) Kind() value.Kind { return value.KindOpaque }

// variable reads a name that no block has set.
func (s *state) variable(name string) value.Value {
	if s.owned != nil {
		if v, ok := s.owned.variables[name]; ok {
			return v
		}
	}
	if s.scope != nil {
		if raw, ok := s.scope.Lookup(name); ok && s.sharing != nil && s.owned == nil {
			return s.readShared(name, raw)
		} else if ok {
			v := s.force(raw)
			if s.owned != nil {
				v = s.own(v)
				s.owned.variables[name] = v
			}
			return v
		}
	}
	if name == "omit" {
		return Omit
	}
	if function := s.context.Env.tables().globals[name]; function != nil {
		return &method{builtin: function, receiver: value.Null{}}
	}
	return &undefined{tmpl: s.tmpl, at: s.at, variable: name, scope: s.scope}
}

// force renders v itself, but nothing inside it.
func (s *state) force(v value.Value) value.Value {
	switch v := v.(type) {
	case value.Text, Trusted, Vaulted, value.Int, value.Bool, value.List, *value.Map:
	case nil:
		return value.Null{}
	case *Template:
		return s.forceTemplate(v)
	case Dated:
		return v.revive()
	case *bound:
		if v.result == nil {
			inner := *s
			inner.realm = v.realm
			inner.owned = v.owned
			v.result = inner.own(s.bind(inner.force(v.raw), v.realm))
		}
		return v.result
	case Lazy:
		forced, err := v.Force()
		if sealed, ok := v.(Sealed); ok && err != nil && s.takesSealed {
			return value.Text(sealed.Ciphertext())
		}
		s.check(err)
		return s.force(forced)
	}
	return v
}

func (s *state) forceTemplate(t *Template) value.Value {
	result, seen := s.rendered[t]
	if result != nil {
		return result
	} else if seen {
		s.fail("recursive loop detected in template: the value depends on itself")
	}
	if s.rendered == nil {
		s.rendered = map[*Template]value.Value{}
	}
	s.rendered[t] = nil
	result = s.render(t)
	s.rendered[t] = result
	return result
}

// realmOf gives a realm for the templates of another scope.
func (s *state) realmOf(scope Scope) *realm { return &realm{context: s.context, scope: scope} }

// bind ties the templates in v to a realm, before v leaves it.
func (s *state) bind(v value.Value, home *realm) value.Value {
	if home == s.realm || v.Kind() < value.KindList {
		return v
	}
	var tie func(value.Value) (value.Value, bool)
	w := walk{state: s}
	tie = func(v value.Value) (value.Value, bool) {
		switch v.(type) {
		case value.Text, Trusted, Vaulted, value.Int, value.Bool:
			return v, false
		case *Template, Lazy:
			return &bound{raw: v, realm: home}, true
		}
		return w.children(v, tie)
	}
	v, _ = tie(v)
	return v
}

// walk rewrites nested values, within the limits on depth and size.
type walk struct {
	*state
	nesting, visits int
}

// children applies change to the items of v, and copies v only if one changed.
// An item that changes to nil is dropped.
func (w *walk) children(v value.Value, change func(value.Value) (value.Value, bool)) (value.Value, bool) {
	w.nesting++
	if w.nesting > value.MaxDepth {
		w.fail("lists and maps nest deeper than the limit of %d; does one hold itself?", value.MaxDepth)
	}
	changed := false
	switch container := v.(type) {
	case value.List:
		container, changed = w.items(container, change)
		if changed {
			v = container
		}
	case tuple:
		var items value.List
		items, changed = w.items(value.List(container), change)
		if changed {
			v = tuple(items)
		}
	case *value.Map:
		v, changed = w.entries(container, change)
	}
	w.nesting--
	return v, changed
}

func (w *walk) visit(count int) {
	w.visits += count
	if w.visits > maxVisits {
		w.fail("the result holds more than the limit of %d values", maxVisits)
	}
}

func (w *walk) items(list value.List, change func(value.Value) (value.Value, bool)) (value.List, bool) {
	w.visit(len(list))
	var out value.List
	for i, item := range list {
		item, changed := change(item)
		if changed && out == nil {
			out = append(make(value.List, 0, len(list)), list[:i]...)
		}
		if out != nil && (item != nil || !changed) {
			out = append(out, item)
		}
	}
	if out == nil {
		return list, false
	}
	return slices.Clip(out), true
}

func (w *walk) entries(m *value.Map, change func(value.Value) (value.Value, bool)) (*value.Map, bool) {
	w.visit(m.Len())
	out := m
	for _, e := range m.Entries() {
		item, changed := change(e.Value)
		if !changed {
			continue
		}
		if out == m {
			out = m.Clone()
		}
		if item == nil {
			out.Remove(e.Key)
		} else {
			out.Put(e.Key, item)
		}
	}
	return out, out != m
}

// finish is how far a value is reduced on its way out of the evaluator.
type finish uint8

const (
	// asData leaves nothing to render, and nothing undefined.
	asData finish = iota
	// asPrinted also makes lists of tuples, and drops omit.
	asPrinted
	// asPlain also makes text of dates.
	asPlain
)

func (s *state) data(v value.Value) value.Value  { return s.reduce(v, asData) }
func (s *state) plain(v value.Value) value.Value { return s.reduce(v, asPlain) }

func (s *state) reduce(v value.Value, to finish) value.Value {
	if v != nil && v.Kind() < value.KindList {
		return v
	}
	r := reducer{walk: walk{state: s}, to: to}
	return r.whole(v)
}

type reducer struct {
	walk
	to finish
	// partly is as in [Context.ResolvePartly].
	partly bool
}

func (r *reducer) whole(v value.Value) value.Value {
	v, _ = r.reduce(v)
	if v == nil {
		return Omit
	}
	return v
}

func (r *reducer) reduce(v value.Value) (value.Value, bool) {
	var next value.Value
	switch x := v.(type) {
	case value.Text, Trusted, Vaulted, value.Int, value.Bool, value.Null, value.Float, value.BigInt, value.Bytes:
		return v, false
	case value.List, *value.Map:
		if id, shared := r.sharing.part(v); shared {
			return r.reduceShared(v, id)
		}
		if r.partly && v.Kind() == value.KindMap {
			return r.children(v, r.entryPartly)
		}
		return r.children(v, r.reduce)
	case tuple:
		if r.to == asData {
			return r.children(v, r.reduce)
		}
		next = value.List(x)
	case omitted:
		if r.to == asData {
			return v, false
		}
		return nil, true
	case yaml.Timestamp:
		if r.to != asPlain {
			return v, false
		}
		return Dated(x.ISO("T")), true
	case Dated:
		if r.to == asPlain {
			return v, false
		}
		next = x.revive()
	case duration:
		if r.to != asPlain {
			return v, false
		}
		next = value.Text(x.String())
	case nil, *Template, *bound, Lazy:
		next = r.force(v)
	case grouping:
		next = tuple(x)
		if r.to == asPrinted {
			next, _ = r.children(next, r.reduce)
			return next, true
		}
	case *undefined, *value.List, markup:
		next = bare(v)
	case Scoped:
		if r.partly {
			return r.scopePartly(x), true
		}
		next = r.mapping(x)
	default:
		if r.to != asData {
			r.failHint("to call a method or a macro, put () after its name", "type '%s' is unsupported as a result",
				typeName(v))
		}
		return v, false
	}
	next, _ = r.reduce(next)
	return next, true
}

// ownership lets a template change lists and maps without touching those of
// the scope: whatever gets a name is first copied. An owned list is a
// *value.List, so that its other names see an append.
type ownership struct {
	variables map[string]value.Value
	maps      map[*value.Map]bool
}

func newOwnership() *ownership {
	return &ownership{variables: map[string]value.Value{}, maps: map[*value.Map]bool{}}
}

// own returns v in a form that may be changed in place, if the template does that at all.
func (s *state) own(v value.Value) value.Value {
	if s.owned == nil {
		return v
	}
	w := walk{state: s}
	var take func(value.Value) (value.Value, bool)
	take = func(v value.Value) (value.Value, bool) {
		switch x := v.(type) {
		case value.List:
			list, _ := w.children(v, take)
			return new(slices.Clone(list.(value.List))), true
		case *value.Map:
			if s.owned.maps[x] {
				return v, false
			}
			m, copied := w.children(v, take)
			if !copied {
				m = x.Clone()
			}
			s.owned.maps[m.(*value.Map)] = true
			return m, true
		case *Template, Lazy:
			return &bound{raw: v, realm: s.realm, owned: s.owned}, true
		case *bound:
			if x.owned != s.owned {
				return &bound{raw: x, realm: s.realm, owned: s.owned}, true
			}
		}
		return v, false
	}
	v, _ = take(v)
	return v
}
