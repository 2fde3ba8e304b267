package syntax

import "strings"

// This file reads line statements and line comments, which only a #jinja2: header can ask for.

// lineEnd stands for the closing delimiter of a line statement.
const lineEnd = "end of line"

// linePrefix reads the text up to a line statement or a line comment, and that too, if one starts by limit.
func (l *lexer) linePrefix(limit int) bool {
	if l.LineStatement == "" && l.LineComment == "" {
		return false
	}
	for at := l.at; at <= limit && at < len(l.src); at++ {
		rest := strings.TrimLeft(l.src[at:], " \t\v")
		startsLine := at == 0 || l.src[at-1] == '\n'
		statement := startsLine && l.LineStatement != "" && strings.HasPrefix(rest, l.LineStatement)
		comment := l.LineComment != "" && strings.HasPrefix(rest, l.LineComment)
		if !statement && !comment {
			continue
		}
		prefixAt := len(l.src) - len(rest)
		if text := l.src[l.at:at]; text != "" {
			l.tokens = append(l.tokens, token{kind: textToken, start: l.at, text: l.newlines(text)})
		}
		if comment && (!statement || len(l.LineComment) > len(l.LineStatement)) {
			line, _, _ := strings.Cut(rest, "\n")
			l.at = prefixAt + len(line)
			return true
		}
		l.at = prefixAt + len(l.LineStatement)
		l.tokens = append(l.tokens, token{kind: tagStart, start: prefixAt})
		l.expression(prefixAt, lineEnd, true)
		return true
	}
	return false
}

// closeLine ends a line statement if nothing is left of its line but a colon. The blank lines after it go too.
func (l *lexer) closeLine() bool {
	rest := strings.TrimPrefix(strings.TrimLeft(l.src[l.at:], " \t"), ":")
	next := strings.TrimLeft(rest, " \t\r\n")
	lastBreak := strings.LastIndexByte(rest[:len(rest)-len(next)], '\n')
	if next != "" && lastBreak < 0 {
		return false
	}
	l.tokens = append(l.tokens, token{kind: closer, start: l.at, end: l.at, text: lineEnd})
	l.at = len(l.src)
	if next != "" {
		l.at += lastBreak + 1 - len(rest)
	}
	return true
}
