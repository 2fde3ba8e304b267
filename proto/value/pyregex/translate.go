package pyregex

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const maxNesting = 200

// translator rewrites a Python pattern in the syntax of regexp2. Named groups
// lose their names on the way, because regexp2 numbers them after the others.
type translator struct {
	rest  string
	out   []byte
	names []string
	// atom is where the last thing that can be repeated starts in out.
	atom           int
	open           []openGroup
	verbose, ascii bool
}

type openGroup struct {
	start          int
	verbose, ascii bool
}

func translate(pattern string) (string, []string, error) {
	t := &translator{rest: pattern, names: []string{""}}
	for t.rest != "" {
		if err := t.step(); err != nil {
			return "", nil, err
		}
	}
	if len(t.open) > 0 {
		return "", nil, errors.New("missing ), unterminated subpattern")
	}
	return string(t.out), t.names, nil
}

func (t *translator) take(n int) string {
	taken := t.rest[:n]
	t.rest = t.rest[n:]
	return taken
}

func (t *translator) skip(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func (t *translator) until(end string) (text string) {
	text, t.rest, _ = strings.Cut(t.rest, end)
	return text
}

func (t *translator) write(s string) { t.out = append(t.out, s...) }

func (t *translator) step() error {
	switch c := t.rest[0]; {
	case t.verbose && strings.IndexByte(" \t\n\r\v\f", c) >= 0:
		t.take(1)
	case t.verbose && c == '#':
		t.until("\n")
	case t.skip("(?#"):
		t.until(")")
	case t.skip("("):
		return t.group()
	case t.skip(")"):
		if len(t.open) == 0 {
			return errors.New("unbalanced parenthesis")
		}
		last := t.open[len(t.open)-1]
		t.open = t.open[:len(t.open)-1]
		t.atom = last.start
		t.verbose = last.verbose
		t.ascii = last.ascii
		t.write(")")
	case c == '*' || c == '+' || c == '?':
		t.repeat(t.take(1))
	case c == '{' && t.bounds():
	default:
		t.atom = len(t.out)
		if t.skip("[") {
			return t.class()
		}
		return t.character(false)
	}
	return nil
}

// bounds translates {m,n}, and reports false when the brace is plain text.
func (t *translator) bounds() bool {
	inside, rest, closed := strings.Cut(t.rest[1:], "}")
	if !closed || inside == "" || strings.Count(inside, ",") > 1 || strings.Trim(inside, "0123456789,") != "" {
		return false
	}
	if inside[0] == ',' {
		inside = "0" + inside
	}
	t.rest = rest
	t.repeat("{" + inside + "}")
	return true
}

func (t *translator) repeat(count string) {
	t.write(count)
	if t.skip("+") {
		t.out = append(slices.Insert(t.out, t.atom, []byte("(?>")...), ')')
	} else if t.skip("?") {
		t.write("?")
	}
}

func (t *translator) group() error {
	if len(t.open) >= maxNesting {
		return fmt.Errorf("groups nest deeper than the limit of %d", maxNesting)
	}
	t.open = append(t.open, openGroup{len(t.out), t.verbose, t.ascii})
	for _, kind := range []string{"?:", "?=", "?!", "?<=", "?<!", "?>"} {
		if t.skip(kind) {
			t.write("(" + kind)
			return nil
		}
	}
	name := ""
	switch {
	case t.skip("?P<"):
		name = t.until(">")
		if slices.Contains(t.names, name) {
			return fmt.Errorf("the group name '%s' is empty or used twice", name)
		}
	case t.skip("?P="):
		t.atom, t.open = len(t.out), t.open[:len(t.open)-1]
		return t.reference(`\k<%d>`, t.until(")"))
	case t.skip("?("):
		return t.reference("(?(%d)", t.until(")"))
	case t.skip("?"):
		return t.flags()
	}
	t.names = append(t.names, name)
	t.write("(")
	return nil
}

func (t *translator) reference(format, name string) error {
	number, err := strconv.Atoi(name)
	if err != nil {
		number = slices.Index(t.names, name)
	}
	if number <= 0 || number >= len(t.names) {
		return fmt.Errorf("invalid group reference %s", name)
	}
	t.out = fmt.Appendf(t.out, format, number)
	return nil
}

// flags translates (?im) and (?i-s:…).
func (t *translator) flags() error {
	end := strings.IndexAny(t.rest, ":)")
	if end <= 0 || strings.Trim(t.rest[:end], "aimsux-") != "" {
		return errors.New("unknown extension after (?")
	}
	on, passed := true, ""
	for _, flag := range t.take(end) {
		switch flag {
		case '-':
			on = false
		case 'x':
			t.verbose = on
		case 'a', 'u':
			t.ascii = flag == 'a'
		default:
			if on {
				passed += "(?" + string(flag) + ")"
			} else {
				passed += "(?-" + string(flag) + ")"
			}
		}
	}
	if t.take(1) == ":" {
		t.write("(?:")
	} else {
		t.open = t.open[:len(t.open)-1]
	}
	t.write(passed)
	return nil
}

func (t *translator) class() error {
	t.write("[")
	if t.skip("^") {
		t.write("^")
	}
	for first := true; first || !t.skip("]"); first = false {
		if t.rest == "" {
			return errors.New("unterminated character set")
		}
		if err := t.character(true); err != nil {
			return err
		}
	}
	t.write("]")
	return nil
}

func (t *translator) character(inClass bool) error {
	if t.skip(`\`) {
		return t.escape(inClass)
	}
	if strings.IndexByte("^$.|-", t.rest[0]) >= 0 {
		t.write(t.take(1))
	} else {
		t.literal(t.nextRune())
	}
	return nil
}

func (t *translator) nextRune() rune {
	r, size := utf8.DecodeRuneInString(t.rest)
	if raw := t.take(size); r == utf8.RuneError && size == 1 {
		return 0xDC00 + rune(raw[0])
	}
	return r
}

func (t *translator) literal(r rune) {
	if r > 0xFFFF || r < utf8.RuneSelf && isLetter(byte(r)) {
		t.out = utf8.AppendRune(t.out, r)
	} else {
		t.out = fmt.Appendf(t.out, `\u%04x`, r)
	}
}

func (t *translator) escape(inClass bool) error {
	if t.rest == "" {
		return errors.New("bad escape (a lone backslash at the end)")
	}
	c := t.rest[0]
	if r, size := octalEscape(t.rest); size > 0 {
		t.take(size)
		t.literal(r)
		return nil
	}
	switch {
	case digits(t.rest, 10, 1) > 0 && !inClass:
		return t.reference(`\k<%d>`, t.take(digits(t.rest, 10, 2)))
	case !isLetter(c):
		t.literal(t.nextRune())
	case t.ascii && strings.IndexByte("dwsDWS", c) >= 0:
		t.asciiClass(strings.IndexByte("dwsDWS", t.take(1)[0]), inClass)
	case strings.IndexByte("abfnrtvdDsSwW", c) >= 0, !inClass && (c == 'A' || c == 'B'):
		t.write(`\` + t.take(1))
	case !inClass && t.skip("Z"):
		t.write(`\z`)
	default:
		size := 2 << max(strings.IndexByte("xuU", c), 0)
		code, err := strconv.ParseUint(t.rest[1:min(1+size, len(t.rest))], 16, 21)
		if err != nil || len(t.rest) <= size || strings.IndexByte("xuU", c) < 0 {
			return fmt.Errorf(`bad escape \%c`, c)
		}
		t.take(1 + size)
		t.literal(rune(code))
	}
	return nil
}

func (t *translator) asciiClass(index int, inClass bool) {
	const last = "\U0010FFFF"
	ranges := [...]string{
		"0-9", "0-9A-Z_a-z", `\t-\r `, `\x00-/:-` + last, `\x00-/:-@\[-\^\x60{-` + last, `\x00-\x08\x0e-\x1f!-` + last,
	}[index]
	if !inClass {
		ranges = "[" + ranges + "]"
	}
	t.write(ranges)
}
