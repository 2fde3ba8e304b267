package jinja

import (
	"maps"
	"math"
	"reflect"
	"runtime"
	"slices"

	"github.com/jmespath/go-jmespath"

	"github.com/musterfleet/muster/proto/value"
)

// queryData remembers where the library's maps came from, so that a map comes back with its order and its types.
type queryData map[uintptr]*value.Map

func jsonQuery(c *call) value.Value {
	origins := queryData{}
	input := origins.encode(c.plain(c.in))
	found, err := jmespath.Search(c.text(0, ""), input)
	if err != nil {
		return c.fail("json_query: %v", err)
	}
	// A new map must not take the address of one that was collected.
	defer runtime.KeepAlive(input)
	return origins.decode(found)
}

func (q queryData) encode(v value.Value) any {
	switch v := v.(type) {
	case value.Null:
		return nil
	case value.Bool:
		return bool(v)
	case value.List:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = q.encode(item)
		}
		return items
	case *value.Map:
		fields := make(map[string]any, v.Len())
		for name, item := range v.All() {
			fields[name] = q.encode(item)
		}
		q[reflect.ValueOf(fields).Pointer()] = v
		return fields
	}
	if f, ok := toFloat(v); ok {
		return f
	}
	return spelled(v)
}

func (q queryData) decode(v any) value.Value {
	switch v := v.(type) {
	case bool:
		return value.Bool(v)
	case string:
		return value.Text(v)
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < math.MaxInt64 {
			return value.Int(v)
		}
		return value.Float(v)
	case []any:
		return mapItems(v, q.decode)
	case map[string]any:
		if original := q[reflect.ValueOf(v).Pointer()]; original != nil {
			return original
		}
		m := value.NewMap(len(v))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			m.Set(name, q.decode(v[name]))
		}
		return m
	}
	return value.Null{}
}
