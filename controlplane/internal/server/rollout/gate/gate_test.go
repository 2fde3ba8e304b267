package gate

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		`up==1`:                              `up == 1`,
		` max(x{a!="b>1"}) <= 5e-2 `:         `max(x{a!="b>1"}) <= 0.05`,
		`(a > 1 or vector(0)) < 3`:           `(a > 1 or vector(0)) < 3`,
		`rate(x{n=~"{{hosts}}"}[5m]) > -1.5`: `rate(x{n=~"{{hosts}}"}[5m]) > -1.5`,
		`up`:                                 "must end in a comparison",
		`a < b`:                              "must end in a comparison",
		`a < NaN`:                            "and a number",
		`a > 1 and b < 2`:                    "several conditions",
		`0 < a < 2`:                          "several conditions",
		`up{n="{{ host }}"} == 1`:            "but not {{ host }}",
		`rate(up) < 1`:                       "expected type range vector",
		`a  must not fall by 0.5`:            "a must not fall by 0.5",
		`a must not change`:                  "a must not change by 25%",
		`a must not grow`:                    "must end in 'must not rise'",
		`a must not rise by -1%`:             "a least effect above 0",
		`a < 1 must not rise`:                "takes no threshold",
		`sum(a) must not rise`:               "cannot tell the wave from the other hosts",
	} {
		gate, err := Parse(text)
		if err == nil && Describe(gate) != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %s, got %v, %v", text, want, gate, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`max(errors{node=~"{{ hosts }}"}) < 0.01`)
	f.Add(`a>=-Inf`)
	f.Add(`a must not rise by 10%`)
	f.Fuzz(func(t *testing.T, text string) {
		if gate, err := Parse(text); err == nil {
			if again, err := Parse(Describe(gate)); err != nil || !proto.Equal(gate, again) {
				t.Errorf("%v reads back as %v, %v", gate, again, err)
			}
		}
	})
}
