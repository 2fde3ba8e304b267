package value

import (
	"fmt"
	"reflect"
	"sync"
)

// layout ties a schema to the struct that it came from.
type layout struct {
	schema *Schema
	rest   []int
}

var layouts sync.Map // reflect.Type to *layout

func layoutOf(t reflect.Type) *layout {
	cached, ok := layouts.Load(t)
	if !ok {
		cached, _ = layouts.LoadOrStore(t, describe(t))
	}
	return cached.(*layout)
}

// Decode checks args as [Schema.Check] does and fills a T with them. Paths pass
// through expand, unless it is nil.
func Decode[T any](owner string, args *Map, expand func(path string) string) (T, error) {
	var out T
	checked, faults := SchemaOf[T]().Check(owner, args)
	if len(faults) > 0 {
		return out, joinFaults(faults)
	}
	if err := fillStruct(reflect.ValueOf(&out).Elem(), checked, expand); err != nil {
		return out, fmt.Errorf("%s: %w", owner, err)
	}
	return out, nil
}

func fillStruct(target reflect.Value, args *Map, expand func(string) string) error {
	l := layoutOf(target.Type())
	var rest *Map
	if l.rest != nil {
		rest = &Map{}
		target.FieldByIndex(l.rest).Set(reflect.ValueOf(rest))
	}
	for _, e := range args.Entries() {
		field, known := l.schema.Field(String(e.Key))
		if !known {
			rest.Put(e.Key, e.Value)
			continue
		}
		expandField := expand
		if field.Type != TypePath && field.Elements != TypePath && field.Options == nil {
			expandField = nil
		}
		if err := fill(target.FieldByIndex(field.index), e.Value, expandField); err != nil {
			return fmt.Errorf("%q: %w", field.Name, err)
		}
	}
	return nil
}

func fill(target reflect.Value, v Value, expand func(string) string) error {
	if custom, ok := target.Addr().Interface().(Unmarshaler); ok {
		return custom.UnmarshalValue(v)
	}
	if target.Kind() == reflect.Interface || target.Type() == reflect.TypeFor[*Map]() {
		target.Set(reflect.ValueOf(v))
		return nil
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		return fill(target.Elem(), v, expand)
	}
	// Check converts one level of items; lists of lists are converted here.
	typ, _, _ := typeOf(target.Type())
	converted, ok := Convert(v, typ)
	if !ok {
		return fmt.Errorf("expected %s, not %s", typ.Article(), v.Kind())
	}
	switch v := converted.(type) {
	case Text:
		if expand != nil {
			v = Text(expand(string(v)))
		}
		target.SetString(string(v))
	case Bool:
		target.SetBool(bool(v))
	case Int:
		target.SetInt(int64(v))
	case Float:
		target.SetFloat(float64(v))
	case List:
		target.Set(reflect.MakeSlice(target.Type(), len(v), len(v)))
		for i, item := range v {
			if err := fill(target.Index(i), item, expand); err != nil {
				return err
			}
		}
	case *Map:
		return fillMap(target, v, expand)
	}
	return nil
}

func fillMap(target reflect.Value, m *Map, expand func(string) string) error {
	if target.Kind() == reflect.Struct {
		return fillStruct(target, m, expand)
	}
	target.Set(reflect.MakeMapWithSize(target.Type(), m.Len()))
	for name, v := range m.All() {
		item := reflect.New(target.Type().Elem()).Elem()
		if err := fill(item, v, expand); err != nil {
			return err
		}
		target.SetMapIndex(reflect.ValueOf(name).Convert(target.Type().Key()), item)
	}
	return nil
}
