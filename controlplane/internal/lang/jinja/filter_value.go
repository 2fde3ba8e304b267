package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

func valueFilters() []spec {
	return []spec{
		{
			"default d",
			"default_value? boolean?",
			raw | neutral,
			defaultFilter,
			"Gives another value when this one is undefined, or false too if asked.",
		},
		{"mandatory", "msg?", raw | neutral, mandatory, "Fails when the value is undefined."},
		{
			"ternary",
			"true_val false_val none_val?",
			raw | neutral,
			ternary,
			"Chooses between two values by a condition.",
		},
		{
			"bool",
			"",
			shallow | neutral,
			is(func(c *call) bool { return toBool(c.data(c.in)) }),
			"Reads yes, on, true and 1 as true.",
		},
		{
			"string",
			"",
			deep,
			func(c *call) value.Value { return keepIfSame(c.in, c.subject()) },
			"Spells a value as text.",
		},
		{
			"length count",
			"",
			shallow | neutral,
			func(c *call) value.Value { return value.Int(c.length(c.in)) },
			"Counts items or characters.",
		},
		{
			"type_debug",
			"",
			raw | neutral,
			func(c *call) value.Value { return value.Text(typeName(c.in)) },
			"Names the type of a value.",
		},
		{"attr", "name", shallow | neutral, attr, "Reads an attribute of an object, but no key of a map."},
	}
}

func defaultFilter(c *call) value.Value {
	if isUndefined(c.in) || c.flag(1, false) && !c.truth(c.in) {
		return c.or(0, value.Text(""))
	}
	return c.in
}

func mandatory(c *call) value.Value {
	u, missing := c.in.(*undefined)
	switch {
	case !missing:
		return c.in
	case c.given(0):
		return c.fail("%s", c.text(0, ""))
	case u.key != nil:
		return c.fail("Mandatory variable %s not defined.", value.Repr(u.key))
	case u.variable != "":
		return c.fail("Mandatory variable '%s' not defined.", u.variable)
	}
	return c.fail("Mandatory variable not defined.")
}

func ternary(c *call) value.Value {
	switch {
	case value.IsNull(c.in) && c.given(2):
		return c.args[2]
	case c.truth(c.in):
		return c.args[0]
	}
	return c.args[1]
}

func toBool(v value.Value) bool {
	if text, ok := value.AsText(v); ok {
		return slices.Contains([]string{"yes", "on", "true", "1"}, strings.ToLower(string(text)))
	}
	return value.Equal(v, value.Int(1))
}

func attr(c *call) value.Value {
	name := value.Text(c.text(0, ""))
	if isMapping(c.in) {
		if b := c.methodOf(c.in, string(name)); b != nil {
			return &method{builtin: b, receiver: c.in}
		}
		return &undefined{tmpl: c.tmpl, at: c.at, key: name, owner: c.in}
	}
	return c.attribute(c.in, name)
}
