package jinja

import (
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// place is a value on a chain of attributes. Home is the scope that its
// templates render in, or nil for the current one. Carrying it along means that
// hostvars[h].a.b looks at nothing but b.
type place struct {
	value value.Value
	home  Scope
}

func (s *state) path(e *syntax.Expr) place {
	if e.Op != syntax.Attr && e.Op != syntax.Item {
		return place{value: s.eval(e)}
	}
	from := s.path(e.X)
	key := e.Value
	if e.Op == syntax.Item {
		key = s.eval(e.Y)
	}
	s.at = e.At
	return s.step(from, key)
}

// leave ends a chain.
func (s *state) leave(p place) value.Value {
	if p.home == nil || p.value.Kind() < value.KindList {
		return p.value
	}
	return s.bind(p.value, s.realmOf(p.home))
}

// attribute follows keys from v.
func (s *state) attribute(v value.Value, keys ...value.Value) value.Value {
	p := place{value: v}
	for _, key := range keys {
		p = s.step(p, key)
	}
	return s.leave(p)
}

// attributePath splits "a.0.b" into the keys that filters such as map follow.
func attributePath(path value.Value) []value.Value {
	text, ok := value.AsText(path)
	if !ok {
		return []value.Value{path}
	}
	return mapItems(strings.Split(string(text), "."), func(part string) value.Value {
		if index, err := strconv.ParseUint(part, 10, 63); err == nil {
			return value.Int(index)
		}
		return value.Text(part)
	})
}

func (s *state) step(from place, key value.Value) place {
	if isUndefined(from.value) {
		return from
	}
	key = bare(key)
	child, found := s.child(from.value, key)
	if !found {
		if name, ok := key.(value.Text); ok {
			if b := s.methodOf(from.value, string(name)); b != nil {
				return place{value: &method{builtin: b, receiver: s.leave(from)}}
			}
		}
		if key.Kind() >= value.KindList {
			key = s.data(key)
		}
		return place{value: &undefined{tmpl: s.tmpl, at: s.at, key: key, owner: from.value}}
	}
	if scoped, ok := from.value.(Scoped); ok && scoped.Own {
		from.home = scoped.Scope
	}
	if from.home != nil {
		switch child := child.(type) {
		case *Template:
			// The realm serves this one read, so there is nothing to remember in it.
			there := *s
			there.realm = s.realmOf(from.home)
			return place{value: s.bind(there.render(child), there.realm)}
		case Lazy:
			return place{value: s.force(&bound{raw: child, realm: s.realmOf(from.home)})}
		}
	}
	return place{s.force(child), from.home}
}

func (s *state) child(v, key value.Value) (value.Value, bool) {
	name, isName := value.AsText(key)
	switch v := v.(type) {
	case *value.Map:
		if key.Kind() == value.KindOpaque {
			key = s.key(key)
		}
		return v.Lookup(key)
	case Scoped:
		if isName {
			return v.Scope.Lookup(string(name))
		}
	case object:
		return v.attribute(s, string(name))
	case yaml.Timestamp:
		return timestampField(v, string(name))
	case grouping:
		if i := slices.Index([]value.Text{"grouper", "list"}, name); i >= 0 {
			return v[i], true
		}
	}
	index, isIndex := smallInt(key)
	if !isIndex || !isIterable(v) || isMapping(v) {
		return nil, false
	}
	items := s.unforced(v)
	if index < 0 {
		index += int64(len(items))
	}
	if index < 0 || index >= int64(len(items)) {
		return nil, false
	}
	return items[index], true
}

func (s *state) evalSlice(e *syntax.Expr) value.Value {
	operand := s.eval(e.X)
	if isUndefined(operand) {
		return operand
	}
	var bounds [3]value.Value
	for i, written := range e.Args {
		if written != nil {
			bounds[i] = defined(s.eval(written))
		}
	}
	s.at = e.At
	cut := func(v value.Value) value.Value { return s.slice(bare(v), bounds) }
	result := cut(operand)
	if isText(operand) {
		s.deriveSecrets(bare(operand), result, cut)
	}
	return result
}

func (s *state) slice(v value.Value, bounds [3]value.Value) value.Value {
	if !isIterable(v) || isMapping(v) {
		return s.fail("'%s' object cannot be sliced", typeName(v))
	}
	if text, ok := value.AsText(v); ok {
		return value.Text(strings.Join(sliceOf(s, strings.Split(string(text), ""), bounds), ""))
	}
	if data, ok := v.(value.Bytes); ok {
		return value.Bytes(sliceOf(s, data, bounds))
	}
	items := sliceOf(s, s.unforced(v), bounds)
	if _, ok := v.(tuple); ok {
		return tuple(items)
	}
	return s.apart(v, items)
}

func sliceOf[T any](s *state, items []T, bounds [3]value.Value) []T {
	size := len(items)
	number := func(v value.Value) int {
		n, ok := smallInt(v)
		if !ok {
			s.fail("slice indices must be integers or None, not '%s'", typeName(v))
		}
		return int(max(min(n, int64(size)+1), -int64(size)-1))
	}
	step := 1
	if !value.IsNull(bounds[2]) {
		step = number(bounds[2])
		if step == 0 {
			s.fail("slice step cannot be zero")
		}
	}
	lowest, highest := 0, size
	ends := [2]int{0, size}
	if step < 0 {
		lowest = -1
		highest = size - 1
		ends = [2]int{size - 1, -1}
	}
	for i := range ends {
		if !value.IsNull(bounds[i]) {
			ends[i] = number(bounds[i])
			if ends[i] < 0 {
				ends[i] += size
			}
			ends[i] = max(lowest, min(ends[i], highest))
		}
	}
	picked := []T{}
	for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += step {
		picked = append(picked, items[i])
	}
	return picked
}
