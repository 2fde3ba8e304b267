package syntax

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

type tokenKind uint8

const (
	endOfInput tokenKind = iota
	textToken
	printStart
	tagStart
	closer
	word
	operator
	numberToken
	stringToken
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
	number     value.Value
}

type lexer struct {
	Options
	dialect Dialect
	src     string
	at      int
	tokens  []token
}

// fail abandons the parse. [Parse] recovers.
func fail(at int, hint, format string, args ...any) {
	panic(&Error{At: at, Message: fmt.Sprintf(format, args...), Hint: hint})
}

func (l *lexer) emit(kind tokenKind, size int, text string) {
	l.tokens = append(l.tokens, token{kind: kind, start: l.at, end: l.at + size, text: text})
	l.at += size
}

func (l *lexer) skip(prefix string) bool {
	found := strings.HasPrefix(l.src[l.at:], prefix)
	if found {
		l.at += len(prefix)
	}
	return found
}

func (l *lexer) skipSpace() {
	l.at = len(l.src) - len(strings.TrimLeftFunc(l.src[l.at:], unicode.IsSpace))
}

func (l *lexer) template() {
	for {
		start, opener := l.nextOpener()
		if l.linePrefix(start) {
			continue
		}
		l.textUpTo(start, opener)
		switch {
		case opener == "":
			return
		case opener == l.CommentStart:
			l.comment(start)
		case opener == l.VariableStart:
			l.tokens = append(l.tokens, token{kind: printStart, start: start})
			l.expression(start, l.VariableEnd, false)
		case l.skipWholeTag("raw", false):
			l.raw(start)
		default:
			l.tokens = append(l.tokens, token{kind: tagStart, start: start})
			l.expression(start, l.BlockEnd, true)
		}
	}
}

// nextOpener finds the nearest delimiter, and the longest of those that start there.
func (l *lexer) nextOpener() (start int, opener string) {
	openers := [...]string{l.VariableStart, l.BlockStart, l.CommentStart}
	for start = l.at; start < len(l.src); start++ {
		for _, candidate := range openers {
			if l.src[start] == candidate[0] && len(candidate) > len(opener) &&
				strings.HasPrefix(l.src[start:], candidate) {
				opener = candidate
			}
		}
		if opener != "" {
			break
		}
	}
	return start, opener
}

// textUpTo emits the text before a delimiter, and moves past the delimiter and its sign.
func (l *lexer) textUpTo(end int, opener string) {
	start, text := l.at, l.src[l.at:end]
	l.at = end + len(opener)
	switch {
	case l.skip("-"):
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	case l.skip("+"):
	case l.LstripBlocks && opener != "" && opener != l.VariableStart:
		kept := strings.TrimRight(text, " \t\v\f")
		if before := start + len(kept); before == 0 || l.src[before-1] == '\n' || l.src[before-1] == '\r' {
			text = kept
		}
	}
	if text != "" {
		l.tokens = append(l.tokens, token{kind: textToken, start: start, text: l.newlines(text)})
	}
}

func (l *lexer) newlines(text string) string {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	return strings.ReplaceAll(text, "\n", l.Newline)
}

// skipCloser moves past a closing delimiter and the white space that goes with it.
func (l *lexer) skipCloser(end string, isBlock bool) bool {
	start := l.at
	switch {
	case l.skip(end):
		if isBlock && l.TrimBlocks {
			l.skip("\r")
			l.skip("\n")
		}
		return true
	case l.skip("-"):
		if l.skip(end) {
			l.skipSpace()
			return true
		}
	case isBlock && l.skip("+") && l.skip(end):
		return true
	}
	l.at = start
	return false
}

func (l *lexer) skipWholeTag(name string, trims bool) bool {
	start := l.at
	l.skipSpace()
	if l.skip(name) {
		l.skipSpace()
		if l.skipCloser(l.BlockEnd, trims) {
			return true
		}
	}
	l.at = start
	return false
}

func (l *lexer) comment(start int) {
	size := strings.Index(l.src[l.at:], l.CommentEnd)
	if size < 0 {
		fail(start, fmt.Sprintf("to keep %q as text, put it between {%% raw %%} and {%% endraw %%}", l.CommentStart),
			"missing end of comment tag")
	}
	l.at += size
	if size > 0 && (l.src[l.at-1] == '-' || l.src[l.at-1] == '+') {
		l.at--
	}
	l.skipCloser(l.CommentEnd, true)
}

func (l *lexer) raw(start int) {
	content := l.at
	for {
		size := strings.Index(l.src[l.at:], l.BlockStart)
		if size < 0 {
			fail(start, "close it with {% endraw %}", "missing end of raw directive")
		}
		tag := l.at + size
		l.at = tag + len(l.BlockStart)
		_ = l.skip("-") || l.skip("+")
		if l.skipWholeTag("endraw", true) {
			after := l.at
			l.at = content
			l.textUpTo(tag, l.BlockStart)
			l.at = after
			return
		}
	}
}

// expression reads tokens up to a closing delimiter, or to the end when there is none.
func (l *lexer) expression(start int, end string, isBlock bool) {
	for brackets := 0; ; {
		if end == lineEnd && brackets <= 0 && l.closeLine() {
			return
		}
		l.skipSpace()
		at := l.at
		switch {
		case at == len(l.src) && end == "":
			l.emit(closer, 0, "")
			return
		case at == len(l.src):
			fail(start, "check that its brackets and quotes pair up", "unexpected end of template, expected '%s'", end)
		case brackets <= 0 && end != "" && l.skipCloser(end, isBlock):
			l.tokens = append(l.tokens, token{kind: closer, start: at, end: at, text: end})
			return
		}
		brackets += l.token(l.dialect == Inline && !isBlock)
	}
}

// token reads one token, and returns its effect on the depth of brackets.
func (l *lexer) token(literalBackslash bool) int {
	rest := l.src[l.at:]
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case isDigit(rest[0]):
		l.number(rest)
	case first == '\'' || first == '"':
		l.quoted(rest, literalBackslash)
	case first == '_' || unicode.IsLetter(first):
		size := len(rest) - len(strings.TrimLeftFunc(rest, isWordCharacter))
		l.emit(word, size, rest[:size])
	case len(rest) > 1 &&
		(rest[1] == '=' && strings.ContainsRune("=!<>", first) || rest[:2] == "//" || rest[:2] == "**"):
		l.emit(operator, 2, rest[:2])
	case strings.ContainsRune("+-*/%~<>=.:|,([{)]}", first):
		l.emit(operator, 1, rest[:1])
		if strings.ContainsRune("([{", first) {
			return 1
		} else if strings.ContainsRune(")]}", first) {
			return -1
		}
	case first == '&' || first == '!':
		fail(l.at, `conditions are written with "and", "or" and "not"`, "unexpected char '%c'", first)
	default:
		fail(l.at, "", "unexpected char %q", first)
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' < 10 }

func isWordCharacter(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}
