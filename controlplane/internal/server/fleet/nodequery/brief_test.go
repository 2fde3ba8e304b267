package nodequery

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestABriefSettlesOnlyWhatItHolds(t *testing.T) {
	facts := encode(`{"ansible_kernel": "6.1", "disks": ["sda", "` + strings.Repeat("x", briefSize) + `"]}`)
	for text, want := range map[string]Verdict{
		"kernel=6.1": Holds, "kernel=5": Fails, "6.1": Holds, "sda": NeedsFacts, "disks=sda": NeedsFacts,
		"disks=sda kernel=5": Fails, "sdb": Fails, "!sdb": Holds, "disks=sdb": Fails, "disks=sd*": NeedsFacts,
		"services.sshd=run*": Fails,
	} {
		query, err := Parse(text)
		if got := query.Screen(Node{}, facts.Brief()); err != nil || got != want {
			t.Errorf("%s: got %v and %v, want %v", text, got, err, want)
		}
	}
}

func TestABriefNeverContradictsTheFacts(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "A", "ansible_a", "a.b", "b", "ansible_b.a", "c"})
	padding := strings.Repeat("x", briefSize/2)
	values := rapid.SampledFrom([]string{`"p"`, `"q"`, `{"b": "p"}`, `["p", "` + padding + `"]`,
		`{"a": "q", "b": "` + padding + `"}`})
	rapid.Check(t, func(t *rapid.T) {
		var entries []string
		for _, name := range rapid.SliceOfDistinct(names, rapid.ID).Draw(t, "names") {
			entries = append(entries, fmt.Sprintf("%q: %s", name, values.Draw(t, "value")))
		}
		facts := encode("{" + strings.Join(entries, ",") + "}")
		query, err := Parse(rapid.StringMatching(`(!?((ansible_)?[abc](\.[ab])?=)?[pq] ){1,2}`).Draw(t, "query"))
		verdict := query.Screen(Node{}, facts.Brief())
		if err != nil || verdict != NeedsFacts && (verdict == Holds) != query.Matches(Node{}, facts) {
			t.Fatalf("got %v and %v", verdict, err)
		}
	})
}

func TestASieveLetsThroughEveryWordThatNamesAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []rune(rapid.StringMatching(`x{0,70}[aK1٣éÉſςΣ\x{212a}.:-]{1,12}`).Draw(t, "value"))
		word := string(text[:rapid.IntRange(1, len(text)).Draw(t, "length")])
		facts := encode(`{"large": ["` + string(text) + `", "` + strings.Repeat("y", briefSize) + `"]}`)
		query, err := Parse(`"` + strings.ToUpper(word) + `"`)
		if err != nil || query.Matches(Node{}, facts) && query.Screen(Node{}, facts.Brief()) == Fails {
			t.Fatalf("%q does not get through: %v", word, err)
		}
	})
}
