package playbook

import (
	"strconv"
	"strings"
)

// word is one piece of a `key=value` line, with its offsets in it.
type word struct {
	text       string
	start, end int
}

// splitWords cuts a line at white space that is outside quotes and template tags.
func splitWords(line string) []word {
	var words []word
	var quote byte
	start, tags := -1, 0
	for i := 0; i < len(line); i++ {
		c := line[i]
		if space := c == ' ' || c == '\t' || c == '\n' || c == '\r'; space && quote == 0 && tags == 0 {
			if start >= 0 {
				words = append(words, word{line[start:i], start, i})
				start = -1
			}
			continue
		}
		if start < 0 {
			start = i
		}
		switch pair := line[i:min(i+2, len(line))]; {
		case pair == "{{" || pair == "{%" || pair == "{#":
			tags, i = tags+1, i+1
		case tags > 0 && (pair == "}}" || pair == "%}" || pair == "#}"):
			tags, i = tags-1, i+1
		case tags > 0:
		case pair == `\"` || pair == `\'` || pair == `\\`:
			i++
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		}
	}
	if start >= 0 {
		words = append(words, word{line[start:], start, len(line)})
	}
	return words
}

// pair reads a word as key=value.
func (w word) pair() (key, text string, ok bool) {
	key, text, ok = strings.Cut(w.text, "=")
	// A key may be a template, but an equals sign inside a tag belongs to the tag.
	if !ok || key == "" || strings.ContainsAny(key, `"'`) || strings.Contains(key, "{%") ||
		strings.Count(key, "{{") != strings.Count(key, "}}") {
		return "", "", false
	}
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		text = text[1 : n-1]
	}
	return key, unescape(text), true
}

// unescape decodes the backslash escapes that it knows, and keeps the others.
func unescape(text string) string {
	var out strings.Builder
	for {
		i := strings.IndexByte(text, '\\')
		if i < 0 || i == len(text)-1 {
			return out.String() + text
		}
		out.WriteString(text[:i])
		// Digits stay as they are: \1 is a back-reference far more often than a control code.
		r, _, rest, err := strconv.UnquoteChar(text[i:], text[i+1])
		switch next := text[i+1]; {
		case next == '\\':
			r, rest = '\\', text[i+2:]
		case err != nil || '0' <= next && next <= '9':
			r, rest = '\\', text[i+1:]
		}
		out.WriteRune(r)
		text = rest
	}
}

// Pairs reads a line of key=value words. What is no such word is returned as rest.
func Pairs(line string, visit func(key, text string)) (rest []string) {
	for _, w := range splitWords(line) {
		if key, text, ok := w.pair(); ok {
			visit(key, text)
		} else {
			rest = append(rest, w.text)
		}
	}
	return rest
}
