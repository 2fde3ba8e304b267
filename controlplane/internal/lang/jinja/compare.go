package jinja

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// holds applies a comparison operator.
func (s *state) holds(operator string, a, b value.Value) bool {
	switch operator {
	case "==", "!=":
		return s.equal(a, b) == (operator == "==")
	case "in", "not in":
		return s.contains(b, a) == (operator == "in")
	}
	return !isNaN(a) && !isNaN(b) && ordered(operator, s.compare(operator, s.data(a), s.data(b)))
}

// ordered applies a comparison operator to the sign of a comparison.
func ordered(operator string, sign int) bool {
	switch {
	case sign < 0:
		return operator[0] == '<' || operator == "!="
	case sign > 0:
		return operator[0] == '>' || operator == "!="
	}
	return operator != "!=" && strings.HasSuffix(operator, "=")
}

func isNaN(v value.Value) bool {
	f, ok := v.(value.Float)
	return ok && math.IsNaN(float64(f))
}

func (s *state) equal(a, b value.Value) bool {
	a = bare(a)
	b = bare(b)
	if (a.Kind() < value.KindList) != (b.Kind() < value.KindList) {
		return false
	}
	return sameData(s.data(a), s.data(b))
}

func sameData(a, b value.Value) bool {
	switch a := a.(type) {
	case value.List:
		b, ok := b.(value.List)
		return ok && slices.EqualFunc(a, b, sameData)
	case tuple:
		b, ok := b.(tuple)
		return ok && slices.EqualFunc(a, b, sameData)
	case *value.Map:
		b, ok := b.(*value.Map)
		return ok && a.Len() == b.Len() && !slices.ContainsFunc(a.Entries(), func(e value.Entry) bool {
			other, found := b.Lookup(e.Key)
			return !found || !sameData(e.Value, other)
		})
	case yaml.Timestamp:
		b, ok := b.(yaml.Timestamp)
		return ok && a.Time.Equal(b.Time) && a.DateOnly == b.DateOnly && a.Zoned == b.Zoned
	}
	if a.Kind() == value.KindOpaque {
		return a == b
	}
	return value.Equal(a, b)
}

// compare orders two pieces of data. The operator is for the error.
func (s *state) compare(operator string, a, b value.Value) int {
	switch x := a.(type) {
	case value.Text, Trusted, Vaulted:
		if y, ok := value.AsText(b); ok {
			return cmp.Compare(value.String(x), string(y))
		}
	case value.Bytes:
		if y, ok := b.(value.Bytes); ok {
			return bytes.Compare(x, y)
		}
	case value.List, tuple:
		if a.Kind() == b.Kind() && isIterable(b) {
			return slices.CompareFunc(s.unforced(a), s.unforced(b), func(p, q value.Value) int {
				if sameData(p, q) {
					return 0
				}
				return s.compare(operator, p, q)
			})
		}
	case yaml.Timestamp:
		if y, ok := b.(yaml.Timestamp); ok && x.Zoned == y.Zoned {
			return x.Time.Compare(y.Time)
		}
	case duration:
		if y, ok := b.(duration); ok {
			return cmp.Compare(x, y)
		}
	default:
		if sign, ok := compareNumbers(a, b); ok {
			return sign
		}
	}
	s.failHint(conversionHint(a, b), "'%s' not supported between instances of '%s' and '%s'", operator, typeName(a),
		typeName(b))
	return 0
}

func conversionHint(a, b value.Value) string {
	_, firstIsNumber := toFloat(a)
	_, secondIsNumber := toFloat(b)
	if firstIsNumber && isText(b) || secondIsNumber && isText(a) {
		return "convert one side with the int or string filter"
	}
	return ""
}

func compareNumbers(a, b value.Value) (int, bool) {
	x, firstIsNumber := toFloat(a)
	y, secondIsNumber := toFloat(b)
	if x == y && math.Abs(x) >= 1<<53 && a.Kind() == value.KindInt && b.Kind() == value.KindInt {
		exactX, _ := bigInt(a)
		exactY, _ := bigInt(b)
		return exactX.Cmp(exactY), true
	}
	return cmp.Compare(x, y), firstIsNumber && secondIsNumber
}

func (s *state) contains(container, item value.Value) bool {
	container = bare(container)
	item = bare(item)
	switch x := container.(type) {
	case value.Text:
		part, ok := item.(value.Text)
		if !ok {
			s.fail("'in <string>' requires string as left operand, not %s", typeName(item))
		}
		return strings.Contains(string(x), string(part))
	case *value.Map, Scoped:
		child, found := s.child(container, s.key(item))
		s.mustExist(child)
		return found
	}
	if !isIterable(container) {
		s.fail("argument of type '%s' is not iterable", typeName(container))
	}
	return s.indexOf(s.unforced(container), item) >= 0
}

func (s *state) indexOf(items value.List, item value.Value) int {
	return slices.IndexFunc(items, func(other value.Value) bool { return s.equal(s.force(other), item) })
}

// valueSet holds pieces of data. Scalars, the usual case, are hashed.
type valueSet struct {
	scalars value.Map
	others  value.List
}

func newValueSet(items value.List) *valueSet {
	set := &valueSet{}
	for _, item := range items {
		set.add(item)
	}
	return set
}

func (set *valueSet) has(v value.Value) bool {
	if v.Kind() <= value.KindText {
		_, found := set.scalars.Lookup(v)
		return found
	}
	return slices.ContainsFunc(set.others, func(other value.Value) bool { return sameData(v, other) })
}

// add reports whether v is new.
func (set *valueSet) add(v value.Value) bool {
	switch {
	case set.has(v):
		return false
	case v.Kind() <= value.KindText:
		set.scalars.Put(v, v)
	default:
		set.others = append(set.others, v)
	}
	return true
}
