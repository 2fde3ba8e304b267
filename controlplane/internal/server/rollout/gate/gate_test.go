package gate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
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
	f.Fuzz(func(t *testing.T, text string) {
		if gate, err := Parse(text); err == nil {
			if again, err := Parse(Describe(gate)); err != nil || !proto.Equal(gate, again) {
				t.Errorf("%v reads back as %v, %v", gate, again, err)
			}
		}
	})
}

func TestHostsMatchThemselvesAndNoOther(t *testing.T) {
	name := rapid.StringMatching(`[a.|"\\*é]{0,3}`)
	rapid.Check(t, func(t *rapid.T) {
		names, other := rapid.SliceOfN(name, 0, 3).Draw(t, "names"), name.Draw(t, "other")
		pattern, err := strconv.Unquote(`"` + alternatives(names) + `"`)
		if err != nil {
			t.Fatal(err)
		}
		if regexp.MustCompile("^(?:"+pattern+")$").MatchString(other) != slices.Contains(names, other) {
			t.Fatalf("%s against %q", pattern, other)
		}
	})
}

func TestEverySeriesMustHold(t *testing.T) {
	series := func(node, v string) string { return fmt.Sprintf(`{"metric":{"n":%q},"value":[0,%q]}`, node, v) }
	for data, want := range map[string]string{
		`"vector","result":[` + series("a", "0") + `]`:                            `true {n="a"} 0`,
		`"vector","result":[` + series("a", "0") + "," + series("b", "1") + `]`:   `false {n="b"} 1, {n="a"} 0`,
		`"vector","result":[` + series("a", "0") + "," + series("b", "NaN") + `]`: `false {n="b"} NaN, {n="a"} 0`,
		`"vector","result":[]`:      "false no data",
		`"scalar","result":[0,"2"]`: "true 2",
		`"matrix","result":[]`:      "false the query must give an instant vector or a scalar",
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"status":"success","data":{"resultType":%s}}`, data)
		}))
		sampler, samplerErr := NewSampler(server.URL)
		gate, err := Parse("x != 1")
		if err != nil || samplerErr != nil {
			t.Fatal(err, samplerErr)
		}
		sample := sampler.Sample(t.Context(), gate, nil, nil)
		if got := fmt.Sprint(sample.GetPassed(), " ", Seen(sample)); got != want {
			t.Errorf("%s: want %s, got %s", data, want, got)
		}
		server.Close()
	}
}
