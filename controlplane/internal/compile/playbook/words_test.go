package playbook

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func pairsOf(line string) (pairs, rest []string) {
	rest = Pairs(line, func(key, text string) { pairs = append(pairs, key, text) })
	return pairs, rest
}

func TestPairs(t *testing.T) {
	for line, want := range map[string][2][]string{
		`a=1  b="two words" c='x=y'`:               {{"a", "1", "b", "two words", "c", "x=y"}},
		`dest={{ a | default("b c") }}/x mode=644`: {{"dest", `{{ a | default("b c") }}/x`, "mode", "644"}},
		`a={% if x == 1 %}y{% endif %}`:            {{"a", "{% if x == 1 %}y{% endif %}"}},
		`line="a\tb\n" regexp=^\d+\1 q="\""`:       {{"line", "a\tb\n", "regexp", `^\d+\1`, "q", `"`}},
		"a=é\r\nb=":                                {{"a", "é", "b", ""}},
		`{{ a == b }} "c=d" =e f`:                  {nil, {"{{ a == b }}", `"c=d"`, "=e", "f"}},
	} {
		if pairs, rest := pairsOf(line); !reflect.DeepEqual([2][]string{pairs, rest}, want) {
			t.Errorf("%s: got %q and %q", line, pairs, rest)
		}
	}
}

func TestQuotedPairsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("ab1 =\"'\\\t\né€")
	for range 2000 {
		var want, words []string
		for i := range 1 + random.IntN(4) {
			text := make([]rune, random.IntN(8))
			for j := range text {
				text[j] = alphabet[random.IntN(len(alphabet))]
			}
			key := "k" + strconv.Itoa(i)
			want = append(want, key, string(text))
			words = append(words, key+"="+strconv.Quote(string(text)))
		}
		if got, rest := pairsOf(strings.Join(words, " ")); !slices.Equal(got, want) || rest != nil {
			t.Fatalf("%q: got %q and %q", words, got, rest)
		}
	}
}

func FuzzSplitWordsLosesNothing(f *testing.F) {
	f.Add(`a="b c" {{ d e }} 'f\' g`)
	f.Add(`{% x \`)
	f.Fuzz(func(t *testing.T, line string) {
		end := 0
		for _, w := range append(splitWords(line), word{start: len(line), end: len(line)}) {
			if strings.Trim(line[end:w.start], " \t\r\n") != "" || line[w.start:w.end] != w.text {
				t.Fatalf("%q: %+v follows offset %d", line, w, end)
			}
			end = w.end
		}
		pairsOf(line)
	})
}

func TestURLPasswords(t *testing.T) {
	var got []string
	eachURLPassword("see postgres://u:p%40ss@h/db, https://h:8080/a@b, ssh://git@h and 'http://u:a@b@h'",
		func(password string) { got = append(got, password) })
	if want := []string{"p%40ss", "p@ss", "a@b"}; !slices.Equal(slices.Compact(got), want) {
		t.Errorf("got %q", got)
	}
}
