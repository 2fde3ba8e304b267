package jinja

import (
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Omit is the value that removes its argument, key or item. Compare it with ==.
var Omit value.Value = omitted{}

type (
	omitted struct{}
	tuple   []value.Value
	// grouping is a tuple from groupby, whose items also have names.
	grouping tuple
	// markup is text that is already escaped for HTML.
	markup string
)

func (omitted) Kind() value.Kind  { return value.KindOpaque }
func (tuple) Kind() value.Kind    { return value.KindOpaque }
func (grouping) Kind() value.Kind { return value.KindOpaque }
func (markup) Kind() value.Kind   { return value.KindOpaque }

func (omitted) String() string { return "<<Omit>>" }

func (t tuple) String() string {
	list := value.Repr(value.List(t))
	if len(t) == 1 {
		return "(" + list[1:len(list)-1] + ",)"
	}
	return "(" + list[1:len(list)-1] + ")"
}

// bare gives the ordinary form of a defined value, for reading.
func bare(v value.Value) value.Value {
	switch x := v.(type) {
	case *undefined:
		return defined(v)
	case *value.List:
		return *x
	case markup:
		return value.Text(x)
	case Trusted:
		return value.Text(x.Text)
	case Vaulted:
		return value.Text(x)
	case Dated:
		return value.Text(x)
	case grouping:
		return tuple(x)
	}
	return v
}

// typeName is Python's name for the type of v.
func typeName(v value.Value) string {
	switch v := v.(type) {
	case tuple, grouping:
		return "tuple"
	case markup:
		return "Markup"
	case omitted:
		return "_OmitType"
	case *undefined:
		return "UndefinedMarker"
	case Scoped:
		if v.Own {
			return "HostVarsVars"
		}
		return "dict"
	case yaml.Timestamp:
		if v.DateOnly {
			return "date"
		}
		return "datetime"
	case object:
		return v.typeName()
	}
	return [...]string{"NoneType", "bool", "int", "float", "str", "bytes", "list", "dict", "object"}[v.Kind()]
}

func (s *state) truth(v value.Value) bool {
	if flag, ok := v.(value.Bool); ok {
		return bool(flag)
	}
	switch v := bare(v).(type) {
	case tuple:
		return len(v) > 0
	case Scoped:
		return len(s.names(v)) > 0
	case duration:
		return v != 0
	default:
		return value.Truthy(v)
	}
}

// str is Python's str.
func (s *state) str(v value.Value) string {
	if text, ok := value.AsText(v); ok {
		return string(text)
	}
	return value.String(s.data(v))
}

// printed is how v shows between {{ and }}.
func (s *state) printed(v value.Value) string {
	switch v := s.reduce(v, asPrinted).(type) {
	case value.Text:
		return string(v)
	case value.Null, omitted:
		return ""
	case value.Bytes:
		return string(v)
	default:
		return value.String(v)
	}
}

// sequence returns the items of a list or a tuple, which may wait to be rendered.
func sequence(v value.Value) (value.List, bool) {
	switch v := v.(type) {
	case value.List:
		return v, true
	case *value.List:
		return *v, true
	case tuple:
		return value.List(v), true
	case grouping:
		return value.List(v), true
	}
	return nil, false
}

func isMapping(v value.Value) bool {
	_, scoped := v.(Scoped)
	return scoped || v.Kind() == value.KindMap
}

func isText(v value.Value) bool {
	_, escaped := v.(markup)
	return escaped || v.Kind() == value.KindText
}

func isIterable(v value.Value) bool {
	_, isSequence := sequence(v)
	return isSequence || isMapping(v) || isText(v) || v.Kind() == value.KindBytes
}

// mapping returns the entries of v, whose values may wait to be rendered.
func (s *state) mapping(v value.Value) *value.Map {
	switch v := defined(v).(type) {
	case *value.Map:
		return v
	case Scoped:
		names := s.names(v)
		home := s.realmOf(v.Scope)
		m := value.NewMap(len(names))
		for _, name := range names {
			if item, ok := v.Scope.Lookup(name); ok && v.Own && item != nil && item.Kind() >= value.KindList {
				m.Set(name, &bound{raw: item, realm: home})
			} else if ok {
				m.Set(name, item)
			}
		}
		return m
	}
	s.fail("a dictionary is needed here, not '%s'", typeName(v))
	return nil
}

// unforced iterates over v, but leaves its items waiting. The caller must not change the result.
func (s *state) unforced(v value.Value) value.List {
	switch x := bare(v).(type) {
	case value.List:
		return x
	case tuple:
		return value.List(x)
	case value.Text:
		return value.Texts(strings.Split(string(x), ""))
	case value.Bytes:
		return mapItems(x, func(b byte) value.Value { return value.Int(b) })
	case *value.Map:
		return mapItems(x.Entries(), func(e value.Entry) value.Value {
			s.mustExist(e.Value)
			return e.Key
		})
	case Scoped:
		return value.Texts(s.keys(x))
	}
	s.fail("'%s' object is not iterable", typeName(v))
	return nil
}

// items iterates over v, into a list of the caller's own.
func (s *state) items(v value.Value) value.List { return mapItems(s.unforced(v), s.force) }

func mapItems[T any](items []T, convert func(T) value.Value) value.List {
	list := make(value.List, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}

func (s *state) length(v value.Value) int {
	switch x := bare(v).(type) {
	case value.Text:
		return utf8.RuneCountInString(string(x))
	case *value.Map:
		return x.Len()
	}
	if !isIterable(v) {
		s.fail("object of type '%s' has no len()", typeName(v))
	}
	return len(s.unforced(v))
}

// key turns v into a key of a map.
func (s *state) key(v value.Value) value.Value {
	if v.Kind() == value.KindText {
		return v // With its mark.
	}
	v = bare(v)
	switch v.Kind() {
	case value.KindList, value.KindMap:
		return s.fail("unhashable type: '%s'", typeName(v))
	case value.KindOpaque:
		return s.plain(v)
	}
	return v
}

// pairs returns the entries of a mapping as tuples.
func (s *state) pairs(v value.Value) value.List {
	return mapItems(s.mapping(v).Entries(), func(e value.Entry) value.Value { return tuple{e.Key, e.Value} })
}

func smallInt(v value.Value) (int64, bool) {
	switch v := v.(type) {
	case value.Int:
		return int64(v), true
	case value.Bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

func bigInt(v value.Value) (*big.Int, bool) {
	if n, ok := v.(value.BigInt); ok {
		return n.Int, true
	}
	n, ok := smallInt(v)
	return big.NewInt(n), ok
}

func toFloat(v value.Value) (float64, bool) {
	switch v := v.(type) {
	case value.Float:
		return float64(v), true
	case value.BigInt:
		f, _ := v.Int.Float64()
		return f, true
	}
	n, ok := smallInt(v)
	return float64(n), ok
}

// literal reads text that spells a boolean or a number, and returns other text as it is.
func literal(text value.Text) value.Value {
	switch word := strings.TrimSpace(string(text)); {
	case slices.Contains([]string{"true", "True", "false", "False"}, word):
		return value.Bool(len(word) == len("true"))
	case word != "" && len(word) < 100 && strings.Trim(word, "0123456789.-") == "":
		if number, err := value.ParseJSON([]byte(word)); err == nil {
			return number
		}
	}
	return text
}
