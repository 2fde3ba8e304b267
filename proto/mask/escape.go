package mask

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// escaping is one way of quoting text. It leaves ASCII letters and digits alone.
type escaping struct {
	// prefixed characters get a backslash before them.
	prefixed string
	// named characters have a spelling of their own.
	named map[rune]string
	// numbered picks the characters that number spells.
	numbered func(rune) bool
	number   func(out []byte, r rune) []byte
	// bytewise takes each byte for a character.
	bytewise bool
}

func (e escaping) apply(text string) string {
	var out []byte
	done := 0
	for i := 0; i < len(text); {
		r := rune(text[i])
		size := 1
		if r >= utf8.RuneSelf && !e.bytewise {
			r, size = utf8.DecodeRuneInString(text[i:])
		}
		start := i
		i += size
		if r < utf8.RuneSelf && isAlphanumeric(byte(r)) {
			continue
		}
		switch name, named := e.named[r]; {
		case named:
			out = append(append(out, text[done:start]...), name...)
		case strings.ContainsRune(e.prefixed, r):
			out = append(append(out, text[done:start]...), '\\', byte(r))
		case e.numbered != nil && e.numbered(r):
			out = e.number(append(out, text[done:start]...), r)
		default:
			continue
		}
		done = i
	}
	if done == 0 {
		return text
	}
	return string(append(out, text[done:]...))
}

func isAlphanumeric(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isControl(r rune) bool     { return r < ' ' }
func beyondASCII(r rune) bool   { return r < ' ' || r > '~' }
func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }

func unsafeInHTML(r rune) bool {
	return r < ' ' || strings.ContainsRune("<>&\u2028\u2029", r)
}

func jsonNumber(format string) func([]byte, rune) []byte {
	return func(out []byte, r rune) []byte {
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, format, unit)
		}
		return out
	}
}

// sizedNumber spells a character as \xNN, \uNNNN or \UNNNNNNNN, with the given verb.
func sizedNumber(verb string) func([]byte, rune) []byte {
	return func(out []byte, r rune) []byte {
		switch {
		case r <= 0xff:
			return fmt.Appendf(out, `\x%02`+verb, r)
		case r <= 0xffff:
			return fmt.Appendf(out, `\u%04`+verb, r)
		}
		return fmt.Appendf(out, `\U%08`+verb, r)
	}
}

// metaNotation spells a byte as M-C or M-^_.
func metaNotation(out []byte, r rune) []byte {
	if r >= utf8.RuneSelf {
		out = append(out, "M-"...)
		r -= utf8.RuneSelf
	}
	if beyondASCII(r) {
		return append(out, '^', byte(r)^'@')
	}
	return append(out, byte(r))
}

func percent(digits, safe string, named map[rune]string) escaping {
	return escaping{
		named:    named,
		numbered: func(r rune) bool { return !strings.ContainsRune(safe, r) },
		number:   func(out []byte, r rune) []byte { return append(out, '%', digits[r>>4], digits[r&15]) },
		bytewise: true,
	}
}

func markup(double, single string) escaping {
	return escaping{named: map[rune]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '"': double, '\'': single}}
}

const upperHex, lowerHex = "0123456789ABCDEF", "0123456789abcdef"

