package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
)

func valueTests() []spec {
	return []spec{
		{"defined", "", raw, ofOperand(func(v value.Value) bool { return !isUndefined(v) }), "The value exists."},
		{"undefined", "", raw, ofOperand(isUndefined), "The value does not exist."},
		{"none", "", shallow, ofKind(value.KindNull), "The value is null."},
		{"boolean", "", shallow, ofKind(value.KindBool), "The value is true or false."},
		{"integer", "", shallow, ofKind(value.KindInt), "The value is an integer."},
		{"float", "", shallow, ofKind(value.KindFloat), "The value is a float."},
		{
			"number",
			"",
			shallow,
			ofKind(value.KindBool, value.KindInt, value.KindFloat),
			"The value is a number or a boolean.",
		},
		{"string", "", shallow, ofOperand(isText), "The value is text."},
		{"mapping", "", shallow, ofOperand(isMapping), "The value is a map."},
		{"iterable sequence", "", shallow, ofOperand(isIterable), "The value has items: a list, a map or text."},
		{"callable", "", shallow, ofOperand(implements[callable]), "The value is a macro or a function."},
		{"escaped", "", shallow, ofOperand(implements[markup]), "The text is already escaped for HTML."},
		{
			"true",
			"",
			shallow,
			ofOperand(func(v value.Value) bool { return v == value.Bool(true) }),
			"The value is the boolean true.",
		},
		{
			"false",
			"",
			shallow,
			ofOperand(func(v value.Value) bool { return v == value.Bool(false) }),
			"The value is the boolean false.",
		},
		{"truthy", "convert_bool?", shallow, is(truthy), "The value counts as true."},
		{"falsy", "convert_bool?", shallow, is(func(c *call) bool { return !truthy(c) }), "The value counts as false."},
		{"nan isnan", "", shallow, ofOperand(isNaN), "The value is the float that is not a number."},
		{"sameas", "other", shallow, is(sameAs), "The value is the same object as another."},
		{"== eq equalto", "other", shallow, comparison("=="), "The value equals another."},
		{"!= ne", "other", shallow, comparison("!="), "The value differs from another."},
		{"< lt lessthan", "other", shallow, comparison("<"), "The value is less than another."},
		{"<= le", "other", shallow, comparison("<="), "The value is at most another."},
		{"> gt greaterthan", "other", shallow, comparison(">"), "The value is greater than another."},
		{">= ge", "other", shallow, comparison(">="), "The value is at least another."},
		{"in", "seq", shallow, comparison("in"), "The value is in a list, a map or text."},
		{
			"contains",
			"value",
			shallow,
			is(func(c *call) bool { return c.contains(c.in, c.args[0]) }),
			"The list, map or text holds a value.",
		},
		{
			"subset issubset",
			"b",
			deep,
			is(func(c *call) bool { return c.subset(c.in, c.args[0]) }),
			"Every item is in another list.",
		},
		{
			"superset issuperset",
			"b",
			deep,
			is(func(c *call) bool { return c.subset(c.args[0], c.in) }),
			"The list holds every item of another.",
		},
		{
			"any",
			"",
			shallow,
			is(func(c *call) bool { return slices.ContainsFunc(c.items(c.in), c.truth) }),
			"Some item counts as true.",
		},
		{
			"all",
			"",
			shallow,
			is(func(c *call) bool { return len(slices.DeleteFunc(c.items(c.in), c.truth)) == 0 }),
			"Every item counts as true.",
		},
		{"odd", "", deep, is(func(c *call) bool { return c.leaves(value.Int(2), 1) }), "The number is odd."},
		{"even", "", deep, is(func(c *call) bool { return c.leaves(value.Int(2), 0) }), "The number is even."},
		{
			"divisibleby",
			"num",
			deep,
			is(func(c *call) bool { return c.leaves(c.args[0], 0) }),
			"The number is a multiple of another.",
		},
		{"lower", "", deep, inCase(python.Lower), "The text is in lower case."},
		{"upper", "", deep, inCase(python.Upper), "The text is in upper case."},
		{
			"filter",
			"",
			deep,
			is(func(c *call) bool { return c.context.Env.find(syntax.Filter, c.subject()) != nil }),
			"A filter of this name exists.",
		},
		{
			"test",
			"",
			deep,
			is(func(c *call) bool { return c.context.Env.find(syntax.Test, c.subject()) != nil }),
			"A test of this name exists.",
		},
		{"vault_encrypted", "", shallow, ofOperand(implements[Vaulted]), "The variable is written as a !vault value."},
		{
			"uri",
			"schemes?",
			deep,
			is(func(c *call) bool { return hasScheme(c, c.args[0]) }),
			"The text is a URI, with one of some schemes if given.",
		},
		{"url", "schemes?", deep, is(isURL), "The text is a URL."},
		{
			"urn",
			"",
			deep,
			is(func(c *call) bool { return hasScheme(c, value.List{value.Text("urn")}) }),
			"The text is a URN.",
		},
	}
}

