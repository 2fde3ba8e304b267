package jinja

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// Loan lets code outside the evaluator read values as a template does: an item is rendered only when it is needed,
// and an undefined one is a value. It is for one goroutine at a time.
type Loan struct {
	state *state
	// forced holds what the templates that were read have come to.
	forced map[value.Value]value.Value
}

// Lend returns a loan of the context's variables.
func (c *Context) Lend() *Loan {
	return &Loan{state: &state{realm: &realm{context: c.With(c.Scope), scope: c.Scope}, depth: c.depth}}
}

// Context returns a context with the loan's variables.
func (l *Loan) Context() *Context {
	c := l.state.context.With(l.state.scope)
	c.depth = l.state.depth + 1
	return c
}

// Variables returns what Jinja's context holds: the scope, under the names that the template has set outside any block.
func (l *Loan) Variables() Scoped {
	top := l.state.locals
	for top != nil && top.outer != nil {
		top = top.outer
	}
	return Scoped{Scope: withLocals{l.state.scope, top}}
}

type withLocals struct {
	// scope may be nil.
	scope  Scope
	locals *frame
}

func (w withLocals) Lookup(name string) (value.Value, bool) {
	v, ok := w.locals.lookup(name)
	if ok || w.scope == nil {
		return v, ok
	}
	return w.scope.Lookup(name)
}

func (w withLocals) Names() (names []string) {
	if w.scope != nil {
		names = slices.Clone(w.scope.Names())
	}
	if w.locals == nil {
		return names
	}
	for _, local := range w.locals.names {
		if !slices.Contains(names, local.name) {
			names = append(names, local.name)
		}
	}
	return names
}

// Within has what is rendered through the loan run under ctx, until restore is called.
func (l *Loan) Within(ctx context.Context) (restore func()) {
	c := l.state.context
	earlier := c.Ctx
	c.Ctx = ctx
	return func() { c.Ctx = earlier }
}

func (l *Loan) try(work func(*state) value.Value) (value.Value, error) {
	return l.state.context.run(func(*state) (result value.Value) {
		defer catchUndefined(&result)
		return work(l.state)
	})
}

// Waits reports whether v has yet to be rendered or decrypted.
func Waits(v value.Value) bool {
	switch v.(type) {
	case *Template, *bound, Lazy:
		return true
	}
	return false
}

// Force renders v itself, but nothing inside it.
func (l *Loan) Force(v value.Value) (value.Value, error) {
	result, err := l.try(func(s *state) value.Value { return s.force(v) })
	if _, lazy := v.(Lazy); err == nil && !lazy && Waits(v) {
		if l.forced == nil {
			l.forced = map[value.Value]value.Value{}
		}
		l.forced[v] = result
	}
	return result, err
}

// Item renders one variable of a scope, which must have it.
func (l *Loan) Item(of Scoped, name string) (value.Value, error) {
	return l.try(func(s *state) value.Value { return s.attribute(of, value.Text(name)) })
}

// Names lists the variables of a scope.
func (l *Loan) Names(of Scoped) (value.Value, error) {
	return l.try(func(s *state) value.Value { return value.Texts(s.keys(of)) })
}

// Has reports whether there is such a filter or test.
func (l *Loan) Has(isTest bool, name string) bool {
	return l.state.context.Env.find(operation(isTest), name) != nil
}

// Apply runs a filter or a test.
func (l *Loan) Apply(
	isTest bool, name string, operand value.Value, args value.List, kwargs *value.Map,
) (value.Value, error) {
	return l.try(func(s *state) value.Value {
		return s.invoke(s.function(operation(isTest), name), s.force(operand), args, kwargs)
	})
}

// LookUp is the function lookup of templates.
func (l *Loan) LookUp(args value.List, kwargs *value.Map) (value.Value, error) {
	return l.try(func(s *state) value.Value {
		return s.invoke(s.context.Env.tables().globals["lookup"], value.Null{}, args, kwargs)
	})
}

func operation(isTest bool) syntax.Op {
	if isTest {
		return syntax.Test
	}
	return syntax.Filter
}

// asRead returns v with what has been read of it in place of its templates.
func (l *Loan) asRead(v value.Value) value.Value {
	w := walk{state: l.state}
	var fill func(value.Value) (value.Value, bool)
	fill = func(v value.Value) (value.Value, bool) {
		switch v := v.(type) {
		case Lazy:
			forced, err := v.Force()
			if err != nil {
				return v, false
			}
			return forced, true
		case *Template, *bound:
			forced, read := l.forced[v]
			if !read {
				return v, false
			}
			forced, _ = fill(forced)
			return forced, true
		case *value.List:
			items, _ := w.children(*v, fill)
			return items, true
		}
		return w.children(v, fill)
	}
	v, _ = fill(v)
	return v
}

// WhyUndefined returns the error of using v, or nil if it is defined.
func WhyUndefined(v value.Value) error {
	if u, missing := v.(*undefined); missing && !u.quiet {
		return u.explain()
	}
	return nil
}

// Undefined returns an undefined value.
func Undefined(message string) value.Value { return &undefined{message: cmp.Or(message, "undefined")} }

// Tuple returns a tuple, which is a list once it leaves the evaluator.
func Tuple(items value.List) value.Value { return tuple(items) }

// Duration returns the difference of two times.
func Duration(length time.Duration) value.Value { return duration(length.Microseconds()) }

// AsDuration is the inverse of [Duration].
func AsDuration(v value.Value) (time.Duration, bool) {
	length, is := v.(duration)
	return time.Duration(length) * time.Microsecond, is
}

// Ordinary returns a defined value in the form that code outside the evaluator knows. Its items may still wait.
func Ordinary(v value.Value) (ordinary value.Value, isTuple bool) {
	switch v := v.(type) {
	case tuple:
		return value.List(v), true
	case grouping:
		return value.List(v), true
	case *value.List, markup, *undefined:
		return bare(v), false
	case omitted, Scoped, yaml.Timestamp:
		return v, false
	}
	if v.Kind() == value.KindOpaque {
		return value.Text(value.String(v)), false
	}
	return v, false
}

// Restyle has the trusted text in v read in another syntax. With escapes, a backslash in a literal between {{ and }}
// is just a backslash, as in a playbook.
func Restyle(v value.Value, style Syntax, escapes bool) value.Value {
	return value.MapLeaves(v, func(leaf value.Value) value.Value {
		switch leaf := leaf.(type) {
		case Trusted:
			return inStyle(leaf, leaf.Text, leaf.Pos, style, escapes)
		case *Template:
			return inStyle(value.Text(leaf.text), leaf.text, leaf.pos, style, escapes)
		}
		return leaf
	})
}

func inStyle(literal value.Value, text string, pos source.Pos, style Syntax, escapes bool) value.Value {
	options := style.options()
	hasTag := strings.HasPrefix(text, headerPrefix)
	for _, opening := range []string{options.VariableStart, options.BlockStart, options.CommentStart} {
		hasTag = hasTag || strings.Contains(text, opening)
	}
	if !hasTag {
		return literal
	}
	t := &Template{text: text, pos: pos, dialect: syntax.File, style: &style}
	if escapes {
		t.dialect = syntax.Inline
	}
	return t
}
