// Package jinja renders Jinja2 templates with the semantics of ansible-core
// 2.20: native types, lazy variables, strict undefined values and omit.
//
// Only a [Template] is ever rendered, and only [Trusted] text is taken for a
// condition. A [value.Text] is data, however it is combined.
package jinja

import (
	"cmp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Template is trusted text that waits to be rendered. It is parsed at most
// once, on first use, and is safe for concurrent use.
type Template struct {
	text    string
	pos     source.Pos
	dialect syntax.Dialect
	// style is nil for the default syntax.
	style *Syntax

	once sync.Once
	tree *syntax.Tree
	err  error
}

// Defer lets text be a template. It returns a [*Template], or a [value.Text] when there is nothing to render.
func Defer(text string, pos source.Pos) value.Value {
	if holdsTemplate(text) {
		return &Template{text: text, pos: pos, dialect: syntax.Inline}
	}
	return value.Text(text)
}

func holdsTemplate(text string) bool {
	hasTag := strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#")
	return hasTag || strings.HasPrefix(text, headerPrefix)
}

// ParseFile parses a template file. A #jinja2: header in it overrides style.
func ParseFile(f *source.File, style Syntax) (*Template, error) {
	t := &Template{text: f.Text, pos: source.Pos{File: f, Line: 1, Column: 1}, dialect: syntax.File, style: &style}
	if _, err := t.parsed(); err != nil {
		return nil, err
	}
	return t, nil
}

// Kind implements [value.Value].
func (*Template) Kind() value.Kind { return value.KindOpaque }

// Source returns the text as written.
func (t *Template) Source() string { return t.text }

// String returns the text as written.
func (t *Template) String() string { return t.text }

// Ends returns text with which every rendering begins, and text with which it ends.
func (t *Template) Ends() (prefix, suffix string) {
	if t.dialect != syntax.Inline || strings.HasPrefix(t.text, headerPrefix) {
		return "", ""
	}
	prefix, _, _ = strings.Cut(t.text, "{")
	suffix = t.text[strings.LastIndexByte(t.text, '}')+1:]
	// A tag may strip the white space beside it.
	return strings.TrimRightFunc(prefix, unicode.IsSpace), strings.TrimLeftFunc(suffix, unicode.IsSpace)
}

// Pos returns where the text starts.
func (t *Template) Pos() source.Pos { return t.pos }

// Syntax returns the syntax in force, header included. Templates that t includes are written in it too.
func (t *Template) Syntax() Syntax {
	if _, err := t.parsed(); err != nil || t.style == nil {
		return DefaultSyntax()
	}
	return *t.style
}

func (t *Template) parsed() (*syntax.Tree, error) {
	t.once.Do(t.parse)
	return t.tree, t.err
}

func (t *Template) parse() {
	style := DefaultSyntax()
	start := 0
	if t.style != nil {
		style = *t.style
	}
	var bad *syntax.Error
	if strings.HasPrefix(t.text, headerPrefix) && !style.Included {
		style, start, bad = style.withHeader(t.text)
		t.style = new(style)
	}
	if bad == nil {
		t.tree, bad = syntax.Parse(t.text, start, style.options(), t.dialect)
	}
	if bad != nil {
		what := "template"
		if t.dialect == syntax.Bare {
			what = "expression"
		}
		t.err = source.Errorf(t.locate(bad.At), "syntax error in %s: %s", what, bad.Message).WithHint(bad.Hint)
	}
}

// locate turns an offset in the text into a place in the file.
func (t *Template) locate(offset int) source.Pos {
	offset = min(offset, len(t.text))
	switch {
	case t.dialect == syntax.File:
		return advance(t.pos, t.text[:offset])
	case t.pos.File == nil || t.pos.Line == 0:
		return t.pos
	}
	// Quotes, escapes, folding and indentation only add to what was written, so
	// the visible characters of the text occur in the file in the same order.
	const slack = 400
	written := textFrom(t.pos)
	next := 0
	for i, r := range t.text {
		if unicode.IsSpace(r) {
			continue
		}
		skipped := strings.IndexRune(written[next:min(next+slack, len(written))], r)
		if skipped < 0 {
			break
		}
		next += skipped
		if i >= offset || i == len(t.text)-1 {
			return advance(t.pos, written[:next])
		}
		next++
	}
	return t.pos
}

func textFrom(pos source.Pos) string {
	text := pos.File.Text
	for range pos.Line - 1 {
		_, text, _ = strings.Cut(text, "\n")
	}
	for range pos.Column - 1 {
		_, size := utf8.DecodeRuneInString(text)
		text = text[size:]
	}
	return text
}

func advance(pos source.Pos, over string) source.Pos {
	if end := strings.LastIndexByte(over, '\n'); end >= 0 {
		pos.Line += strings.Count(over, "\n")
		pos.Column = 1
		over = over[end+1:]
	}
	pos.Column = cmp.Or(pos.Column, 1) + utf8.RuneCountInString(over)
	return pos
}

// Expr is a bare expression, such as a conditional. Like a [Template], it is parsed at most once.
type Expr struct{ template Template }

// NewExpr marks text as a trusted expression. A {{ x }} in it stands for the
// value of x, which is never evaluated again.
func NewExpr(text string, pos source.Pos) *Expr {
	e := &Expr{Template{text: text, pos: pos, dialect: syntax.Bare}}
	if strings.HasPrefix(strings.TrimSpace(text), "{%") {
		e.template.dialect = syntax.Inline
	}
	return e
}

// Source returns the text as written.
func (e *Expr) Source() string { return e.template.text }

// AsWritten returns a condition that does not hold as a result quotes it: its text, or the boolean that it was.
func (e *Expr) AsWritten() value.Value {
	if e.Source() == "False" {
		return value.Bool(false)
	}
	return value.Text(e.Source())
}

// Pos returns where the text starts.
func (e *Expr) Pos() source.Pos { return e.template.pos }
