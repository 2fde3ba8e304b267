// Package value is the one data model of muster. YAML, templates, arguments,
// results and the wire all use it. Maps keep their order, integers stay
// integers, and bytes need not be UTF-8.
//
// Values are shared freely between goroutines, so only the code that built a
// list or a map may change it, and only before handing it on.
package value

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Value is one of [Null], [Bool], [Int], [BigInt], [Float], [Text], [Bytes],
// [List] and [*Map]. Inside the control plane there are also values of
// [KindOpaque], such as templates that wait to be rendered, and further types of
// [KindText], which mark where a text came from and are read with [AsText].
// Neither reaches a module or a plugin.
type Value interface{ Kind() Kind }

// Kind tells the types of [Value] apart.
type Kind uint8

// The kinds of value.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindFloat
	KindText
	KindBytes
	KindList
	KindMap
	KindOpaque
)

// String names the kind for an error message, with its article.
func (k Kind) String() string {
	return [...]string{
		"null", "a boolean", "an integer", "a number", "text", "bytes", "a list", "a map", "an object",
	}[k]
}

type (
	// Null is the absence of a value.
	Null struct{}
	// Bool is true or false.
	Bool bool
	// Int is a whole number.
	Int int64
	// BigInt is a whole number that does not fit in [Int]. See [FromBig].
	BigInt struct{ Int *big.Int }
	// Float is a real number.
	Float float64
	// Text is a string. It is data: nothing ever evaluates it as a template.
	Text string
	// Bytes is binary data.
	Bytes []byte
	// List is a sequence of values.
	List []Value
)

// Kind implements [Value].
func (Null) Kind() Kind { return KindNull }

// Kind implements [Value].
func (Bool) Kind() Kind { return KindBool }

// Kind implements [Value].
func (Int) Kind() Kind { return KindInt }

// Kind implements [Value].
func (BigInt) Kind() Kind { return KindInt }

// Kind implements [Value].
func (Float) Kind() Kind { return KindFloat }

// Kind implements [Value].
func (Text) Kind() Kind { return KindText }

// Kind implements [Value].
func (Bytes) Kind() Kind { return KindBytes }

// Kind implements [Value].
func (List) Kind() Kind { return KindList }

// FromBig returns n as an [Int] when it fits, and as a [BigInt] otherwise.
func FromBig(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	return BigInt{n}
}

// Texts returns a list of [Text].
func Texts(items []string) List {
	list := make(List, len(items))
	for i, item := range items {
		list[i] = Text(item)
	}
	return list
}

// AsText returns v without any mark, and reports whether it is text. In the
// control plane use it in place of an assertion to [Text], which misses marked text.
func AsText(v Value) (Text, bool) {
	text, ok := v.(Text)
	if ok {
		return text, true
	}
	if v == nil || v.Kind() != KindText {
		return "", false
	}
	return Text(String(v)), true
}

// IsNull reports whether v is [Null] or nil.
func IsNull(v Value) bool { return v == nil || v.Kind() == KindNull }

// Truthy reports whether v counts as true in a condition: everything does but
// null, false, zero and what is empty.
func Truthy(v Value) bool {
	switch v := v.(type) {
	case nil, Null:
		return false
	case Bool:
		return bool(v)
	case Int:
		return v != 0
	case Float:
		return v != 0
	case Text:
		return v != ""
	case Bytes:
		return len(v) > 0
	case List:
		return len(v) > 0
	case *Map:
		return v.Len() > 0
	}
	text, isText := AsText(v)
	return !isText || text != ""
}

// Equal reports whether a and b hold the same data. As in Python, 1, 1.0 and
// true are equal, and the order of a map does not matter. Opaque values equal
// nothing.
func Equal(a, b Value) bool {
	switch a := a.(type) {
	case nil, Null:
		return IsNull(b)
	case Text:
		b, ok := AsText(b)
		return ok && a == b
	case Bytes:
		b, ok := b.(Bytes)
		return ok && bytes.Equal(a, b)
	case BigInt:
		b, ok := b.(BigInt)
		return ok && a.Int.Cmp(b.Int) == 0
	case Bool, Int, Float:
		x, _ := scalarKey(a)
		y, ok := scalarKey(b)
		return ok && x == y
	case List:
		b, ok := b.(List)
		return ok && slices.EqualFunc(a, b, Equal)
	case *Map:
		b, ok := b.(*Map)
		return ok && a.Len() == b.Len() && !slices.ContainsFunc(a.Entries(), func(e Entry) bool {
			other, found := b.Lookup(e.Key)
			return !found || !Equal(e.Value, other)
		})
	}
	text, isText := AsText(a)
	other, otherIsText := AsText(b)
	return isText && otherIsText && text == other
}

// EachScalar calls visit with every text, bytes and number in v, spelled as
// text. Map keys, booleans and nulls are left out.
func EachScalar(v Value, visit func(string)) {
	switch v := v.(type) {
	case Int, BigInt, Float:
		visit(String(v))
	case Bytes:
		visit(string(v))
	case List:
		for _, item := range v {
			EachScalar(item, visit)
		}
	case *Map:
		for _, e := range v.Entries() {
			EachScalar(e.Value, visit)
		}
	default:
		if text, ok := AsText(v); ok {
			visit(string(text))
		}
	}
}

// MapLeaves returns a copy of v in which change has replaced all that is no list or map. Keys stay as they are.
func MapLeaves(v Value, change func(Value) Value) Value {
	switch v := v.(type) {
	case List:
		list := make(List, len(v))
		for i, item := range v {
			list[i] = MapLeaves(item, change)
		}
		return list
	case *Map:
		m := NewMap(v.Len())
		for _, e := range v.Entries() {
			m.Put(e.Key, MapLeaves(e.Value, change))
		}
		return m
	}
	return change(v)
}

// Dig follows a dotted path of keys and list positions, such as "json.items.0".
func Dig(v Value, path string) (Value, bool) {
	for part := range strings.SplitSeq(path, ".") {
		var found bool
		switch container := v.(type) {
		case *Map:
			v, found = container.Get(part)
		case List:
			if i, err := strconv.Atoi(part); err == nil && 0 <= i && i < len(container) {
				v, found = container[i], true
			}
		}
		if !found {
			return nil, false
		}
	}
	return v, true
}
