package syntax

import (
	"fmt"
	"strings"
)

// The limits keep the parser and the evaluator off the end of the stack.
const (
	maxNesting = 100
	maxHeight  = 1000
)

type parser struct {
	options Options
	dialect Dialect
	tokens  []token
	next    int
	nesting int
	tree    *Tree
	// loops counts the loops around, and macro is the macro around.
	loops int
	macro *Stmt
	// embeds is set where a string literal may hold a template.
	embeds bool
}

// Parse parses text from the offset start on. A [Bare] expression becomes one [Print].
func Parse(text string, start int, options Options, dialect Dialect) (tree *Tree, err *Error) {
	defer func() {
		if problem := recover(); problem != nil {
			var ours bool
			err, ours = problem.(*Error)
			if !ours {
				panic(problem)
			}
		}
	}()
	l := &lexer{Options: options, dialect: dialect, src: text, at: start}
	if dialect == Bare {
		l.emit(printStart, 0, "")
		l.expression(0, "", false)
	} else {
		// Jinja drops one line ending at the end.
		l.src = text[:start] + strings.TrimSuffix(strings.TrimSuffix(text[start:], "\n"), "\r")
		l.template()
	}
	l.emit(endOfInput, 0, "")
	p := &parser{options: options, dialect: dialect, tokens: l.tokens, tree: &Tree{}, embeds: dialect == Bare}
	p.tree.Body, _ = p.body(nil)
	return p.tree, nil
}

func (p *parser) peek() *token { return &p.tokens[p.next] }

func (p *parser) take() *token {
	t := p.peek()
	if t.kind != endOfInput {
		p.next++
	}
	return t
}

// at reports whether these words or operators come next.
func (p *parser) at(texts ...string) bool {
	for i, text := range texts {
		if t := &p.tokens[p.next+i]; t.text != text || t.kind != word && t.kind != operator {
			return false
		}
	}
	return true
}

func (p *parser) skip(texts ...string) bool {
	found := p.at(texts...)
	if found {
		p.next += len(texts)
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.skip(text) {
		p.unexpected("'" + text + "'")
	}
}

func (p *parser) name() string {
	if p.peek().kind != word {
		p.unexpected("a name")
	}
	return p.take().text
}

func (p *parser) close() {
	if p.peek().kind != closer {
		p.unexpected("the end of the expression")
	}
	p.next++
}

func (p *parser) unexpected(wanted string) {
	t := p.peek()
	hint := ""
	got := fmt.Sprintf("'%s'", t.text)
	switch {
	case t.kind == stringToken:
		got = "a string"
	case t.kind == numberToken:
		got = "a number"
	case t.text == "":
		got = "the end"
	case t.text == "=":
		hint = `to compare, write "=="`
	case t.text == "}" && wanted == "':'", p.at("{", "{"):
		hint = "braces do not nest: inside an expression, name a variable without them"
	}
	fail(t.start, hint, "expected %s, got %s", wanted, got)
}

// enter guards every recursion. Its caller lowers p.nesting again.
func (p *parser) enter() {
	p.nesting++
	if p.nesting > maxNesting {
		fail(p.peek().start, "", "the template nests deeper than the limit of %d", maxNesting)
	}
}
