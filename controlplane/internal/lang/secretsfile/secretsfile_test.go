package secretsfile

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

func TestEntriesAreTakenAsWritten(t *testing.T) {
	got, err := Parse("f", []byte(
		"\ufeffversion: 1\r\n\r\nsecrets:\r\n  - 0123\r\n  - 1e3\r\n  - yes\r\n  - null\r\n  - 1:30\r\n  - '{{ café }}'\r\n"))
	if want := []string{"0123", "1e3", "yes", "null", "1:30", "{{ café }}"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJSONReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	alphabet := []rune("a0 \"'\\/\n\t#:{}é😀\u2028\x01")
	for range 500 {
		want := make([]string, random.IntN(4))
		for i := range want {
			for range random.IntN(10) {
				want[i] += string(alphabet[random.IntN(len(alphabet))])
			}
		}
		list, _ := json.Marshal(want)
		got, err := Parse("f", []byte(`{"version": 1, "secrets": `+string(list)+"}"))
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s: got %q, %v", list, got, err)
		}
	}
}

func FuzzErrorsQuoteNothing(f *testing.F) {
	for _, seed := range []string{"@", "version: @", "version: 1\nsecrets: @", "version: 1\nsecrets: [*@]", "version: 1\nsecrets: [!@ x]", "version: 1\nsecrets: []\n@: 1", "version: 1\nsecrets: [[@]]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "hunter2hunter2"
		_, err := Parse("f", []byte(strings.ReplaceAll(text, "@", secret)))
		if shown := source.Explain(err, func(line string) string { return line }); strings.Contains(shown, secret) {
			t.Errorf("%q gave %s", text, shown)
		}
	})
}