func ofOperand(holds func(value.Value) bool) func(*call) value.Value {
	return func(c *call) value.Value { return value.Bool(holds(c.in)) }
}

func ofKind(kinds ...value.Kind) func(*call) value.Value {
	return ofOperand(func(v value.Value) bool { return slices.Contains(kinds, v.Kind()) })
}

func implements[T any](v value.Value) bool {
	_, ok := v.(T)
	return ok
}

func comparison(operator string) func(*call) value.Value {
	return is(func(c *call) bool { return c.holds(operator, c.in, c.args[0]) })
}

func truthy(c *call) bool {
	if c.flag(0, false) && isText(c.in) &&
		slices.Contains([]string{"n", "no", "off", "0", "false", "f"},
			strings.ToLower(strings.TrimSpace(c.subject()))) {
		return false
	}
	return c.truth(c.in)
}

func sameAs(c *call) bool {
	a := bare(c.in)
	b := bare(c.args[0])
	if x, ok := a.(value.List); ok {
		y, _ := b.(value.List)
		return len(x) > 0 && len(x) == len(y) && &x[0] == &y[0]
	}
	if a.Kind() == value.KindMap {
		return a == b
	}
	return a.Kind() == b.Kind() && c.equal(a, b)
}

func (c *call) subset(part, whole value.Value) bool {
	return len(slices.DeleteFunc(c.items(part), newValueSet(c.unforced(whole)).has)) == 0
}

func (c *call) leaves(divisor value.Value, remainder value.Int) bool {
	c.number(c.in)
	return value.Equal(c.arithmetic("%", c.in, divisor), remainder)
}

func hasScheme(c *call, schemes value.Value) bool {
	parts := python.SplitURL(c.subject())
	return isText(c.in) && (value.IsNull(schemes) || c.contains(schemes, value.Text(parts.Scheme)))
}

func isURL(c *call) bool {
	parts := python.SplitURL(c.subject())
	return hasScheme(c, c.args[0]) && (parts.Netloc != "" || parts.Scheme == "file")
}

func resultTests() []spec {
	return []spec{
		{"failed failure", "", shallow, resultFlag("failed", true), "The task failed."},
		{"succeeded success successful", "", shallow, resultFlag("failed", false), "The task did not fail."},
		{"changed change", "", shallow, is(changed), "The task changed something."},
		{"skipped skip", "", shallow, resultFlag("skipped", true), "The task was skipped."},
		{"unreachable", "", shallow, resultFlag("unreachable", true), "The host could not be reached."},
		{"reachable", "", shallow, resultFlag("unreachable", false), "The host was reached."},
		{"timedout", "", shallow, resultFlag("timedout", true), "The task ran out of time."},
		{"started finished", "", shallow, is(jobFlag), "The background job has got that far."},
	}
}

// field reports whether a field of a task's result is true, and whether it is there.
func (c *call) field(result value.Value, name string) (set, present bool) {
	if !isMapping(result) {
		c.fail("The '%s' test expects a dictionary, not '%s'", c.builtin.name, typeName(result))
	}
	v, present := c.child(result, value.Text(name))
	return c.truth(c.force(v)), present
}

func resultFlag(name string, wanted bool) func(*call) value.Value {
	return is(func(c *call) bool {
		set, _ := c.field(c.in, name)
		return set == wanted
	})
}

func changed(c *call) bool {
	if set, present := c.field(c.in, "changed"); present {
		return set
	}
	results, _ := sequence(c.attribute(c.in, value.Text("results")))
	return slices.ContainsFunc(results, func(result value.Value) bool {
		m, _ := c.force(result).(*value.Map)
		return m.Bool("changed")
	})
}

// jobFlag holds for a task that did not run in the background at all.
func jobFlag(c *call) bool {
	set, present := c.field(c.in, c.builtin.name)
	return set || !present
}
