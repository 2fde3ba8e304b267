package syntax

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/proto/value/suggest"
)

// body reads statements up to one of the tags that end or divide opener, and returns that tag's name.
func (p *parser) body(opener *token, ends ...string) ([]*Stmt, string) {
	p.enter()
	defer func() { p.nesting-- }()
	var body []*Stmt
	for {
		switch t := p.take(); t.kind {
		case textToken:
			body = append(body, &Stmt{Tag: Text, At: t.start, Text: t.text})
		case printStart:
			body = append(body, &Stmt{Tag: Print, At: p.peek().start, X: p.tuple(p.expression)})
			p.close()
		case tagStart:
			tag := p.peek()
			if slices.Contains(ends, p.name()) {
				return body, tag.text
			}
			body = append(body, p.statement(tag, ends))
			p.close()
		default:
			if opener != nil {
				fail(opener.start, fmt.Sprintf("add {%% %s %%}", ends[0]),
					"unexpected end of template: this '%s' is never closed", opener.text)
			}
			return body, ""
		}
	}
}

// block closes the opening tag, and reads a body.
func (p *parser) block(opener *token, ends ...string) ([]*Stmt, string) {
	p.skip(":")
	p.close()
	return p.body(opener, ends...)
}

// closed reads a body that break and continue cannot leave, up to its one end tag.
func (p *parser) closed(opener *token) []*Stmt {
	loops := p.loops
	p.loops = 0
	body, _ := p.block(opener, "end"+opener.text)
	p.loops = loops
	return body
}

// statement stops before the delimiter that closes its last tag.
func (p *parser) statement(tag *token, ends []string) *Stmt {
	s := &Stmt{At: tag.start}
	switch tag.text {
	case "if":
		p.conditional(s, tag)
	case "for":
		p.loop(s, tag)
	case "set":
		p.assignment(s, tag)
	case "with":
		p.with(s, tag)
	case "filter":
		s.Tag = FilterBlock
		s.X = p.filters(p.filter(nil))
		s.Body = p.closed(tag)
	case "macro", "call":
		p.callable(s, tag)
	case "block":
		p.namedBlock(s, tag)
	case "extends", "include", "import", "from":
		p.reuse(s, tag.text)
	case "autoescape":
		s.Tag = Autoescape
		s.X = p.expression()
		s.Body = p.closed(tag)
	case "print":
		s.Tag = Print
		s.X = p.expression()
	case "do":
		s.Tag = Do
		s.X = p.tuple(p.expression)
	case "break", "continue":
		if p.loops == 0 {
			fail(tag.start, "", "'%s' is outside a loop", tag.text)
		}
		s.Tag = Break
		if tag.text == "continue" {
			s.Tag = Continue
		}
	default:
		known := []string{
			"if",
			"for",
			"set",
			"with",
			"filter",
			"macro",
			"call",
			"block",
			"extends",
			"include",
			"import",
			"from",
			"raw",
		}
		hint := suggest.Hint(tag.text, append(known, ends...))
		if hint == "" && len(ends) > 0 {
			hint = fmt.Sprintf("the innermost open block ends with {%% %s %%}", ends[0])
		}
		fail(tag.start, hint, "encountered unknown tag '%s'", tag.text)
	}
	return s
}

func (p *parser) conditional(s *Stmt, tag *token) {
	for {
		var end string
		s.Tag = If
		s.X = p.tuple(p.expression)
		s.Body, end = p.block(tag, "endif", "elif", "else")
		if end == "else" {
			s.Else, _ = p.block(tag, "endif")
		}
		if end != "elif" {
			return
		}
		s.Else = []*Stmt{{At: p.peek().start}}
		s = s.Else[0]
	}
}

func (p *parser) loop(s *Stmt, tag *token) {
	s.Tag = For
	s.Target = p.tuple(p.target)
	p.expect("in")
	s.X = p.tuple(p.or)
	if p.skip("if") {
		s.Condition = p.expression()
	}
	s.Recursive = p.skip("recursive")
	var end string
	p.loops++
	s.Body, end = p.block(tag, "endfor", "else")
	p.loops--
	if end == "else" {
		s.Else, _ = p.block(tag, "endfor")
	}
}

