package jinja

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
)

// page is a template together with those that it extends. It is the variable "self".
type page struct {
	opaque
	// blocks lists the definitions of each block, the most derived first.
	blocks map[string][]block
	top    *frame
}

type block struct {
	tmpl *Template
	stmt *syntax.Stmt
}

func (*page) typeName() string { return "TemplateReference" }

func (p *page) attribute(_ *state, name string) (value.Value, bool) {
	return blockFunction(p.blocks[name], p.top), p.blocks[name] != nil
}

func blockFunction(definitions []block, outer *frame) value.Value {
	return function(func(s *state, _ []value.Value) value.Value { return s.runBlock(definitions, outer) })
}

// runTemplate runs a parsed template, and then the one that it extends.
func (s *state) runTemplate(t *Template) {
	for s.page, s.parent = nil, nil; ; s.depth = s.deeper() {
		s.tmpl = t
		if s.page == nil && len(t.tree.Blocks) > 0 {
			s.page = &page{blocks: map[string][]block{}, top: s.locals}
			s.locals.set("self", s.page)
		}
		for _, stmt := range t.tree.Blocks {
			s.page.blocks[stmt.Text] = append(s.page.blocks[stmt.Text], block{t, stmt})
		}
		s.run(t.tree.Body)
		if s.parent == nil {
			return
		}
		t, s.parent = s.parent, nil
	}
}

func (s *state) runBlock(definitions []block, outer *frame) value.Value {
	if len(definitions) == 0 {
		return s.undefined("there is no parent block of this name")
	}
	if stmt := definitions[0].stmt; stmt.Required {
		return s.fail("required block '%s' not found", stmt.Text)
	}
	inner := *s
	inner.tmpl = definitions[0].tmpl
	inner.depth = s.deeper()
	inner.locals = &frame{outer, []binding{{"super", blockFunction(definitions[1:], outer)}}}
	return inner.capture(definitions[0].stmt.Body)
}

// reuse runs the statements that bring in a block or another template.
func (s *state) reuse(stmt *syntax.Stmt) {
	switch stmt.Tag {
	case syntax.Block:
		outer := s.page.top
		if stmt.Scoped {
			outer = s.locals
		}
		s.print(s.runBlock(s.page.blocks[stmt.Text], outer))
	case syntax.Extends:
		if s.parent != nil {
			s.fail("a template can extend only one other")
		}
		s.parent = s.load(stmt)
	case syntax.Include:
		s.runOther(stmt, s.out)
	case syntax.Import:
		s.locals.set(stmt.Text, s.exports(stmt))
	default:
		module := s.exports(stmt)
		for _, param := range stmt.Params {
			v, found := module.fields.Get(param.X.Name)
			s.at = param.X.At
			if !found {
				v = s.undefined("the imported template does not export the name '" + param.X.Name + "'")
			}
			s.locals.set(param.Name, v)
		}
	}
}

// runOther runs an included or imported template, and returns the names that it set.
func (s *state) runOther(stmt *syntax.Stmt, out *output) []binding {
	t := s.load(stmt)
	if t == nil {
		return nil
	}
	inner := *s
	inner.depth = s.deeper()
	inner.out = out
	inner.locals = &frame{}
	if stmt.WithContext {
		inner.locals.outer = s.locals
	}
	inner.runTemplate(t)
	return inner.locals.names
}

func (s *state) exports(stmt *syntax.Stmt) *namespace {
	module := &namespace{fields: &value.Map{}}
	for _, b := range s.runOther(stmt, &output{}) {
		if !strings.HasPrefix(b.name, "_") {
			module.fields.Set(b.name, b.value)
		}
	}
	return module
}

// load returns the first template that exists of those that stmt names, or nil if none has to.
func (s *state) load(stmt *syntax.Stmt) *Template {
	given := s.data(s.eval(stmt.X))
	names, isList := sequence(given)
	if !isList {
		names = value.List{given}
	}
	s.at = stmt.X.Start
	for _, name := range names {
		t, err := s.host().LoadTemplate(s.str(name), s.tmpl)
		if !errors.Is(err, fs.ErrNotExist) {
			s.check(err)
			_, err = t.parsed()
			s.check(err)
			return t
		}
	}
	if !stmt.IgnoreMissing {
		s.fail("the template %s was not found", value.Repr(given))
	}
	return nil
}
