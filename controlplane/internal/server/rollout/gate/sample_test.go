package gate

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
)

// standIn answers as a Prometheus does that scrapes every ten seconds, and whose clock is an hour ahead.
type standIn struct {
	// before, ages and values are by host.
	before, ages, values map[string]float64
	// up holds the targets, and nans the hosts that have only NaN under an aggregate.
	up, nans map[string]float64
	warnings []string
	// asked is the last query for values.
	asked string
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	now := model.Now().Add(time.Hour)
	byHost := func(values map[string]float64) model.Value {
		vector := model.Vector{}
		for host, v := range values {
			labels := model.Metric{"n": model.LabelValue(host)}
			vector = append(vector, &model.Sample{Metric: labels, Value: model.SampleValue(v), Timestamp: now})
		}
		return vector
	}
	var answer model.Value
	switch query := r.FormValue("query"); {
	case query == "time()":
		answer = &model.Scalar{Timestamp: now}
	case strings.HasPrefix(query, "count by (job"):
		answer = byHost(s.before)
	case strings.HasPrefix(query, "min by (job"):
		answer = byHost(s.ages)
	case strings.HasPrefix(query, `{__name__="up",n=~`):
		answer = byHost(s.up)
	case strings.HasPrefix(query, "max by (n) ("):
		answer = byHost(s.nans)
	case strings.HasSuffix(query, "[5m]"):
		scrapes := []model.SamplePair{{Timestamp: now.Add(-10 * time.Second)}, {Timestamp: now}}
		answer = model.Matrix{{Metric: model.Metric{}, Values: scrapes}}
	default:
		s.asked = query
		answer = byHost(s.values)
	}
	data := map[string]any{"resultType": answer.Type(), "result": answer}
	_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": data, "warnings": s.warnings})
}

func samplerOf(t *testing.T, handler http.Handler) *Sampler {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	sampler, err := NewSampler(server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	return sampler
}

// look says what a gate makes of a wave of the hosts a and b, so many seconds after it.
func (s *standIn) look(t *testing.T, text string, seconds int, delay time.Duration) string {
	t.Helper()
	gate, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	ended := time.Now().Add(-time.Duration(seconds) * time.Second)
	change := Change{Hosts: promql.Only([]string{"a", "b"}), First: ended, Began: ended, Ended: ended, Delay: delay}
	look := samplerOf(t, s).Read(t.Context(), gate, change)
	if look.Sample == nil {
		return "waiting for " + look.Waiting
	}
	return fmt.Sprintf("%s: %s", ResultOf(look.Sample), DescribeSample(look.Sample))
}

type hosts = map[string]float64

func TestOnlyFreshDataOfEveryHostPass(t *testing.T) {
	const plain = `max(x{n=~"{{ hosts }}"}) < 1`
	const ranged = `max(rate(x{n=~"{{ hosts }}"}[2m])) < 1`
	both := hosts{"a": 1, "b": 1}
	for name, c := range map[string]struct {
		gate         string
		seconds      int
		before, ages hosts
		want         string
	}{
		"fresh":                    {plain, 3, both, both, "passed"},
		"scraped before":           {plain, 3, both, hosts{"a": 1, "b": 4}, "waiting for a scrape of b"},
		"restarting":               {plain, 20, both, hosts{"a": 1}, "waiting for a scrape of b"},
		"dead":                     {plain, 26, both, hosts{"a": 1}, "failed: no fresh series of b;"},
		"never scraped again":      {plain, 26, both, hosts{"a": 1, "b": 27}, "failed: no fresh series of b;"},
		"no longer pushed":         {plain, 100, both, hosts{"a": 1, "b": 60}, "failed: no fresh series of b;"},
		"new, and not yet scraped": {plain, 3, nil, hosts{"a": 1}, "waiting for a scrape of b"},
		"without the metric":       {plain, 26, hosts{"a": 1}, hosts{"a": 1}, "passed"},
		"within the range":         {ranged, 119, both, both, "waiting for the query's range of 2m0s"},
		"past the range":           {ranged, 121, both, both, "passed"},
		"dead within the range":    {ranged, 40, both, hosts{"a": 1}, "failed: no fresh series of b"},
		"of no host, and old":      {`x < 1`, 3, both, hosts{"a": 1, "b": 4}, "waiting for a scrape of x"},
		"of no host, and gone":     {`x < 1`, 26, both, nil, "failed: no fresh series of x"},
	} {
		prometheus := &standIn{before: c.before, ages: c.ages, values: hosts{"a": 0}}
		if got := prometheus.look(t, c.gate, c.seconds, 0); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: want %s, got %s", name, c.want, got)
		}
	}
}

