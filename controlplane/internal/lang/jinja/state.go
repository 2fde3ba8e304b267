package jinja

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// The limits of one render.
const (
	maxDepth = 200
	maxItems = 2_000_000
	maxText  = source.MaxFileSize
	// maxVisits bounds the values in one result, where shared parts count each time.
	maxVisits = 10 * maxItems
)

// realm is a scope, with the templates that were rendered in it so far.
type realm struct {
	context *Context
	scope   Scope
	// rendered holds nil for a template that is being rendered.
	rendered map[*Template]value.Value
}

// state is a place in a render. Macros, blocks and other templates run on a copy.
//
// An error unwinds the evaluator by a panic that [Context.run] recovers, as in text/template.
type state struct {
	*realm
	tmpl *Template
	// at is the offset in tmpl that errors point at.
	at     int
	depth  int
	locals *frame
	out    *output
	// owned is nil unless the template may change values in place.
	owned *ownership
	// sharing is nil unless this template, or one that reads it, writes YAML. Read then holds its variables.
	sharing *sharing
	read    map[reading]value.Value
	page    *page
	// takesSealed makes a [Sealed] value that cannot be opened read as its ciphertext.
	takesSealed bool
	// parent is the template that this one extends.
	parent *Template
}

// failure is the panic that carries an error.
type failure struct{ err error }

func (c *Context) run(work func(*state) value.Value) (result value.Value, err error) {
	root := &struct {
		state
		base realm
	}{base: realm{context: c, scope: c.Scope}}
	root.realm = &root.base
	root.depth = c.depth
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case failure:
			err = problem.err
		case *undefined:
			err = problem.explain()
		case runtime.Error:
			err = &source.Error{
				Pos:     root.pos(),
				Message: "internal error in the template engine: " + problem.Error(),
				Cause:   problem,
			}
		default:
			panic(problem)
		}
	}()
	return work(&root.state), nil
}

func (s *state) pos() source.Pos {
	if s.tmpl == nil {
		return source.Pos{}
	}
	return s.tmpl.locate(s.at)
}

// abort ends the render with err, placed here unless it has a place.
func (s *state) abort(err error) {
	if errors.Is(err, ErrUndefined) {
		panic(&undefined{cause: source.At(s.pos(), err)})
	}
	panic(failure{source.At(s.pos(), err)})
}

func (s *state) check(err error) {
	if err != nil {
		s.abort(err)
	}
}

// fail ends the render. It has a result so that a function can end with it.
func (s *state) fail(format string, args ...any) value.Value { return s.failHint("", format, args...) }

func (s *state) failHint(hint, format string, args ...any) value.Value {
	panic(failure{source.Errorf(s.pos(), format, args...).WithHint(hint)})
}

func (s *state) checkCancelled() {
	if ctx := s.context.Ctx; ctx != nil {
		s.check(ctx.Err())
	}
}

func (s *state) checkItems(count float64) {
	if count > maxItems {
		s.fail("the list would be longer than the limit of %d items", maxItems)
	}
}

func (s *state) checkText(size float64) {
	if size > maxText {
		s.fail("the text would be longer than the limit of %d MiB", maxText>>20)
	}
}

// deeper returns the depth for a nested variable, macro or template.
func (s *state) deeper() int {
	s.checkCancelled()
	if s.depth >= maxDepth {
		s.fail("recursive loop detected: variables, macros and templates nest deeper than the limit of %d", maxDepth)
	}
	return s.depth + 1
}

// outside is the context for code that may render in turn.
func (s *state) outside() *Context {
	c := s.context.With(s.scope)
	c.depth = s.deeper()
	return c
}

func (s *state) host() Host {
	if s.context.Host == nil {
		s.fail("lookups and other templates cannot be used here")
	}
	return s.context.Host
}

func (s *state) warn(format string, args ...any) {
	if host := s.context.Host; host != nil {
		host.Warn(fmt.Sprintf(format, args...))
	}
}

// frame holds the names that one block has set.
type frame struct {
	outer *frame
	names []binding
}

type binding struct {
	name  string
	value value.Value
}

func (f *frame) lookup(name string) (value.Value, bool) {
	for ; f != nil; f = f.outer {
		for i := range f.names {
			if f.names[i].name == name {
				return f.names[i].value, true
			}
		}
	}
	return nil, false
}

func (f *frame) set(name string, v value.Value) {
	for i := range f.names {
		if f.names[i].name == name {
			f.names[i].value = v
			return
		}
	}
	f.names = append(f.names, binding{name, v})
}
