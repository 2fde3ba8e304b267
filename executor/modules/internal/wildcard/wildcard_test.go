package wildcard

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"*.log", "a/b.log", "a.logs"}, {"?é", "éé", "é"}, {"[a-c].x", "b.x", "bax"}, {"[!a]", "^", "a"},
		{"[]^]", "]", "a"}, {"[", "[", ""}, {`a\*`, `a\b`, "a*"}, {"[[:a]", ":", "b"},
	} {
		compiled, err := Compile("", []string{c.pattern}, "")
		if err != nil || !compiled.MatchString(c.matches) || compiled.MatchString(c.misses) {
			t.Errorf("%s became %v (%v)", c.pattern, compiled, err)
		}
	}
}

func FuzzPlainTextMatchesItself(f *testing.F) {
	f.Add("a+(b)|$")
	f.Add("[z-a]")
	f.Fuzz(func(t *testing.T, text string) {
		compiled, err := Compile("", []string{text}, "")
		if !strings.Contains(text, "[") && utf8.ValidString(text) && (err != nil || !compiled.MatchString(text)) {
			t.Errorf("%q became %v (%v)", text, compiled, err)
		}
	})
}
