package syntax

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// finish completes an expression whose last token has been taken.
func (p *parser) finish(e Expr) *Expr {
	e.Start = e.At
	e.End = p.tokens[p.next-1].end
	grow := func(part *Expr) {
		if part != nil {
			e.Start, e.height = min(e.Start, part.Start), max(e.height, part.height+1)
		}
	}
	grow(e.X)
	grow(e.Y)
	for _, part := range e.Args {
		grow(part)
	}
	if e.height > maxHeight {
		fail(e.At, "", "the expression chains more than the limit of %d operations", maxHeight)
	}
	return &e
}

// tuple reads one item, or several with commas between them.
func (p *parser) tuple(item func() *Expr) *Expr {
	first := item()
	if !p.at(",") {
		return first
	}
	items := []*Expr{first}
	for p.skip(",") && p.peek().kind != closer && !p.at(")") && !p.at("in") && !p.at("=") {
		items = append(items, item())
	}
	return p.finish(Expr{Op: Tuple, At: first.Start, Args: items})
}

func (p *parser) expression() *Expr {
	p.enter()
	e := p.or()
	for at := p.peek().start; p.skip("if"); at = p.peek().start {
		choice := Expr{Op: Choice, At: at, X: e, Y: p.or()}
		if p.skip("else") {
			choice.Args = []*Expr{p.expression()}
		}
		e = p.finish(choice)
	}
	p.nesting--
	return e
}

// chain reads operands joined from the left by any of the operators.
func (p *parser) chain(op Op, operand func() *Expr, operators ...string) *Expr {
	e := operand()
	for slices.Contains(operators, p.peek().text) && p.peek().kind != stringToken && p.peek().kind != closer {
		t := p.take()
		e = p.finish(Expr{Op: op, At: t.start, Name: t.text, X: e, Y: operand()})
	}
	return e
}

func (p *parser) or() *Expr      { return p.chain(Or, p.and, "or") }
func (p *parser) and() *Expr     { return p.chain(And, p.not, "and") }
func (p *parser) sum() *Expr     { return p.chain(Arithmetic, p.concat, "+", "-") }
func (p *parser) product() *Expr { return p.chain(Arithmetic, p.power, "*", "/", "//", "%") }
func (p *parser) power() *Expr   { return p.chain(Arithmetic, p.filtered, "**") }

func (p *parser) not() *Expr {
	if !p.at("not") {
		return p.comparison()
	}
	p.enter()
	e := p.finish(Expr{Op: Not, At: p.take().start, X: p.not()})
	p.nesting--
	return e
}

func (p *parser) comparison() *Expr {
	first := p.sum()
	var steps []*Expr
	for {
		t := p.peek()
		name := t.text
		switch {
		case p.skip("not", "in"):
			name = "not in"
		case t.kind != stringToken && t.kind != closer &&
			slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, name):
			p.take()
		case steps == nil:
			return first
		default:
			return p.finish(Expr{Op: Compare, At: first.Start, X: first, Args: steps})
		}
		steps = append(steps, p.finish(Expr{Op: Keyword, At: t.start, Name: name, X: p.sum()}))
	}
}

func (p *parser) concat() *Expr {
	first := p.product()
	if !p.at("~") {
		return first
	}
	parts := []*Expr{first}
	for p.skip("~") {
		parts = append(parts, p.product())
	}
	return p.finish(Expr{Op: Concat, At: first.Start, Args: parts})
}

func (p *parser) filtered() *Expr {
	for e := p.signed(); ; {
		switch {
		case p.skip("|"):
			e = p.filter(e)
		case p.skip("is"):
			e = p.test(e)
		case p.at("("):
			e = p.call(e)
		default:
			return e
		}
	}
}

func (p *parser) signed() *Expr {
	if !p.at("-") && !p.at("+") {
		return p.postfix(p.primary())
	}
	p.enter()
	t := p.take()
	e := p.finish(Expr{Op: Sign, At: t.start, Name: t.text, X: p.signed()})
	p.nesting--
	return e
}

func (p *parser) dottedName() string {
	name := p.name()
	for p.skip(".") {
		name += "." + p.name()
	}
	return name
}

func (p *parser) filter(operand *Expr) *Expr {
	e := Expr{Op: Filter, At: p.peek().start, X: operand}
	e.Name = p.dottedName()
	if p.at("(") {
		e.Args = p.arguments()
	}
	if strings.HasSuffix(e.Name, "to_yaml") || strings.HasSuffix(e.Name, "to_nice_yaml") {
		p.tree.WritesYAML = true
	}
	return p.finish(e)
}

func (p *parser) test(operand *Expr) *Expr {
	negated := p.skip("not")
	e := Expr{Op: Test, At: p.peek().start, X: operand}
	e.Name = p.dottedName()
	switch t := p.peek(); {
	case p.at("("):
		e.Args = p.arguments()
	case p.at("else"), p.at("or"), p.at("and"), p.at("if"):
	case t.kind == word, t.kind == stringToken, t.kind == numberToken, p.at("["), p.at("{"):
		e.Args = []*Expr{p.postfix(p.primary())}
	}
	if negated {
		return p.finish(Expr{Op: Not, At: e.At, X: p.finish(e)})
	}
	return p.finish(e)
}