func TestADelayCutsRangesWhereThatIsFair(t *testing.T) {
	both := hosts{"a": 1, "b": 1}
	prometheus := &standIn{before: both, ages: both, values: hosts{"a": 0}}
	got := prometheus.look(t, `rate(x{n=~"{{ hosts }}"}[1h]) < 1`, 60, time.Minute)
	if !strings.HasPrefix(got, "passed") || !strings.Contains(prometheus.asked, "[1m") {
		t.Errorf("%s, by %s", got, prometheus.asked)
	}
	got = prometheus.look(t, `increase(x{n=~"{{ hosts }}"}[1h]) > 100`, 60, time.Minute)
	if !strings.HasPrefix(got, "waiting") {
		t.Errorf("a count over a minute was taken for one over an hour: %s", got)
	}
}

func TestTheWorstValuesAreKept(t *testing.T) {
	prometheus := &standIn{values: hosts{}}
	for i := range 100 {
		prometheus.values[fmt.Sprint("h", i)] = float64(i)
	}
	for gate, want := range map[string]string{
		"x < 100": `passed: {n="h99"} 99, {n="h98"} 98,`,
		"x < 50":  `failed: {n="h99"} 99,`,
		"x >= 0":  `passed: {n="h0"} 0, {n="h1"} 1,`,
		"x == 90": `failed: {n="h0"} 0,`,
		"x != 42": `failed: {n="h42"} 42,`,
	} {
		got := prometheus.look(t, gate, 60, 0)
		if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, " and 80 more") {
			t.Errorf("%s: want %s, got %s", gate, want, got)
		}
	}
}

func TestNeitherNaNNorNothingNorAPartialAnswerPasses(t *testing.T) {
	for want, prometheus := range map[string]*standIn{
		`failed: {n="b"} NaN, {n="a"} 0`:         {values: hosts{"a": 0, "b": math.NaN()}},
		"failed: no data":                        {},
		"error: the answer may be partial: down": {values: hosts{"a": 0}, warnings: []string{"down"}},
		`passed: {n="a"} 0`:                      {values: hosts{"a": 0}, warnings: []string{"PromQL info: a hint"}},
	} {
		if got := prometheus.look(t, "x != 1", 60, 0); got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
}

func TestAWaveWithoutSeriesPassesOnlyIfItsTargetsAreUp(t *testing.T) {
	for want, up := range map[string]hosts{
		"passed":                           {"a": 1, "b": 1},
		"failed: no fresh series of b;":    {"a": 1, "b": 0},
		"failed: no fresh series of a, b;": nil,
	} {
		for _, scope := range []string{"hosts", "all_hosts"} {
			prometheus := &standIn{up: up, values: hosts{"": 0}}
			got := prometheus.look(t, `(sum(x{n=~"{{ `+scope+` }}"}) or vector(0)) < 1`, 60, 0)
			if !strings.HasPrefix(got, want) {
				t.Errorf("%s: want %s, got %s", scope, want, got)
			}
		}
	}
}

func TestAnAggregateHidesNoHostsNaN(t *testing.T) {
	const own = `x{n=~"{{ hosts }}"}`
	both := hosts{"a": 1, "b": 1}
	for query, want := range map[string]string{
		"max(" + own + ")":                         `failed: {n="b"} NaN`,
		"2 * min(" + own + ")":                     `failed: {n="b"} NaN`,
		"quantile(0.9, " + own + ")":               `failed: {n="b"} NaN`,
		"(count(" + own + " > 1) or vector(0))":    `failed: {n="b"} NaN`,
		"count(" + own + ")":                       "passed",
		own + " - on() max(" + own + " offset 1d)": "passed",
	} {
		prometheus := &standIn{before: both, ages: both, values: hosts{"": 0}, nans: hosts{"b": math.NaN()}}
		if got := prometheus.look(t, query+" < 1", 60, 0); !strings.HasPrefix(got, want) {
			t.Errorf("%s: want %s, got %s", query, want, got)
		}
	}
}

func TestTryingNamesUnseenHostsAndReturnsARefusal(t *testing.T) {
	gate, err := Parse(`max(x{n=~"{{ hosts }}"}) < 1`)
	if err != nil {
		t.Fatal(err)
	}
	warning, err := samplerOf(t, &standIn{before: hosts{"a": 1}}).Try(t.Context(), gate, []string{"a", "b"})
	if err != nil || !strings.Contains(warning, "cannot see 1 of 2 hosts, which have no series: b;") {
		t.Errorf("got %q, %v", warning, err)
	}
	refuse := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"status":"error","errorType":"bad_data","error":"unknown function"}`, http.StatusBadRequest)
	})
	_, err = samplerOf(t, refuse).Try(t.Context(), gate, nil)
	if !strings.Contains(fmt.Sprint(err), "unknown function") {
		t.Errorf("got %v", err)
	}
}
