package nodequery

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"
)

// pattern is a value of a query. Case never counts.
type pattern struct {
	// parts are in lower case, and any text may stand between them.
	parts [][]byte
	// numbered is set for a word with a digit, which may be the start of a version or an address.
	numbered bool
}

func newPattern(t token) pattern {
	p := pattern{numbered: strings.ContainsFunc(t.String(), unicode.IsDigit)}
	for _, part := range t.splitAt("*") {
		p.parts = append(p.parts, appendLower(nil, []byte(part.String())))
	}
	return p
}

// appendLower goes through upper case, since some letters have two lower forms.
func appendLower(to, text []byte) []byte {
	for i, c := range text {
		if c >= utf8.RuneSelf {
			return append(to, bytes.ToLower(bytes.ToUpper(text[i:]))...)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		to = append(to, c)
	}
	return to
}

func (p pattern) hasStar() bool { return len(p.parts) > 1 }

func (p pattern) matchesText(text string) bool { return p.matches([]byte(text)) }

// matches compares the whole of a text.
func (p pattern) matches(text []byte) bool {
	if !p.hasStar() {
		return bytes.EqualFold(text, p.parts[0])
	}
	var room [128]byte
	rest, found := bytes.CutPrefix(appendLower(room[:0], text), p.parts[0])
	last := len(p.parts) - 1
	for i := 1; found && i < last; i++ {
		_, rest, found = bytes.Cut(rest, p.parts[i])
	}
	return found && bytes.HasSuffix(rest, p.parts[last])
}

// isIn reports whether a word is any part of a text.
func (p pattern) isIn(text string) bool {
	if p.hasStar() {
		return p.matchesText(text)
	}
	return bytes.Contains(appendLower(nil, []byte(text)), p.parts[0])
}

// beginsWordOf lets eu find web_eu and europe, and not queue.
func (p pattern) beginsWordOf(text string) bool {
	if p.hasStar() {
		return p.matchesText(text)
	}
	lower := appendLower(nil, []byte(text))
	for i := range lower {
		if (i == 0 || isPunctuation(lower[i-1])) && bytes.HasPrefix(lower[i:], p.parts[0]) {
			return true
		}
	}
	return false
}

// names reports whether a word is a value, or its start up to punctuation: 6.1 names 6.1.0-18, and not 6.12.
// Only words with a digit get that far, since among a node's hundreds of facts, db would begin some value of any.
func (p pattern) names(text []byte) bool {
	word := p.parts[0]
	if p.numbered && !p.hasStar() && len(text) > len(word) {
		ends := isPunctuation(text[len(word)]) || isPunctuation(word[len(word)-1])
		return ends && bytes.EqualFold(text[:len(word)], word)
	}
	return p.matches(text)
}

func isPunctuation(c byte) bool {
	return c < utf8.RuneSelf && !unicode.IsLetter(rune(c)) && !unicode.IsDigit(rune(c))
}
