package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

func textFilters() []spec {
	return []spec{
		{"lower", "", deep, onText(python.Lower), "Puts text in lower case."},
		{"upper", "", deep, onText(python.Upper), "Puts text in upper case."},
		{
			"capitalize",
			"",
			deep,
			onText(python.Capitalize),
			"Puts the first character in upper case, and the rest in lower.",
		},
		{"title", "", deep, onText(title), "Capitalises each word."},
		{"trim", "chars?", deep, strip(strings.TrimFunc), "Removes white space, or other characters, from both ends."},
		{"replace", "old new count?", deep, replace, "Replaces one piece of text with another."},
		{"split", "sep? maxsplit?", deep, split(python.Split), "Cuts text into a list at a separator."},
		{"format", "* **", deep, formatFilter, "Fills in a printf-style format."},
		{"quote", "", deep, quote, "Quotes text for a POSIX shell."},
		{"wordcount", "", neutral, wordCount, "Counts the words in text."},
	}
}

func title(text string) string {
	inWord := func(r rune) bool { return !python.IsSpace(r) && !strings.ContainsRune("-({[<", r) }
	return python.MapRuns(text, inWord, func(word string) string {
		_, size := utf8.DecodeRuneInString(word)
		return python.Upper(word[:size]) + python.Lower(word[size:])
	})
}

func strip(trim func(string, func(rune) bool) string) func(*call) value.Value {
	return func(c *call) value.Value {
		unwanted := python.IsSpace
		if c.given(0) {
			set := c.text(0, "")
			unwanted = func(r rune) bool { return strings.ContainsRune(set, r) }
		}
		return value.Text(trim(c.subject(), unwanted))
	}
}

func replace(c *call) value.Value {
	text := c.subject()
	old := c.str(c.args[0])
	replacement := c.str(c.args[1])
	c.checkText(float64(strings.Count(text, old)) * float64(len(replacement)))
	return value.Text(strings.Replace(text, old, replacement, c.integer(2, -1)))
}

func split(cut func(string, string, int) []string) func(*call) value.Value {
	return func(c *call) value.Value {
		if c.given(0) && c.mustBeText(c.args[0]) == "" {
			return c.fail("empty separator")
		}
		return value.Texts(cut(c.mustBeText(c.in), c.text(0, ""), c.integer(1, -1)))
	}
}

func formatFilter(c *call) value.Value {
	if c.more == nil {
		return c.percentFormat(c.subject(), tuple(c.rest))
	} else if len(c.rest) > 0 {
		return c.fail("format takes arguments with names or without, but not both")
	}
	return c.percentFormat(c.subject(), c.more)
}

func quote(c *call) value.Value {
	return value.Text(python.ShellQuote(c.textOrEmpty(c.in)))
}

func (s *state) textOrEmpty(v value.Value) string {
	if value.IsNull(v) {
		return ""
	}
	return s.str(v)
}

func isWordCharacter(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsNumber(r) }

func wordCount(c *call) value.Value {
	return value.Int(len(strings.FieldsFunc(c.subject(), func(r rune) bool { return !isWordCharacter(r) })))
}
