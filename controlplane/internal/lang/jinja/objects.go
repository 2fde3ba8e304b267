package jinja

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// object is a value of the template language that is not data.
type object interface {
	value.Value
	typeName() string
	attribute(s *state, name string) (value.Value, bool)
}

type callable interface {
	call(s *state, args []value.Value, named *value.Map) value.Value
}

// opaque is the base of an object.
type opaque struct{}

func (opaque) Kind() value.Kind { return value.KindOpaque }
func (opaque) String() string   { return "<object>" }

// method is a builtin together with its operand.
type method struct {
	opaque
	*builtin
	receiver value.Value
}

func (*method) typeName() string                             { return "builtin_function_or_method" }
func (*method) attribute(*state, string) (value.Value, bool) { return nil, false }

func (m *method) call(s *state, args []value.Value, named *value.Map) value.Value {
	return s.invoke(m.builtin, m.receiver, args, named)
}

// function makes a callable of a closure that takes no named arguments.
func function(run func(*state, []value.Value) value.Value) value.Value {
	b := &builtin{
		name: "the function",
		rest: true,
		mode: raw | neutral,
		run:  func(c *call) value.Value { return run(c.state, c.rest) },
	}
	return &method{builtin: b, receiver: value.Null{}}
}

// namespace holds fields that outlive a loop. It also serves for an imported template.
type namespace struct {
	opaque
	fields *value.Map
}

func (*namespace) typeName() string { return "Namespace" }

func (n *namespace) attribute(_ *state, name string) (value.Value, bool) { return n.fields.Get(name) }

type cycler struct {
	opaque
	items    value.List
	position int
}

func (*cycler) typeName() string { return "Cycler" }

func (c *cycler) attribute(_ *state, name string) (value.Value, bool) {
	switch name {
	case "current":
		return c.items[c.position], true
	case "next":
		return function(func(*state, []value.Value) value.Value {
			item := c.items[c.position]
			c.position = (c.position + 1) % len(c.items)
			return item
		}), true
	case "reset":
		return function(func(*state, []value.Value) value.Value {
			c.position = 0
			return value.Null{}
		}), true
	}
	return nil, false
}

// macro is a macro, or the body of a call block.
type macro struct {
	stmt *syntax.Stmt
	// home is where it was defined.
	home state
}

func (*macro) Kind() value.Kind { return value.KindOpaque }
func (m *macro) String() string { return "<Macro '" + m.stmt.Text + "'>" }
func (*macro) typeName() string { return "Macro" }

func (m *macro) parameters() []string {
	names := make([]string, len(m.stmt.Params))
	for i, param := range m.stmt.Params {
		names[i] = param.Name
	}
	return names
}

func (m *macro) attribute(_ *state, name string) (value.Value, bool) {
	switch name {
	case "name":
		return value.Text(m.stmt.Text), true
	case "arguments":
		return tuple(value.Texts(m.parameters())), true
	}
	return nil, false
}

func (m *macro) call(s *state, args []value.Value, named *value.Map) value.Value {
	inner := m.home
	params := m.stmt.Params
	extra := named.Clone()
	inner.depth = s.deeper()
	inner.locals = &frame{outer: m.home.locals}
	if caller, ok := extra.Get("caller"); ok {
		inner.locals.set("caller", caller)
		extra.Delete("caller")
	}
	for i, param := range params {
		given, isNamed := named.Get(param.Name)
		switch {
		case i < len(args):
			given = args[i]
		case isNamed:
			extra.Delete(param.Name)
		case param.X != nil:
			given = inner.eval(param.X)
		default:
			given = s.undefined("parameter '" + param.Name + "' was not provided")
		}
		inner.locals.set(param.Name, s.own(given))
	}
	if m.stmt.TakesRest {
		inner.locals.set("varargs", tuple(slices.Clone(args[min(len(params), len(args)):])))
	} else if len(args) > len(params) {
		s.fail("macro '%s' takes not more than %d argument(s)", m.stmt.Text, len(params))
	}
	if m.stmt.TakesOptions {
		inner.locals.set("kwargs", s.own(extra))
	} else if names := extra.Names(); len(names) > 0 {
		s.failHint(suggest.Hint(names[0], m.parameters()), "macro '%s' takes no keyword argument '%s'", m.stmt.Text,
			names[0])
	}
	return inner.capture(m.stmt.Body)
}
