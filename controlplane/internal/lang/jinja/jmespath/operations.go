package jmespath

import (
	"cmp"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Kind lets a query be the argument of a function.
func (query) Kind() value.Kind { return value.KindOpaque }

func asNumber(v value.Value) (float64, bool) {
	switch v := v.(type) {
	case value.Int:
		return float64(v), true
	case value.Float:
		return float64(v), true
	}
	return 0, false
}

func truthy(v value.Value) bool {
	_, isNumber := asNumber(v)
	return isNumber || value.Truthy(v)
}

// order compares two numbers or two strings.
func order(a, b value.Value) (int, bool) {
	if a.Kind() == value.KindText && b.Kind() == value.KindText {
		return strings.Compare(value.String(a), value.String(b)), true
	}
	x, firstIsNumber := asNumber(a)
	y, secondIsNumber := asNumber(b)
	return cmp.Compare(x, y), firstIsNumber && secondIsNumber
}

func compare(operator string, a, b value.Value) value.Value {
	if operator == "==" || operator == "!=" {
		same := value.Equal(useAll(a), useAll(b)) && (a.Kind() == value.KindBool) == (b.Kind() == value.KindBool)
		return value.Bool(same == (operator == "=="))
	}
	if sign, ok := order(a, b); ok {
		return value.Bool(strings.Contains(operator, "<=>"[sign+1:sign+2]))
	}
	return value.Null{}
}

// onList builds a list from the items of another. Anything else gives null.
func onList(add func(out value.List, item value.Value) value.List) query {
	return func(v value.Value) value.Value {
		list, ok := v.(value.List)
		if !ok {
			return value.Null{}
		}
		out := value.List{}
		for _, item := range list {
			out = add(out, item)
		}
		return out
	}
}

func flatten(v value.Value) value.Value {
	return onList(func(out value.List, item value.Value) value.List {
		if inner, ok := item.(value.List); ok {
			return append(out, inner...)
		}
		return append(out, item)
	})(v)
}

func keep(condition query) query {
	return onList(func(out value.List, item value.Value) value.List {
		if truthy(condition(item)) {
			return append(out, item)
		}
		return out
	})
}

func valuesOf(v value.Value) value.Value {
	m, ok := v.(*value.Map)
	if !ok {
		return value.Null{}
	}
	list := value.List{}
	for _, item := range m.All() {
		list = append(list, use(item))
	}
	return list
}

func selectList(items []query) query {
	return func(v value.Value) value.Value {
		if value.IsNull(v) {
			return v
		}
		return evaluate(items, v)
	}
}

func evaluate(items []query, v value.Value) value.List {
	list := make(value.List, len(items))
	for i, item := range items {
		list[i] = item(v)
	}
	return list
}

func slice(bounds [3]value.Value) query {
	step, given := bounds[2].(value.Int)
	if !given {
		step = 1
	} else if step == 0 {
		fail("the step of a slice cannot be zero")
	}
	return func(v value.Value) value.Value {
		list, ok := v.(value.List)
		if !ok {
			return value.Null{}
		}
		size := value.Int(len(list))
		ends := [2]value.Int{0, size}
		if step < 0 {
			ends = [2]value.Int{size - 1, -1}
		}
		lowest := min(ends[0], ends[1])
		highest := max(ends[0], ends[1])
		for i := range ends {
			if n, given := bounds[i].(value.Int); given {
				if n < 0 {
					n += size
				}
				ends[i] = max(lowest, min(n, highest))
			}
		}
		out := value.List{}
		for i := ends[0]; step > 0 && i < ends[1] || step < 0 && i > ends[1]; i += min(step, size) {
			out = append(out, list[i])
		}
		return out
	}
}
