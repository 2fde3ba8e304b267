package jinja

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// eval returns the value of e. The value itself is rendered, but its items may still wait.
func (s *state) eval(e *syntax.Expr) value.Value {
	switch e.Op {
	case syntax.Const:
		return e.Value
	case syntax.Name:
		if v, ok := s.locals.lookup(e.Name); ok {
			return v
		}
		s.at = e.At
		return s.variable(e.Name)
	case syntax.Attr, syntax.Item:
		return s.leave(s.path(e))
	case syntax.List:
		return mapItems(e.Args, s.eval)
	case syntax.Tuple:
		return tuple(mapItems(e.Args, s.eval))
	case syntax.Dict:
		return s.evalDict(e)
	case syntax.Slice:
		return s.evalSlice(e)
	case syntax.Call:
		return s.evalCall(e, nil)
	case syntax.Filter, syntax.Test:
		return s.evalFilter(e, s.operand(e))
	case syntax.Not:
		return value.Bool(!s.truth(s.eval(e.X)))
	case syntax.And, syntax.Or:
		if left := s.eval(e.X); s.truth(left) == (e.Op == syntax.Or) {
			return left
		}
		return s.eval(e.Y)
	case syntax.Choice:
		return s.evalChoice(e)
	case syntax.Compare:
		return s.evalCompare(e)
	case syntax.Concat:
		return s.evalConcat(e)
	case syntax.Sign:
		operand := s.eval(e.X)
		s.at = e.At
		return s.signed(e.Name, operand)
	case syntax.Arithmetic:
		left := s.eval(e.X)
		right := s.eval(e.Y)
		s.at = e.At
		return s.arithmetic(e.Name, left, right)
	case syntax.Splice:
		return s.evalSplice(e)
	default:
		return s.evalEmbedded(e)
	}
}

func (s *state) evalDict(e *syntax.Expr) value.Value {
	m := value.NewMap(len(e.Args) / 2)
	for i := 0; i < len(e.Args); i += 2 {
		key := s.eval(e.Args[i])
		s.at = e.Args[i].At
		m.Put(s.key(key), s.eval(e.Args[i+1]))
	}
	return m
}

func (s *state) evalChoice(e *syntax.Expr) value.Value {
	switch {
	case s.truth(s.eval(e.Y)):
		return s.eval(e.X)
	case e.Args != nil:
		return s.eval(e.Args[0])
	}
	return &undefined{tmpl: s.tmpl, at: e.At, quiet: true, message: "the condition was false, and there is no else"}
}

func (s *state) evalCompare(e *syntax.Expr) value.Value {
	left := s.eval(e.X)
	for _, step := range e.Args {
		right := s.eval(step.X)
		s.at = step.At
		if !s.holds(step.Name, left, right) {
			return value.Bool(false)
		}
		left = right
	}
	return value.Bool(true)
}

func (s *state) evalConcat(e *syntax.Expr) value.Value {
	var joined strings.Builder
	for _, part := range e.Args {
		text := s.str(s.eval(part))
		s.checkText(float64(joined.Len() + len(text)))
		joined.WriteString(text)
	}
	return value.Text(joined.String())
}

// evalSplice keeps "{{ count }} > 1" working when count is text: older releases pasted it in.
func (s *state) evalSplice(e *syntax.Expr) value.Value {
	v := s.eval(e.X)
	text, isText := value.AsText(v)
	if !isText {
		return v
	}
	parsed := literal(text)
	if parsed.Kind() == value.KindText {
		return v // With its mark.
	}
	return parsed
}

func (s *state) evalEmbedded(e *syntax.Expr) (result value.Value) {
	defer catchUndefined(&result)
	inner := *s
	inner.tmpl = &Template{text: value.String(e.Value), pos: s.tmpl.pos, dialect: syntax.Inline}
	return value.Text(inner.printed(inner.capture(e.Body)))
}

// arguments evaluates the arguments of a call. The map is nil when none has a name.
func (s *state) arguments(written []*syntax.Expr) (args []value.Value, named *value.Map) {
	if len(written) > 0 {
		args = make([]value.Value, 0, len(written))
	}
	for _, arg := range written {
		if named == nil && (arg.Op == syntax.Keyword || arg.Op == syntax.SpreadMap) {
			named = &value.Map{}
		}
		switch arg.Op {
		case syntax.Keyword:
			named.Set(arg.Name, s.eval(arg.X))
		case syntax.Spread:
			args = append(args, s.items(s.eval(arg.X))...)
		case syntax.SpreadMap:
			for name, v := range s.mapping(s.eval(arg.X)).All() {
				named.Set(name, s.force(v))
			}
		default:
			args = append(args, s.eval(arg))
		}
	}
	return args, named
}

// operand evaluates what a filter or a test is given. Unvault brings a password of its own for a !vault value.
func (s *state) operand(e *syntax.Expr) value.Value {
	if e.Op != syntax.Filter || ansiblename.Short(e.Name) != "unvault" {
		return s.eval(e.X)
	}
	before := s.takesSealed
	s.takesSealed = true
	operand := s.eval(e.X)
	s.takesSealed = before
	return operand
}

func (s *state) evalFilter(e *syntax.Expr, operand value.Value) value.Value {
	s.at = e.At
	b := s.function(e.Op, e.Name)
	args, named := s.arguments(e.Args)
	s.at = e.At
	return s.invoke(b, operand, args, named)
}

// filterBlock feeds the output of a block through a chain of filters, which may be empty.
func (s *state) filterBlock(chain *syntax.Expr, content value.Value) value.Value {
	if chain == nil {
		return content
	}
	return s.evalFilter(chain, s.filterBlock(chain.X, content))
}

// evalCall calls a function, method or macro. Caller is the body of a call block, or nil.
func (s *state) evalCall(e *syntax.Expr, caller value.Value) value.Value {
	var function, receiver value.Value
	var found *builtin
	if e.X.Op == syntax.Attr {
		receiver = s.eval(e.X.X)
		found = s.methodOf(receiver, e.X.Name)
		if found == nil {
			s.at = e.X.At
			function = s.attribute(receiver, e.X.Value)
		}
	} else {
		function = s.eval(e.X)
	}
	args, named := s.arguments(e.Args)
	if caller != nil {
		named = named.Clone().Set("caller", caller)
	}
	s.at = e.At
	if found != nil {
		return s.invoke(found, receiver, args, named)
	}
	switch function := function.(type) {
	case *undefined:
		return function
	case callable:
		return function.call(s, args, named)
	}
	return s.fail("'%s' object is not callable", typeName(function))
}
