package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// mode says what a builtin is given, and what its result has to do with secrets.
type mode uint8

const (
	// deep gets data: everything is rendered, and an undefined value anywhere makes the result undefined.
	deep mode = 0
	// shallow gets values whose items may be undefined, or wait to be rendered.
	shallow mode = 1 << iota
	// raw gets undefined values too.
	raw
	// neutral makes no secret of a secret: it measures, chooses or rearranges.
	neutral
	// partial is deep, but as [Context.ResolvePartly] is.
	partial
)

// spec declares a filter, test, function or method.
type spec struct {
	// names and params are separated by spaces. A parameter that ends in ? is
	// optional; * takes further arguments, and ** further named ones.
	names, params string
	mode          mode
	run           func(*call) value.Value
	summary       string
}

type builtin struct {
	name, summary   string
	params          []string
	required        int
	rest, takesMore bool
	bridged, plugin bool
	mode            mode
	run             func(*call) value.Value
}

func index(extra mode, groups ...[]spec) map[string]*builtin {
	table := map[string]*builtin{}
	for _, declared := range slices.Concat(groups...) {
		b := builtin{summary: declared.summary, mode: declared.mode | extra, run: declared.run}
		for param := range strings.FieldsSeq(declared.params) {
			switch name, optional := strings.CutSuffix(param, "?"); param {
			case "*":
				b.rest = true
			case "**":
				b.takesMore = true
			default:
				b.params = append(b.params, name)
				if !optional {
					b.required++
				}
			}
		}
		for b.name = range strings.FieldsSeq(declared.names) {
			table[b.name] = new(b)
		}
	}
	return table
}

// call is one use of a builtin.
type call struct {
	*state
	builtin *builtin
	in      value.Value
	// args holds the declared parameters, nil where none was given.
	args, rest []value.Value
	more       *value.Map
}

// invoke runs a builtin, and is the one place where filters and methods make new secrets.
func (s *state) invoke(b *builtin, operand value.Value, args []value.Value, named *value.Map) (result value.Value) {
	if u, missing := operand.(*undefined); missing && !u.quiet && b.mode&raw == 0 {
		return u
	}
	defer catchUndefined(&result)
	c := &call{state: s, builtin: b}
	c.in = c.prepare(operand)
	c.bindArguments(args, named)
	result = s.force(b.run(c))
	// A shallow builtin only moves the items of a list about, but it takes text apart.
	if b.mode&neutral == 0 && (b.mode&shallow == 0 || isText(c.in)) && s.hasSecrets() {
		s.deriveSecrets(bare(c.in), result, func(other value.Value) value.Value {
			again := *c
			again.in = other
			return b.run(&again)
		})
	}
	return result
}

func (c *call) prepare(v value.Value) value.Value {
	switch {
	case c.builtin.mode&raw != 0:
		return v
	case c.builtin.mode&shallow != 0:
		return defined(v)
	case c.builtin.mode&partial != 0:
		return c.reducePartly(v, asData)
	}
	return c.data(v)
}

func (c *call) bindArguments(args []value.Value, named *value.Map) {
	b := c.builtin
	if len(args) > len(b.params) && !b.rest {
		c.fail("%s takes at most %d argument(s), but got %d", b.name, len(b.params), len(args))
	}
	all := make([]value.Value, max(len(b.params), len(args)))
	for i, arg := range args {
		all[i] = c.prepare(arg)
	}
	c.args = all[:len(b.params)]
	c.rest = all[len(b.params):]
	for name, v := range named.All() {
		switch i := slices.Index(b.params, name); {
		case i >= 0 && c.args[i] != nil:
			c.fail("%s got two values for the argument '%s'", b.name, name)
		case i >= 0:
			c.args[i] = c.prepare(v)
		case !b.takesMore:
			c.unknownArgument(name, b.params)
		case c.more == nil:
			c.more = value.NewMap(named.Len()).Set(name, c.prepare(v))
		default:
			c.more.Set(name, c.prepare(v))
		}
	}
	if i := slices.IndexFunc(c.args[:b.required], func(v value.Value) bool { return v == nil }); i >= 0 {
		c.fail("%s needs the argument '%s'", b.name, b.params[i])
	}
}

func (c *call) unknownArgument(name string, known []string) {
	c.failHint(suggest.Hint(name, known), "%s has no argument '%s'", c.builtin.name, name)
}

// only refuses named arguments beyond these.
func (c *call) only(names ...string) {
	for name := range c.more.All() {
		if !slices.Contains(names, name) {
			c.unknownArgument(name, names)
		}
	}
}

// given reports whether an argument is present and not none.
func (c *call) given(i int) bool { return !value.IsNull(c.args[i]) }

func (c *call) or(i int, otherwise value.Value) value.Value {
	if c.args[i] == nil {
		return otherwise
	}
	return c.args[i]
}

func (c *call) flag(i int, otherwise bool) bool { return c.truth(c.or(i, value.Bool(otherwise))) }

func (c *call) text(i int, otherwise string) string {
	if !c.given(i) {
		return otherwise
	}
	return c.str(c.args[i])
}

func (c *call) integer(i, otherwise int) int {
	if !c.given(i) {
		return otherwise
	}
	n, ok := smallInt(c.args[i])
	if !ok {
		c.fail("%s needs an integer for '%s', not '%s'", c.builtin.name, c.builtin.params[i], typeName(c.args[i]))
	}
	return int(n)
}

// choice returns an argument that must be one of a few words. The first is the default.
func (c *call) choice(i int, words ...string) string {
	return c.oneOf(c.builtin.params[i], c.text(i, words[0]), words)
}

func (c *call) oneOf(param, word string, words []string) string {
	if !slices.Contains(words, word) {
		c.failHint("use one of: "+strings.Join(words, ", "), "%s cannot take '%s' for '%s'", c.builtin.name, word,
			param)
	}
	return word
}

func (c *call) number(v value.Value) float64 {
	f, ok := toFloat(v)
	if !ok {
		c.fail("%s needs a number, not '%s'", c.builtin.name, typeName(v))
	}
	return f
}

// subject is the operand, spelled as text.
func (c *call) subject() string { return c.str(c.in) }

// mustBeText is for where Python does not convert.
func (c *call) mustBeText(v value.Value) string {
	if data, ok := v.(value.Bytes); ok {
		return string(data)
	}
	if !isText(v) {
		c.fail("%s needs text, not '%s'", c.builtin.name, typeName(v))
	}
	return c.str(v)
}

// onText makes a builtin of a function from text to text.
func onText(change func(string) string) func(*call) value.Value {
	return func(c *call) value.Value { return value.Text(change(c.subject())) }
}

// is makes a builtin of a predicate.
func is(holds func(*call) bool) func(*call) value.Value {
	return func(c *call) value.Value { return value.Bool(holds(c)) }
}