func (p *parser) postfix(e *Expr) *Expr {
	for {
		switch {
		case p.skip("."):
			if t := p.peek(); t.kind == numberToken || p.atSplice() {
				e = p.finish(Expr{Op: Item, At: t.start, X: e, Y: p.primary()})
			} else {
				name := p.name()
				e = p.finish(Expr{Op: Attr, At: t.start, X: e, Name: name, Value: value.Text(name)})
			}
		case p.at("["):
			e = p.subscript(e)
		case p.at("("):
			e = p.call(e)
		default:
			return e
		}
	}
}

func (p *parser) subscript(operand *Expr) *Expr {
	e := Expr{Op: Item, At: p.take().start, X: operand}
	if !p.at(":") {
		e.Y = p.tuple(p.expression)
	}
	if p.at(":") {
		e.Op, e.Args, e.Y = Slice, []*Expr{e.Y, nil, nil}, nil
		for i := 1; i < 3 && p.skip(":"); i++ {
			if !p.at(":") && !p.at("]") {
				e.Args[i] = p.expression()
			}
		}
	}
	p.expect("]")
	return p.finish(e)
}

func (p *parser) call(function *Expr) *Expr {
	if function.Op == Attr && Mutator(function.Name) {
		p.tree.Mutates = true
	}
	outer := p.embeds
	p.embeds = outer || IsLookup(function)
	args := p.arguments()
	p.embeds = outer
	return p.finish(Expr{Op: Call, At: function.At, X: function, Args: args})
}

// separated calls item until the closing bracket. A comma may follow the last.
func (p *parser) separated(closing string, item func()) {
	for !p.skip(closing) {
		item()
		if !p.at(closing) && !p.skip(",") {
			p.unexpected("',' or '" + closing + "'")
		}
	}
}

func (p *parser) arguments() (args []*Expr) {
	p.expect("(")
	named := false
	p.separated(")", func() {
		t := p.peek()
		switch {
		case p.skip("*"):
			args = append(args, p.finish(Expr{Op: Spread, At: t.start, X: p.expression()}))
		case p.skip("**"):
			args = append(args, p.finish(Expr{Op: SpreadMap, At: t.start, X: p.expression()}))
		case t.kind == word && p.skip(t.text, "="):
			if slices.ContainsFunc(args, func(arg *Expr) bool { return arg.Op == Keyword && arg.Name == t.text }) {
				fail(t.start, "", "the argument %s is given twice", t.text)
			}
			args = append(args, p.finish(Expr{Op: Keyword, At: t.start, Name: t.text, X: p.expression()}))
			named = true
		case named:
			fail(t.start, "", "an argument without a name cannot follow a named one")
		default:
			args = append(args, p.expression())
		}
	})
	return args
}

func (p *parser) atSplice() bool { return p.dialect == Bare && p.at("{", "{") }

func (p *parser) primary() *Expr {
	t := p.peek()
	e := Expr{At: t.start}
	switch {
	case t.kind == numberToken:
		e.Value = p.take().number
	case t.kind == stringToken:
		p.strings(&e)
	case t.kind == word:
		p.word(&e)
	case p.skip("(", ")"):
		e.Op = Tuple
	case p.skip("("):
		inner := p.tuple(p.expression)
		p.expect(")")
		inner.Start = t.start
		inner.End = p.tokens[p.next-1].end
		return inner
	case p.skip("["):
		e.Op = List
		p.separated("]", func() { e.Args = append(e.Args, p.expression()) })
	case p.atSplice():
		p.next += 2
		p.embeds = false
		e.Op = Splice
		e.X = p.expression()
		p.embeds = true
		p.expect("}")
		p.expect("}")
	case p.skip("{"):
		e.Op = Dict
		p.separated("}", func() {
			key := p.expression()
			p.expect(":")
			e.Args = append(e.Args, key, p.expression())
		})
	default:
		p.unexpected("an expression")
	}
	return p.finish(e)
}

func (p *parser) word(e *Expr) {
	switch name := p.take().text; name {
	case "true", "True":
		e.Value = value.Bool(true)
	case "false", "False":
		e.Value = value.Bool(false)
	case "none", "None":
		e.Value = value.Null{}
	default:
		e.Op, e.Name = Name, name
		if p.macro != nil {
			p.macro.TakesRest = p.macro.TakesRest || name == "varargs"
			p.macro.TakesOptions = p.macro.TakesOptions || name == "kwargs"
		}
	}
}

// strings joins neighbouring literals. In a conditional or a lookup's arguments,
// Ansible renders a template that the author wrote inside a literal.
func (p *parser) strings(e *Expr) {
	var joined strings.Builder
	for p.peek().kind == stringToken {
		joined.WriteString(p.take().text)
	}
	text := joined.String()
	e.Value = value.Text(text)
	if p.embeds && strings.Contains(text, p.options.VariableStart) {
		if tree, err := Parse(text, 0, p.options, Inline); err == nil {
			e.Op, e.Body = Embedded, tree.Body
		}
	}
}
