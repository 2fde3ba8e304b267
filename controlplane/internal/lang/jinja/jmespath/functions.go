package jmespath

import (
	"math"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

// call is one use of a function.
type call struct {
	name string
	args value.List
}

func argument[T any](c call, i int) (arg T) {
	ok := i < len(c.args)
	if ok {
		arg, ok = c.args[i].(T)
	}
	if !ok {
		c.refuse(i)
	}
	return arg
}

func (c call) refuse(i int) {
	fail("argument %d of %s() is missing or has the wrong type", i+1, c.name)
}

func (c call) first() value.Value    { return argument[value.Value](c, 0) }
func (c call) list(i int) value.List { return argument[value.List](c, i) }

func (c call) text(i int) string {
	text, ok := value.AsText(argument[value.Value](c, i))
	if !ok {
		c.refuse(i)
	}
	return string(text)
}

func (c call) number(v value.Value) float64 {
	f, ok := asNumber(v)
	if !ok {
		fail("%s() needs a number, not %s", c.name, v.Kind())
	}
	return f
}

func function(name string, args []query) query {
	return func(v value.Value) value.Value {
		c := call{name, evaluate(args, v)}
		for _, family := range []func() value.Value{c.onAnything, c.onLists, c.onNumbers} {
			if result := family(); result != nil {
				return result
			}
		}
		fail("unknown function %s()", name)
		return nil
	}
}

func (c call) onAnything() value.Value {
	switch c.name {
	case "starts_with":
		return value.Bool(strings.HasPrefix(c.text(0), c.text(1)))
	case "ends_with":
		return value.Bool(strings.HasSuffix(c.text(0), c.text(1)))
	case "keys":
		return value.Texts(useEntries(argument[*value.Map](c, 0)).Names())
	case "values":
		return valuesOf(argument[*value.Map](c, 0))
	case "merge":
		merged := &value.Map{}
		for i := range c.args {
			merged.Update(argument[*value.Map](c, i))
		}
		return merged
	case "not_null":
		return append(slices.DeleteFunc(c.args, value.IsNull), value.Null{})[0]
	case "type":
		return value.Text(
			[...]string{
				"null", "boolean", "number", "number", "string", "string", "array", "object", "expref",
			}[c.first().Kind()])
	case "to_array":
		if c.first().Kind() != value.KindList {
			return value.List{c.first()}
		}
		return c.first()
	case "to_string":
		if c.first().Kind() != value.KindText {
			return value.Text(
				value.JSONFormat{ItemSeparator: ",", KeySeparator: ":", ASCII: true}.Append(nil, useAll(c.first())))
		}
		return c.first()
	case "length", "contains", "reverse":
		return c.onTextOrList()
	}
	return nil
}

func (c call) onTextOrList() value.Value {
	m, isMap := c.first().(*value.Map)
	switch isText := c.first().Kind() == value.KindText; {
	case c.name == "length" && isMap:
		return value.Int(useEntries(m).Len())
	case c.name == "length" && isText:
		return value.Int(len([]rune(c.text(0))))
	case c.name == "length":
		return value.Int(len(c.list(0)))
	case c.name == "contains" && isText:
		return value.Bool(strings.Contains(c.text(0), c.text(1)))
	case c.name == "contains":
		wanted := useAll(argument[value.Value](c, 1))
		return value.Bool(
			slices.ContainsFunc(c.list(0), func(item value.Value) bool { return value.Equal(useAll(item), wanted) }))
	case isText:
		return value.Text(python.Reverse(c.text(0)))
	}
	list := slices.Clone(c.list(0))
	slices.Reverse(list)
	return list
}

func (c call) onLists() value.Value {
	switch operation, byKey := strings.CutSuffix(c.name, "_by"); {
	case c.name == "map":
		return onList(
			func(out value.List, item value.Value) value.List {
				return append(out, argument[query](c, 0)(item))
			})(c.list(1))
	case c.name == "join":
		var parts []string
		for i := range c.list(1) {
			parts = append(parts, call{c.name, c.list(1)}.text(i))
		}
		return value.Text(strings.Join(parts, c.text(0)))
	case operation != "sort" && operation != "min" && operation != "max":
		return nil
	case byKey:
		return c.ranked(operation, argument[query](c, 1))
	default:
		return c.ranked(operation, current)
	}
}

func (c call) ranked(operation string, key query) value.Value {
	rank := func(a, b value.Value) int {
		sign, ok := order(key(a), key(b))
		if !ok {
			fail("%s() needs all numbers or all strings", c.name)
		}
		return sign
	}
	switch list := c.list(0); {
	case operation == "sort":
		return value.List(slices.SortedStableFunc(slices.Values(list), rank))
	case len(list) == 0:
		return value.Null{}
	case operation == "min":
		return slices.MinFunc(list, rank)
	default:
		return slices.MaxFunc(list, rank)
	}
}

func (c call) onNumbers() value.Value {
	switch c.name {
	case "abs":
		if n, ok := c.first().(value.Int); ok {
			return max(n, -n)
		}
		return value.Float(math.Abs(c.number(c.first())))
	case "ceil":
		return python.Truncate(math.Ceil(c.number(c.first())))
	case "floor":
		return python.Truncate(math.Floor(c.number(c.first())))
	case "to_number":
		text := value.String(c.first())
		if n := python.ParseInt(text, 10); n != nil {
			return n
		} else if f, ok := python.ParseFloat(text); ok {
			return value.Float(f)
		}
		return value.Null{}
	case "sum", "avg":
		return c.total()
	}
	return nil
}

func (c call) total() value.Value {
	total := 0.0
	whole := value.Int(0)
	allWhole := true
	for _, item := range c.list(0) {
		n, isWhole := item.(value.Int)
		total += c.number(item)
		whole += n
		allWhole = allWhole && isWhole
	}
	switch count := len(c.list(0)); {
	case c.name == "avg" && count == 0:
		return value.Null{}
	case c.name == "avg":
		return value.Float(total / float64(count))
	case allWhole:
		return whole
	}
	return value.Float(total)
}
