package pyregex

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Match is one match. Group 0 is all of it.
type Match struct {
	re   *Regexp
	text *subject
	// spans holds the first and last character of each group.
	spans []int
}

// Span returns the byte offsets of a group, or -1, -1 when it took no part.
func (m *Match) Span(group int) (start, end int) {
	if group < 0 || 2*group >= len(m.spans) {
		return -1, -1
	}
	start = m.spans[2*group]
	end = m.spans[2*group+1]
	if start < 0 || m.text.offsets == nil {
		return start, end
	}
	return m.text.offsets[start], m.text.offsets[end]
}

// Group returns the text of a group, or "" when it took no part.
func (m *Match) Group(group int) string {
	if start, end := m.Span(group); start >= 0 {
		return m.text.bytes[start:end]
	}
	return ""
}

// Named is [Match.Group] by name.
func (m *Match) Named(name string) string { return m.Group(m.re.GroupNumber(name)) }

// GroupNumber returns the number of a named group, or -1.
func (re *Regexp) GroupNumber(name string) int {
	if name == "" {
		return -1
	}
	return slices.Index(re.names, name)
}

// Expand fills in \1, \g<name> and escapes such as \n.
func (m *Match) Expand(template string) (string, error) {
	pieces, err := m.re.parseTemplate(template)
	var out strings.Builder
	m.expand(&out, pieces)
	return out.String(), err
}

// piece is literal text, then a group unless that is negative.
type piece struct {
	text  string
	group int
}

func (m *Match) expand(out *strings.Builder, pieces []piece) {
	for _, p := range pieces {
		out.WriteString(p.text)
		out.WriteString(m.Group(p.group))
	}
}

func (re *Regexp) parseTemplate(template string) ([]piece, error) {
	var pieces []piece
	for {
		literal, rest, found := strings.Cut(template, `\`)
		if !found {
			return append(pieces, piece{literal, -1}), nil
		}
		p, size, err := re.templateEscape(rest)
		if err != nil {
			return nil, fmt.Errorf("%w in the replacement", err)
		}
		pieces = append(pieces, piece{literal + p.text, p.group})
		template = rest[size:]
	}
}

// templateEscape reads what follows a backslash, and says how long that is.
func (re *Regexp) templateEscape(s string) (piece, int, error) {
	const letters, controls = `abfnrtv\`, "\a\b\f\n\r\t\v\\"
	if r, size := octalEscape(s); size > 0 {
		return piece{string(r), -1}, size, nil
	}
	var reference string
	var size int
	switch {
	case s == "":
		return piece{}, 0, errors.New("bad escape (a lone backslash at the end)")
	case strings.IndexByte(letters, s[0]) >= 0:
		return piece{string(controls[strings.IndexByte(letters, s[0])]), -1}, 1, nil
	case strings.HasPrefix(s, "g<") && strings.Contains(s, ">"):
		size = strings.IndexByte(s, '>') + 1
		reference = s[2 : size-1]
	case digits(s, 10, 2) > 0:
		size = digits(s, 10, 2)
		reference = s[:size]
	case isLetter(s[0]):
		return piece{}, 0, fmt.Errorf(`bad escape \%c`, s[0])
	default:
		return piece{`\`, -1}, 0, nil
	}
	group, err := strconv.Atoi(reference)
	if err != nil {
		group = re.GroupNumber(reference)
	}
	if group < 0 || group > re.Groups() {
		return piece{}, 0, fmt.Errorf("invalid group reference %s", reference)
	}
	return piece{"", group}, size, nil
}

// octalEscape reads a zero with up to two more octal digits, or any three.
func octalEscape(s string) (rune, int) {
	size := digits(s, 8, 3)
	if size == 0 || s[0] != '0' && size < 3 {
		return 0, 0
	}
	code, _ := strconv.ParseInt(s[:size], 8, 32)
	return rune(code), size
}

// digits counts the digits that s starts with, up to limit.
func digits(s string, base byte, limit int) int {
	n := 0
	for n < min(len(s), limit) && s[n]-'0' < base {
		n++
	}
	return n
}

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
