package promql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

func mustParse(t *testing.T, text string) *Query {
	t.Helper()
	query, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return query
}

func TestWhatAQueryRestsOn(t *testing.T) {
	for text, want := range map[string]string{
		`max(a)`:                                  "0s a",
		`sum(rate(a[1m])) / sum(rate(b[5m]))`:     "5m0s a b",
		`rate(a{code="500"}[1m]) / rate(a[1m])`:   "1m0s a",
		`max_over_time(rate(a[1m])[10m:])`:        "11m0s a",
		`rate(a[1m] offset 30s)`:                  "1m30s a",
		`rate(a[1m]) / rate(b[1h] offset 1d)`:     "1m0s a",
		`a / b @ 100`:                             "0s a",
		`a{n=~"{{ hosts }}"} offset 1m / b`:       "1m0s a b",
		`(a unless b) or absent(c) or vector(0)`:  "0s a",
		`count(ALERTS{alertstate="firing"}) or b`: "0s b",
		`vector(1)`: "0s",
	} {
		query := mustParse(t, text)
		got := query.Lookback.String()
		for _, selector := range query.Selectors {
			got += " " + selector.Metric()
		}
		if got != want {
			t.Errorf("%s: want %s, got %s", text, want, got)
		}
	}
}

func TestRecordingRulesAreFollowed(t *testing.T) {
	query := mustParse(t, `avg_over_time(ratio[10m])`)
	query.Follow(map[string][]Rule{
		"ratio":  {{Query: `errors / rate(requests_total[1m]) or ratio`, Interval: 30 * time.Second}},
		"errors": {{Query: `rate(errors_total[5m])`, Interval: time.Minute}},
	})
	got := fmt.Sprint(query.Indirect, " ", query.Lookback)
	for _, selector := range query.Selectors {
		got += " " + selector.Metric()
	}
	if want := "true 17m30s ratio errors requests_total errors_total"; got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}

func TestFaults(t *testing.T) {
	for text, want := range map[string]string{
		`rate(a)`:            "expected type range vector",
		`max(a`:              "1:6",
		`a[1m]`:              "instant vector or a scalar",
		`a @ 100`:            "only a fixed time",
		`a{n="{{ hosts }}"}`: `write n=~"{{ hosts }}"`,
		`a{n=~"{{ host }}"}`: "but not {{ host }}",
	} {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: want %s, got %v", text, want, err)
		}
	}
}

func TestRenderFillsInHostsAndCutsRanges(t *testing.T) {
	query := mustParse(t, "rate(a{n=~`{{hosts}}`}[5m]) / rate(a{n=~'{{ all_hosts }}'}[5m] offset 1d)")
	got := query.Render(Hosts{Wave: []string{"w.1"}, All: []string{"a", "w.1"}}, 90*time.Second)
	want := `rate(a{n=~"(w\\.1)"}[1m30s]) / rate(a{n=~"(w\\.1|a)"}[5m] offset 1d)`
	if got != want {
		t.Errorf("want %s, got %s", want, got)
	}
}

func TestOwner(t *testing.T) {
	for _, c := range []struct{ query, label, value, want string }{
		{`a{n=~"{{ hosts }}"}`, "n", "web1", "web1"},
		{`a{n=~"{{ hosts }}:9100"}`, "n", "web10:9100", "web10"},
		{`a{n=~"(eu|us)-{{ hosts }}.*"}`, "n", "eu-web10.example.com", "web10"},
		{`a`, "instance", "web1:80", "web1"},
		{`a`, "node", "web2", ""},
	} {
		owner := mustParse(t, c.query).Selectors[0].Owner([]string{"web1", "web10"})
		if got := owner(model.Metric{model.LabelName(c.label): model.LabelValue(c.value)}); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestHostsMatchThemselvesAndNoOther(t *testing.T) {
	name := rapid.StringMatching(`[a.|"\\*é]{0,3}`)
	query := mustParse(t, `a{n=~"{{ hosts }}"}`)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(name, 0, 3).Draw(t, "names")
		other := name.Draw(t, "other")
		sent, err := Parse(query.Render(Only(names), 0))
		if err != nil {
			t.Fatal(err)
		}
		pattern := sent.Selectors[0].matchers[0].Value
		if regexp.MustCompile("^(?:"+pattern+")$").MatchString(other) != slices.Contains(names, other) {
			t.Fatalf("%s against %q", pattern, other)
		}
	})
}
