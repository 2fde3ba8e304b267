// Package govalue converts between muster's values and ordinary Go data.
package govalue

import (
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// From converts Go data. Maps get sorted keys, and structs are read as encoding/json writes them.
func From(data any) (value.Value, error) { return from(data, 0) }

// FromMap is [From] for a map with text keys.
func FromMap(data map[string]any) (*value.Map, error) { return fromMap(reflect.ValueOf(data), 0) }

func from(data any, depth int) (value.Value, error) {
	if depth > value.MaxDepth {
		return nil, fmt.Errorf("a value nests deeper than the limit of %d", value.MaxDepth)
	}
	v := reflect.ValueOf(data)
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return value.Null{}, nil
	}
	switch data := data.(type) {
	case value.Value:
		return data, nil
	case []byte:
		return value.Bytes(data), nil
	case json.Marshaler, encoding.TextMarshaler:
		return throughJSON(data)
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return value.Text(v.String()), nil
	case kind == reflect.Bool:
		return value.Bool(v.Bool()), nil
	case v.CanInt():
		return value.Int(v.Int()), nil
	case v.CanUint():
		return value.FromBig(new(big.Int).SetUint64(v.Uint())), nil
	case v.CanFloat():
		return value.Float(v.Float()), nil
	case kind == reflect.Pointer:
		return from(v.Elem().Interface(), depth+1)
	case kind == reflect.Map:
		return fromMap(v, depth)
	case kind == reflect.Slice || kind == reflect.Array:
		return fromList(v, depth)
	case kind == reflect.Struct:
		return throughJSON(data)
	}
	return nil, fmt.Errorf("a %T cannot be a value", data)
}

func fromList(v reflect.Value, depth int) (list value.List, err error) {
	list = make(value.List, v.Len())
	for i := 0; i < len(list) && err == nil; i++ {
		list[i], err = from(v.Index(i).Interface(), depth+1)
	}
	return list, err
}

func fromMap(v reflect.Value, depth int) (*value.Map, error) {
	entries := make([]value.Entry, 0, v.Len())
	for k, item := range v.Seq2() {
		key, err := from(k.Interface(), depth+1)
		if err != nil {
			return nil, err
		}
		converted, err := from(item.Interface(), depth+1)
		if err != nil {
			return nil, err
		}
		entries = append(entries, value.Entry{Key: key, Value: converted})
	}
	slices.SortFunc(entries,
		func(a, b value.Entry) int { return strings.Compare(value.String(a.Key), value.String(b.Key)) })
	m := value.NewMap(len(entries))
	for _, e := range entries {
		m.Put(e.Key, e.Value)
	}
	return m, nil
}

func throughJSON(data any) (value.Value, error) {
	text, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	return value.ParseJSON(text)
}

// Plain returns nil, or a bool, int, *big.Int, float64, string, []byte, []any or map[string]any.
func Plain(v value.Value) any {
	switch v := v.(type) {
	case nil, value.Null:
		return nil
	case value.Bool:
		return bool(v)
	case value.Int:
		return int(v)
	case value.BigInt:
		return v.Int
	case value.Float:
		return float64(v)
	case value.Bytes:
		return []byte(v)
	case value.List:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = Plain(item)
		}
		return items
	case *value.Map:
		return PlainMap(v)
	}
	return value.String(v)
}

// PlainMap is [Plain] for a map. It never returns nil.
func PlainMap(m *value.Map) map[string]any {
	plain := make(map[string]any, m.Len())
	for name, item := range m.All() {
		plain[name] = Plain(item)
	}
	return plain
}

// Store puts v where into points. A scalar is converted as an argument would
// be, and anything else is filled as encoding/json would fill it.
func Store(v value.Value, into any) error {
	typ := value.TypeRaw
	switch into := into.(type) {
	case *value.Value:
		*into = v
		return nil
	case *any:
		*into = Plain(v)
		return nil
	case *string:
		if !value.IsNull(v) {
			*into = text(v)
		}
		return nil
	case *[]byte:
		if !value.IsNull(v) {
			*into = []byte(text(v))
		}
		return nil
	case **value.Map:
		m, ok := v.(*value.Map)
		*into = m
		if !ok && !value.IsNull(v) {
			return fmt.Errorf("expected a map, not %s", v.Kind())
		}
		return nil
	case *bool:
		typ = value.TypeBool
	case *int, *int64:
		typ = value.TypeInt
	case *float64:
		typ = value.TypeFloat
	}
	if typ != value.TypeRaw && !value.IsNull(v) {
		converted, ok := value.Convert(v, typ)
		if !ok {
			return fmt.Errorf("expected %s, not %s", typ.Article(), v.Kind())
		}
		v = converted
	}
	return json.Unmarshal(value.JSONFormat{Strict: true}.Append(nil, v), into)
}

func text(v value.Value) string {
	if data, ok := v.(value.Bytes); ok {
		return string(data)
	}
	return value.String(v)
}
