package pyregex

import (
	"slices"
	"strings"
	"testing"
)

func mustCompile(t *testing.T, pattern string, flags Flags) *Regexp {
	t.Helper()
	re, err := Compile(pattern, flags)
	if err != nil {
		t.Fatal(err)
	}
	return re
}

func TestReplace(t *testing.T) {
	for _, c := range [][4]string{
		{`(?<=\d)(?=(\d{3})+$)`, ",", "1234567", "1,234,567"},
		{`(?P<h>\w+):(\d+)`, `\2@\g<h>\1`, "db:5432", "5432@dbdb"},
		{`(?P<w>\w) (?P=w)`, `\g<1>0`, "a a b", "a0 b"},
		{`(.*)`, `[\1]`, "abc", "[abc][]"},
		{`x*`, "-", "axb", "-a--b-"},
		{`|a`, "-", "a", "---"},
		{`a(b)?c`, `[\1]`, "ac", "[]"},
		{`b$`, `$1\n\.\101`, "ab\n", "a$1\n\\.A\n"},
		{`b\Z`, "x", "ab\n", "ab\n"},
		{`a{,2}`, "x", "aaa", "xxx"},
		{`a{x}\_\<`, "x", "a{x}_<", "x"},
		{`[]a[]+`, "-", "x][a", "x-"},
		{`a++a`, "-", "aaa", "aaa"},
		{"(?x) a  b # (c\n [ ]", "-", "ab c", "-c"},
		{`(?i)É(?-i:x)`, "-", "éx éX", "- éX"},
		{`(?a)\w+`, "-", "café", "-é"},
		{`(a)?(?(1)b|c)`, "-", "ab c b", "- - b"},
		{`(.)=\x41`, `\1\1`, "é\xff=A\xfe", "é\xff\xff\xfe"},
	} {
		got, _, err := mustCompile(t, c[0], 0).Replace(c[2], c[1], 0)
		if err != nil || got != c[3] {
			t.Errorf("%q on %q gave %q, %v; want %q", c[0], c[2], got, err, c[3])
		}
	}
}

func TestAnchoring(t *testing.T) {
	re := mustCompile(t, "a|ab", IgnoreCase)
	if m, _ := re.Match("bA"); m != nil {
		t.Error("Match looked past the start")
	}
	if m, _ := re.Search("bA"); m == nil || m.Group(0) != "A" {
		t.Error("Search missed the second character")
	}
	if m, _ := re.FullMatch("ab"); m == nil || m.Group(0) != "ab" {
		t.Error("FullMatch did not try the longer branch")
	}
}

func TestSplitKeepsGroups(t *testing.T) {
	got, err := mustCompile(t, "(,) *", 0).Split("a, b,c", 1)
	if err != nil || !slices.Equal(got, []string{"a", ",", "b,c"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadPatterns(t *testing.T) {
	for pattern, want := range map[string]string{
		"(a": "missing )", "a)": "unbalanced", "[a": "unterminated", `\p{L}`: `bad escape \p`, `\2`: "invalid group",
		"(?<n>a)": "unknown extension", "*a": "missing argument", strings.Repeat("(", 300): "limit of 200",
	} {
		if _, err := Compile(pattern, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %q", pattern, err, want)
		}
	}
}

func TestRunawayPatternStops(t *testing.T) {
	_, err := mustCompile(t, `^(a|aa|a?a)+\1$`, 0).Search(strings.Repeat("a", 80) + "b")
	if err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func FuzzCompile(f *testing.F) {
	f.Add(`(?P<a>[^\]x]{,2}+)\1|\x41`, "caf\xe9 é.")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if re, err := Compile(pattern, 0); err == nil {
			if got, _, err := re.Replace(text, `\g<0>`, 0); err == nil && got != text {
				t.Errorf("replacing %q by itself changed %q to %q", pattern, text, got)
			}
		}
		if m, _ := mustCompile(t, Escape(text), 0).FullMatch(text); m == nil {
			t.Errorf("%q does not match its escaped self", text)
		}
	})
}
