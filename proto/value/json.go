package value

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is how deeply lists and maps from outside may nest.
const MaxDepth = 200

var errTooDeep = fmt.Errorf("lists and maps nest deeper than the limit of %d", MaxDepth)

// JSONFormat says how to write JSON. The zero format gives one line, with a
// space after commas and colons, as Python does.
type JSONFormat struct {
	// Multiline puts each item on a line of its own, indented by Indent.
	Multiline bool
	Indent    string
	SortKeys  bool
	// ASCII escapes every other character.
	ASCII bool
	// Strict writes null for infinities and NaN, which JSON proper lacks.
	Strict bool
	// ItemSeparator and KeySeparator replace the comma and the colon with their spaces.
	ItemSeparator, KeySeparator string
}

// Append appends v to out. Bytes that are not UTF-8 become U+FFFD.
func (f JSONFormat) Append(out []byte, v Value) []byte {
	if f.KeySeparator == "" {
		f.KeySeparator = ": "
	}
	if f.ItemSeparator == "" {
		f.ItemSeparator = ", "
		if f.Multiline {
			f.ItemSeparator = ","
		}
	}
	return f.appendValue(out, v, 0)
}

func (f *JSONFormat) appendValue(out []byte, v Value, depth int) []byte {
	switch v := v.(type) {
	case nil, Null:
		return append(out, "null"...)
	case Bool:
		return strconv.AppendBool(out, bool(v))
	case Int, BigInt:
		return appendRepr(out, v)
	case Float:
		return append(out, f.number(float64(v))...)
	case Bytes:
		return f.appendText(out, string(v))
	case List:
		out = append(out, '[')
		for i, item := range v {
			out = f.appendValue(f.startItem(out, i, depth+1), item, depth+1)
		}
		return append(f.endItems(out, len(v), depth), ']')
	case *Map:
		entries := v.Entries()
		if f.SortKeys {
			entries = slices.SortedStableFunc(slices.Values(entries), compareKeys)
		}
		out = append(out, '{')
		for i, e := range entries {
			out = f.appendText(f.startItem(out, i, depth+1), f.key(e.Key))
			out = f.appendValue(append(out, f.KeySeparator...), e.Value, depth+1)
		}
		return append(f.endItems(out, len(entries), depth), '}')
	}
	return f.appendText(out, String(v))
}

func compareKeys(a, b Entry) int {
	x, xInt := a.Key.(Int)
	y, yInt := b.Key.(Int)
	if xInt && yInt {
		return cmp.Compare(x, y)
	}
	return strings.Compare(String(a.Key), String(b.Key))
}

func (f *JSONFormat) key(key Value) string {
	if kind := key.Kind(); kind == KindNull || kind == KindBool {
		return string(f.appendValue(nil, key, 0))
	}
	return String(key)
}

func (f *JSONFormat) number(n float64) string {
	switch {
	case !math.IsNaN(n) && !math.IsInf(n, 0):
		return formatFloat(n)
	case f.Strict:
		return "null"
	case math.IsNaN(n):
		return "NaN"
	case n > 0:
		return "Infinity"
	}
	return "-Infinity"
}

func (f *JSONFormat) startItem(out []byte, position, depth int) []byte {
	if position > 0 {
		out = append(out, f.ItemSeparator...)
	}
	return f.endItems(out, 1, depth)
}

func (f *JSONFormat) endItems(out []byte, count, depth int) []byte {
	if f.Multiline && count > 0 {
		out = append(out, '\n')
		for range depth {
			out = append(out, f.Indent...)
		}
	}
	return out
}

func (f *JSONFormat) appendText(out []byte, s string) []byte {
	const escaped, letters = "\"\\\n\r\t\b\f", `"\nrtbf`
	plain := 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] < 0x7f && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	out = append(append(out, '"'), s[:plain]...)
	for _, r := range s[plain:] {
		switch {
		case r >= ' ' && r != '"' && r != '\\' && (r < 0x7f || !f.ASCII):
			out = utf8.AppendRune(out, r)
		case strings.ContainsRune(escaped, r):
			out = append(out, '\\', letters[strings.IndexRune(escaped, r)])
		case r > 0xffff:
			high, low := utf16.EncodeRune(r)
			out = fmt.Appendf(out, `\u%04x\u%04x`, high, low)
		default:
			out = fmt.Appendf(out, `\u%04x`, r)
		}
	}
	return append(out, '"')
}

// ParseJSON reads one JSON document, keeping the order of keys and telling
// integers from floats.
func ParseJSON(data []byte) (Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	v, err := readJSON(decoder, 0)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("unexpected end of JSON input")
	} else if err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("extra data after the JSON value")
	}
	return v, nil
}

func readJSON(decoder *json.Decoder, depth int) (Value, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return Text(token), nil
	case json.Number:
		if n, ok := new(big.Int).SetString(string(token), 10); ok {
			return FromBig(n), nil
		}
		f, _ := token.Float64() // Out of range gives an infinity, as in Python.
		return Float(f), nil
	case json.Delim:
		if depth >= MaxDepth {
			return nil, errTooDeep
		}
		return readJSONItems(decoder, token == '{', depth+1)
	}
	return Null{}, nil
}

func readJSONItems(decoder *json.Decoder, pairs bool, depth int) (Value, error) {
	items := List{}
	for decoder.More() {
		item, err := readJSON(decoder, depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		if pairs {
			item, err = readJSON(decoder, depth)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
	}
	if _, err := decoder.Token(); err != nil || !pairs {
		return items, err
	}
	m := NewMap(len(items) / 2)
	for pair := range slices.Chunk(items, 2) {
		m.Put(pair[0], pair[1])
	}
	return m, nil
}
