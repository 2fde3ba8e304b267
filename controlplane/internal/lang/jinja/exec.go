package jinja

import (
	"cmp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// output collects what a template prints. One lone value keeps its type.
type output struct {
	lone  value.Value
	parts int
	text  strings.Builder
}

func (s *state) print(v value.Value) {
	if v.Kind() == value.KindNull {
		return
	}
	if u, missing := v.(*undefined); missing && !u.quiet {
		panic(u)
	}
	if s.out.parts > 0 {
		s.write(s.printed(v))
		return
	}
	s.out.lone, s.out.parts = v, 1
}

func (s *state) write(text string) {
	out := s.out
	if out.lone != nil {
		first := s.printed(out.lone)
		out.text.Grow(len(first) + len(text))
		out.text.WriteString(first)
		out.lone = nil
	}
	s.checkText(float64(out.text.Len() + len(text)))
	out.text.WriteString(text)
	out.parts++
}

func (out *output) result() value.Value {
	switch {
	case out.lone != nil:
		return out.lone
	case out.parts == 0:
		return value.Null{}
	}
	return value.Text(out.text.String())
}

// render evaluates t by itself, in the current realm. A use of an undefined value makes the result undefined.
func (s *state) render(t *Template) (result value.Value) {
	tree, err := t.parsed()
	s.check(err)
	defer catchUndefined(&result)
	inner := &struct {
		state
		top  frame
		sink output
	}{state: state{realm: s.realm, tmpl: t, depth: s.deeper()}}
	inner.locals, inner.out = &inner.top, &inner.sink
	if tree.Mutates {
		inner.owned = newOwnership()
	} else {
		inner.sharing = s.sharing
		if tree.WritesYAML || s.sharing != nil {
			inner.read = map[reading]value.Value{}
			inner.sharing = cmp.Or(s.sharing,
				&sharing{parts: map[yaml.Identity]bool{}, reduced: map[reduction]value.Value{}})
		}
	}
	inner.runTemplate(t)
	result = inner.sink.result()
	if tree.Mutates {
		result = inner.data(result)
	}
	if s.tmpl == nil {
		// Errors in the result itself belong to this template.
		s.tmpl, s.at = t, inner.at
	}
	return t.withFinalNewlines(result)
}

// withFinalNewlines restores the line endings that Jinja drops from the end of a template.
func (t *Template) withFinalNewlines(result value.Value) value.Value {
	if t.dialect == syntax.Bare || !strings.HasSuffix(t.text, "\n") || !isText(result) && !isQuiet(result) {
		return result
	}
	count := func(text string) int { return len(text) - len(strings.TrimRight(text, "\n")) }
	text := value.String(bare(result))
	missing := strings.Repeat(t.Syntax().options().Newline, max(0, count(t.text)-count(text)))
	return keepIfSame(result, text+missing)
}

func isQuiet(v value.Value) bool {
	u, missing := v.(*undefined)
	return missing && u.quiet
}

// capture runs statements in a frame of their own, and returns what they print.
func (s *state) capture(body []*syntax.Stmt) (result value.Value) {
	defer catchUndefined(&result)
	inner := *s
	inner.out = &output{}
	inner.locals = &frame{outer: s.locals}
	inner.parent = nil
	inner.run(body)
	return inner.out.result()
}

// jump is how a list of statements ended.
type jump uint8

const (
	carryOn jump = iota
	breakLoop
	continueLoop
)

func (s *state) run(body []*syntax.Stmt) jump {
	for _, stmt := range body {
		if s.parent != nil && prints(stmt.Tag) {
			continue
		}
		s.at = stmt.At
		if how := s.statement(stmt); how != carryOn {
			return how
		}
	}
	return carryOn
}

// prints is true of the statements that are skipped once a template extends another.
func prints(tag syntax.Tag) bool {
	return tag == syntax.Text || tag == syntax.Print || tag == syntax.Block
}

func (s *state) statement(stmt *syntax.Stmt) jump {
	switch stmt.Tag {
	case syntax.Text:
		s.write(stmt.Text)
	case syntax.Print:
		s.print(s.eval(stmt.X))
	case syntax.If:
		if s.truth(s.eval(stmt.X)) {
			return s.run(stmt.Body)
		}
		return s.run(stmt.Else)
	case syntax.For:
		return s.runLoop(stmt, s.eval(stmt.X), 0)
	case syntax.Set:
		s.assign(stmt.Target, s.eval(stmt.X))
	case syntax.SetBlock:
		s.assign(stmt.Target, s.filterBlock(stmt.X, s.capture(stmt.Body)))
	case syntax.FilterBlock:
		s.print(s.filterBlock(stmt.X, s.capture(stmt.Body)))
	case syntax.With, syntax.Autoescape:
		return s.runScoped(stmt)
	case syntax.Macro:
		s.locals.set(stmt.Text, &macro{stmt, *s})
	case syntax.CallBlock:
		s.print(s.evalCall(stmt.X, &macro{stmt, *s}))
	case syntax.Do:
		defined(s.eval(stmt.X))
	case syntax.Break:
		return breakLoop
	case syntax.Continue:
		return continueLoop
	default:
		s.reuse(stmt)
	}
	return carryOn
}

// runScoped also serves autoescape, which escapes nothing in Ansible.
func (s *state) runScoped(stmt *syntax.Stmt) jump {
	inner := *s
	inner.locals = &frame{outer: s.locals}
	for _, assignment := range stmt.Else {
		inner.assign(assignment.Target, s.eval(assignment.X))
	}
	return inner.run(stmt.Body)
}

func (s *state) assign(target *syntax.Expr, v value.Value) {
	switch target.Op {
	case syntax.Name:
		s.locals.set(target.Name, s.own(v))
	case syntax.Attr:
		space, ok := s.eval(target.X).(*namespace)
		if !ok {
			s.failHint("make one with namespace()", "cannot assign attribute on non-namespace object")
		}
		space.fields.Set(target.Name, s.own(v))
	default:
		s.at = target.At
		items := s.unforced(v)
		if len(items) != len(target.Args) {
			s.fail("cannot unpack %d values into %d names", len(items), len(target.Args))
		}
		for i, part := range target.Args {
			s.assign(part, s.force(items[i]))
		}
	}
}