// target reads a name, an attribute of a namespace, or targets in parentheses.
func (p *parser) target() *Expr {
	at := p.peek().start
	if p.skip("(") {
		p.enter()
		inner := p.tuple(p.target)
		p.expect(")")
		p.nesting--
		return inner
	}
	e := p.finish(Expr{Op: Name, At: at, Name: p.name()})
	if p.skip(".") {
		return p.finish(Expr{Op: Attr, At: at, X: e, Name: p.name()})
	}
	return e
}

func (p *parser) filters(e *Expr) *Expr {
	for p.skip("|") {
		e = p.filter(e)
	}
	return e
}

func (p *parser) assignment(s *Stmt, tag *token) {
	s.Target = p.tuple(p.target)
	if p.skip("=") {
		s.Tag = Set
		s.X = p.tuple(p.expression)
		return
	}
	s.Tag = SetBlock
	s.X = p.filters(nil)
	s.Body = p.closed(tag)
}

func (p *parser) with(s *Stmt, tag *token) {
	for s.Tag = With; p.peek().kind != closer; p.skip(",") {
		assignment := &Stmt{Tag: Set, At: p.peek().start, Target: p.target()}
		p.expect("=")
		assignment.X = p.expression()
		s.Else = append(s.Else, assignment)
	}
	s.Body, _ = p.block(tag, "endwith")
}

func (p *parser) callable(s *Stmt, tag *token) {
	s.Tag, s.Text = CallBlock, "caller"
	if tag.text == "macro" {
		s.Tag = Macro
		s.Text = p.name()
	}
	if s.Tag == Macro || p.at("(") {
		p.expect("(")
		p.separated(")", func() {
			param := &Expr{Op: Keyword, At: p.peek().start}
			param.Name = p.name()
			if p.skip("=") {
				param.X = p.expression()
			}
			s.Params = append(s.Params, param)
		})
	}
	if s.Tag == CallBlock {
		s.X = p.expression()
		if s.X.Op != Call {
			fail(s.X.Start, "", "expected a call of a macro")
		}
	}
	outer := p.macro
	p.macro = s
	s.Body = p.closed(tag)
	p.macro = outer
}

func (p *parser) namedBlock(s *Stmt, tag *token) {
	s.Tag = Block
	s.Text = p.name()
	if slices.ContainsFunc(p.tree.Blocks, func(other *Stmt) bool { return other.Text == s.Text }) {
		fail(s.At, "", "block '%s' defined twice", s.Text)
	}
	p.tree.Blocks = append(p.tree.Blocks, s)
	s.Scoped = p.skip("scoped")
	s.Required = p.skip("required")
	s.Body = p.closed(tag)
	p.skip(s.Text)
}

func (p *parser) reuse(s *Stmt, tag string) {
	// The other template may change what it is given.
	p.tree.Mutates = true
	s.X = p.expression()
	switch tag {
	case "extends":
		s.Tag = Extends
		return
	case "include":
		s.Tag = Include
		s.WithContext = true
		s.IgnoreMissing = p.skip("ignore", "missing")
	case "import":
		p.expect("as")
		s.Tag = Import
		s.Text = p.name()
	default:
		p.expect("import")
		s.Tag = FromImport
		for more := true; more && !p.at("with", "context") && !p.at("without", "context"); more = p.skip(",") {
			original := p.finish(Expr{Op: Name, At: p.peek().start, Name: p.name()})
			param := &Expr{Op: Keyword, Name: original.Name, X: original}
			if p.skip("as") {
				param.Name = p.name()
			}
			s.Params = append(s.Params, param)
		}
	}
	s.WithContext = p.skip("with", "context") || !p.skip("without", "context") && s.WithContext
}