var (
	jsonNames   = map[rune]string{'\n': `\n`, '\r': `\r`, '\t': `\t`, '\b': `\b`, '\f': `\f`}
	pythonNames = map[rune]string{'\n': `\n`, '\r': `\r`, '\t': `\t`}
	yamlNames   = map[rune]string{
		0: `\0`, '\a': `\a`, '\b': `\b`, '\t': `\t`, '\n': `\n`, '\v': `\v`, '\f': `\f`, '\r': `\r`, 0x1b: `\e`,
		0x85: `\N`, 0xa0: `\_`, 0x2028: `\L`, 0x2029: `\P`,
	}
	spaceAsPlus = map[rune]string{' ': "+"}

	jsonPlain = escaping{prefixed: `"\`, named: jsonNames, numbered: isControl, number: jsonNumber(`\u%04x`)}

	// nestedEscapings are also found inside a JSON string.
	nestedEscapings = []escaping{
		// JSON, from Python, Java, PHP and Go.
		jsonPlain,
		{prefixed: `"\`, named: jsonNames, numbered: beyondASCII, number: jsonNumber(`\u%04x`)},
		{prefixed: `"\`, named: jsonNames, numbered: beyondASCII, number: jsonNumber(`\u%04X`)},
		{prefixed: `"\/`, named: jsonNames, numbered: beyondASCII, number: jsonNumber(`\u%04x`)},
		{prefixed: `"\`, named: jsonNames, numbered: unsafeInHTML, number: jsonNumber(`\u%04x`)},
		// Python's repr of text, in either kind of quotes.
		{prefixed: `\`, named: pythonNames, numbered: isUnprintable, number: sizedNumber("x")},
		{prefixed: `\'`, named: pythonNames, numbered: isUnprintable, number: sizedNumber("x")},
		// Python's shlex.quote.
		{named: map[rune]string{'\'': `'"'"'`}},
	}

	otherEscapings = []escaping{
		// Python's ascii, its repr of bytes, and Go's %q.
		{prefixed: `\`, named: pythonNames, numbered: beyondASCII, number: sizedNumber("x")},
		{prefixed: `\'`, named: pythonNames, numbered: beyondASCII, number: sizedNumber("x")},
		{prefixed: `\`, named: pythonNames, numbered: beyondASCII, number: sizedNumber("x"), bytewise: true},
		{prefixed: `\'`, named: pythonNames, numbered: beyondASCII, number: sizedNumber("x"), bytewise: true},
		{prefixed: `\"`, named: jsonNames, numbered: isUnprintable, number: sizedNumber("x")},
		// YAML, in single and double quotes.
		{named: map[rune]string{'\'': `''`}},
		{prefixed: `"\`, named: yamlNames, numbered: beyondASCII, number: sizedNumber("X")},
		{prefixed: `"\`, named: yamlNames, numbered: isUnprintable, number: sizedNumber("X")},
		// The shell, in single quotes, double quotes and none.
		{named: map[rune]string{'\'': `'\''`}},
		{prefixed: "\"\\$`"},
		{prefixed: " !\"$&'()*,;<>?[\\]^`{|}"},
		{prefixed: " !\"#$&'()*;<>?[\\]^`{|}~"},
		// Compose and make.
		{named: map[rune]string{'$': "$$"}},
		// cat -v.
		{numbered: func(r rune) bool { return r > '~' }, number: metaNotation, bytewise: true},
		// XML and HTML.
		markup(`"`, `'`), markup("&quot;", `'`), markup("&quot;", "&apos;"), markup("&quot;", "&#39;"),
		markup("&quot;", "&#039;"), markup("&quot;", "&#x27;"), markup("&#34;", "&#39;"),
		// URLs: strict, then as Python's quote, JavaScript, forms and Go have them.
		percent(upperHex, "-_.~", nil), percent(upperHex, "-_.~", spaceAsPlus),
		percent(lowerHex, "-_.~", nil), percent(lowerHex, "-_.~", spaceAsPlus),
		percent(upperHex, "-_.~/", nil), percent(lowerHex, "-_.~/", nil),
		percent(upperHex, "-_.~!*'()", nil), percent(upperHex, "-_.~!*'();/?:@&=+$,#", nil),
		percent(upperHex, "-_.*", spaceAsPlus), percent(upperHex, "-_.", spaceAsPlus),
		percent(upperHex, "-_.~$&+=:@", nil), percent(upperHex, "-_.~$&+,;=", nil),
	}
)

// escapesOf returns the quoted spellings of a secret. Many may be the same.
func escapesOf(secret string) []string {
	needsEscape := func(r rune) bool {
		return r >= utf8.RuneSelf || !isAlphanumeric(byte(r)) && r != '-' && r != '_' && r != '.'
	}
	if !strings.ContainsFunc(secret, needsEscape) {
		return nil
	}
	spellings := make([]string, 0, 2*len(nestedEscapings)+len(otherEscapings))
	for _, e := range nestedEscapings {
		if escaped := e.apply(secret); escaped != secret {
			spellings = append(spellings, escaped, jsonPlain.apply(escaped))
		}
	}
	for _, e := range otherEscapings {
		spellings = append(spellings, e.apply(secret))
	}
	return spellings
}
