package yaml

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

func printable(r rune) bool {
	return r == '\n' || r >= ' ' && r < 0x7F || r == 0x85 || r >= 0xA0 && r <= 0xD7FF ||
		r >= 0xE000 && r <= 0xFFFD && r != 0xFEFF ||
		r > 0xFFFF
}

// escaped reports whether r can be written only between double quotes.
func (e *emitter) escaped(r rune) bool {
	return !printable(r) || r == 0x85 || r > 0xFFFF || e.ASCII && r >= utf8.RuneSelf
}

func (e *emitter) scalar(s spelling, isKey bool) {
	text := []rune(s.text)
	style := e.chooseStyle(s, text, isKey)
	if style != 0 && s.tag != "" {
		if s.tag != "!!binary" {
			s.tag = "!"
		}
		e.indicator(s.tag, true)
	}
	switch style {
	case 0:
		e.indicator("", true)
		e.flowText(text, !isKey, false)
	case '\'':
		e.indicator("'", true)
		e.flowText(text, !isKey, true)
		e.indicator("'", false)
	case '"':
		e.doubleQuoted(text, !isKey)
	default:
		e.blockText(text, style)
	}
}

// chooseStyle returns the wanted style, or the next stronger that can hold the text.
func (e *emitter) chooseStyle(s spelling, text []rune, isKey bool) byte {
	var multiline, special, spaceAfterBreak bool
	for i, r := range text {
		multiline = multiline || isBreak(r)
		special = special || e.escaped(r) || i > 0 && isBreak(r) && text[i-1] == ' '
		spaceAfterBreak = spaceAfterBreak || i > 0 && r == ' ' && isBreak(text[i-1])
	}
	switch {
	case special, s.style == '"', isKey && multiline:
		return '"'
	case s.style == '|' || s.style == '>':
		if isKey || e.flowDepth > 0 || s.text == "" || strings.HasSuffix(s.text, " ") {
			return '"'
		}
		return s.style
	case spaceAfterBreak:
		return '"'
	case s.style != 0, multiline, s.tag == "" && readsAsOtherType(s.text), !e.canBePlain(s.text):
		return '\''
	}
	return 0
}

func readsAsOtherType(text string) bool {
	return resolvePlain(text) != nil || text == "<<" || text == "=" ||
		len(text) >= 10 && text[4] == '-' && timestampForm.MatchString(text)
}

func (e *emitter) canBePlain(text string) bool {
	padded := text + " "
	for _, start := range []string{"---", "...", "- ", "? "} {
		if strings.HasPrefix(padded, start) {
			return false
		}
	}
	return strings.IndexByte(" #,[]{}&*!|>'\"%@`", padded[0]) < 0 && !strings.HasSuffix(text, " ") &&
		!strings.Contains(padded, ": ") && !strings.Contains(text, " #") &&
		(e.flowDepth == 0 || !strings.ContainsAny(text, ",?[]{}:"))
}

// foldsAt reports whether the character at i is a lone space past the width.
func (e *emitter) foldsAt(text []rune, i int) bool {
	return text[i] == ' ' && e.column > e.Width && i > 0 && i < len(text)-1 && text[i-1] != ' '
}

// flowText writes plain or single-quoted text.
func (e *emitter) flowText(text []rune, fold, quoted bool) {
	afterBreak := false
	for i, r := range text {
		switch {
		case fold && e.foldsAt(text, i) && text[i+1] != ' ':
			e.newLine()
		case isBreak(r):
			if !afterBreak && r == '\n' {
				e.lineBreak('\n')
			}
			e.lineBreak(r)
		default:
			if afterBreak {
				e.newLine()
			}
			if quoted && r == '\'' {
				e.write("'")
			}
			e.write(string(r))
		}
		afterBreak = isBreak(r)
	}
	if afterBreak {
		e.newLine()
	}
}

func (e *emitter) doubleQuoted(text []rune, fold bool) {
	e.indicator(`"`, true)
	for i, r := range text {
		switch {
		case e.escaped(r) || isBreak(r) || r == '"' || r == '\\':
			e.write(escapeRune(r))
		case fold && e.foldsAt(text, i):
			e.newLine()
			if text[i+1] == ' ' {
				e.write(`\`)
			}
		default:
			e.write(string(r))
		}
	}
	e.indicator(`"`, false)
}

func escapeRune(r rune) string {
	const letters = `0abtnvfre"\N_LP`
	for i, named := range []rune("\x00\a\b\t\n\v\f\r\x1b\"\\\u0085\u00a0\u2028\u2029") {
		if r == named {
			return `\` + letters[i:i+1]
		}
	}
	switch {
	case r <= 0xFF:
		return fmt.Sprintf(`\x%02X`, r)
	case r <= 0xFFFF:
		return fmt.Sprintf(`\u%04X`, r)
	}
	return fmt.Sprintf(`\U%08X`, r)
}

// blockText writes a literal or a folded scalar.
func (e *emitter) blockText(text []rune, style byte) {
	header := string(style)
	last := len(text) - 1
	if text[0] == ' ' || isBreak(text[0]) {
		header += strconv.Itoa(e.Indent)
	}
	if !isBreak(text[last]) {
		header += "-"
	} else if last == 0 || isBreak(text[last-1]) {
		header += "+"
	}
	e.indicator(header, true)
	e.openEnded = e.openEnded || strings.HasSuffix(header, "+")
	e.lineBreak('\n')
	afterBreak, indented := true, true
	for i, r := range text {
		switch {
		case isBreak(r):
			if style == '>' && !afterBreak && !indented && r == '\n' && startsUnindented(text[i:]) {
				e.lineBreak('\n')
			}
			e.lineBreak(r)
		case afterBreak:
			e.newLine()
			indented = r == ' '
			e.write(string(r))
		case style == '>' && e.column > e.Width && r == ' ' && text[i+1] != ' ':
			e.newLine()
		default:
			e.write(string(r))
		}
		afterBreak = isBreak(r)
	}
}

// startsUnindented reports whether the first line with content starts at the margin.
func startsUnindented(text []rune) bool {
	for _, r := range text {
		if !isBreak(r) {
			return r != ' '
		}
	}
	return false
}
