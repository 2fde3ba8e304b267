package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// scrapedFleet has a real Prometheus, for which each node is a target of its own. It is down while its file is empty.
type scrapedFleet struct {
	*rolloutFleet
	prometheusAddress string
}

// newScrapedFleet returns once the nodes w1 to w3 have been scraped. The node db has no metrics.
func newScrapedFleet(t *testing.T, interval string) *scrapedFleet {
	t.Helper()
	prometheus := needProgram(t, "prometheus")
	s := &scrapedFleet{prometheusAddress: heldAddress(t)}
	const release = `    - copy:
        content: "{{ 0 if inventory_hostname == spared | default('') else ratio }}"
        dest: $OUT/{{ inventory_hostname }}
`
	s.rolloutFleet = newRolloutFleet(t, "db w1 w2 w3", map[string]string{"site.yml": webPlay + release},
		"--prometheus", "http://"+s.prometheusAddress)
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ratio := s.out(path.Base(r.URL.Path))
		if ratio == "" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintf(w, "error_ratio %s\nrequests_total %d\n", ratio, time.Now().UnixMilli())
	}))
	t.Cleanup(exporter.Close)
	var targets []string
	for _, node := range []string{"w1", "w2", "w3"} {
		s.put(node, "0")
		const target = "{targets: [%q], labels: {node: %s, __metrics_path__: /%[2]s}}"
		targets = append(targets, fmt.Sprintf(target, exporter.Listener.Addr(), node))
	}
	s.state.write("rules.yml",
		"groups: [{name: app, interval: 500ms, rules: [{record: worst, expr: max(error_ratio)}]}]")
	const settings = "rule_files: [rules.yml]\nscrape_configs: [{job_name: app, scrape_interval: %s, static_configs: [%s]}]"
	s.state.write("prometheus.yml", fmt.Sprintf(settings, interval, strings.Join(targets, ", ")))
	flags := []string{
		"--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address=" + s.prometheusAddress,
	}
	cmd := s.background(s.state.command(prometheus, flags...), "prometheus.log")
	t.Cleanup(func() { killAndWait(cmd) })
	s.awaitSeries("count(error_ratio) == 3")
	return s
}

func (s *scrapedFleet) awaitSeries(query string) {
	s.t.Helper()
	eventually(s.t, "Prometheus has "+query, func() bool {
		response, err := http.PostForm("http://"+s.prometheusAddress+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), `"value"`)
	})
}

func TestRolloutGatesNameTheHostsThatAReleaseHasKilled(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "500ms")
	gates := []string{
		errorGate,
		`max(max_over_time(error_ratio{node=~"{{ hosts }}"}[1m])) < 0.05`,
		`sum(rate(requests_total{node=~"{{ all_hosts }}"}[2s])) > 0`,
		`(max({__name__=~"error_ratio|requests_total"}) or vector(0)) >= 0`,
		`worst < 0.05`,
	}
	args := []string{"site.yml", "-l", "w1,w2,w3", "-e", "ratio= spared=w1",
		"--soak", "3s", "--gate-delay", "1s", "--gate-interval", "1s", "--gate-failures", "2"}
	for _, gate := range gates {
		args = append(args, "--gate", gate)
	}
	id := s.start(args...)
	r := s.await(id, "paused")
	wantAll(t, r.GetReason(), "no fresh series of w2, w3")
	for i, status := range r.GetWaves()[0].GetGates() {
		missing := strings.Join(status.GetLast().GetMissingHosts(), " ")
		if status.GetPassed() > 0 || missing != "w2 w3" {
			t.Errorf("%s: %v", gates[i], status)
		}
	}
	wantNone(t, s.scrape(), "muster_gate_missing_hosts_total 0")
}

func TestRolloutGatesWaitForDataFromAfterTheChange(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "2s")
	id := s.start("site.yml", "-l", "w1,w2,w3", "-e", "ratio=1", "--waves", "1,100%", "--gate", errorGate)
	wantAll(t, s.await(id, "paused").GetReason(), "failed in wave 1", `node="w1"} 1`)
	s.wantOut("w2", "0")
	s.rollout(0, "cancel", id)
	s.await(id, "cancelled")

	// The range still holds the bad release's samples when the good one ends.
	const ranged = `max_over_time(error_ratio{node=~"{{ hosts }}"}[3s]) < 0.05`
	log := s.rollout(0, "start", "site.yml", "-l", "w1,w2,w3", "-e", "ratio=0", "--gate", ranged, "--follow")
	wantAll(t, log, "gate waiting", "gate passed")
}

func TestRolloutGatesSeeThroughAggregatesAndDefaults(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "500ms")
	const nothing = `(sum(errors_total{node=~"{{ hosts }}"}) or vector(0)) < 1`
	blind := s.start("site.yml", "-l", "db", "-e", "ratio=0", "--gate", nothing)
	flawless := s.start("site.yml", "-l", "w3", "-e", "ratio=0", "--gate", nothing)
	hidden := s.start("site.yml", "-l", "w1,w2", "-e", "ratio=NaN spared=w1",
		"--gate", `max(error_ratio{node=~"{{ hosts }}"}) < 0.05`)
	wantAll(t, s.await(hidden, "paused").GetReason(), `{node="w2"} NaN`)
	wantAll(t, s.await(blind, "paused").GetReason(), "no fresh series of db")
	s.await(flawless, "succeeded")
}

func TestRolloutGatesAreTriedAtTheStartAndMayBeConfined(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "500ms")
	release := []string{"start", "site.yml", "-e", "ratio=0"}
	start := func(code int, flags ...string) string { return s.rollout(code, append(release, flags...)...) }
	wantAll(t, start(2, "--gate", "rate(error_ratio) < 1"), "expected type range vector")
	wantAll(t, start(4, "--gate", errorGate, "--gate-hosts", "nobody"), "--gate-hosts nobody matches no host")

	// The host that no gate judges comes last, in a wave of its own.
	log := start(0, "--gate", errorGate, "--gate-hosts", "web:!db", "--follow", "--waves", "1,2")
	wantAll(t, log, "gate skipped", "no host of the wave matches --gate-hosts", "gate passed")
	wantNone(t, log, "cannot see")
	wantAll(t, start(0, "--gate", errorGate), "cannot see 1 of 4 hosts, which have no series: db")
}

func TestRolloutGatesMayBeConfinedToAGroupThatAPlayMakes(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "500ms")
	s.write("grouped.yml", webPlay+"    - group_by: {key: 'is_{{ inventory_hostname[0] }}'}\n- import_playbook: site.yml\n")
	args := []string{"grouped.yml", "-e", "ratio=1", "--waves", "1", "--gate", errorGate, "--gate-hosts"}
	wantAll(t, s.await(s.start(append(args, "is_x")...), "failed").GetReason(), "--gate-hosts is_x matches no host")
	wantAll(t, s.await(s.start(append(args, "is_w")...), "paused").GetReason(), "failed in wave 1", `node="w1"} 1`)
}

func TestRolloutPausesOnAComparisonWithTooLittleData(t *testing.T) {
	t.Parallel()
	s := newScrapedFleet(t, "500ms")
	id := s.start("site.yml", "-l", "w1,w2,w3", "-e", "ratio=0", "--waves", "1,100%", "--compare", "error_ratio")
	wantAll(t, s.await(id, "paused").GetReason(), "is inconclusive in wave 1: too little data")
	wantAll(t, s.rollout(0, "samples", id), "inconclusive")
	s.wantHosts(id, "w1:succeeded w2:pending w3:pending")
	s.awaitMetric(`muster_gate_samples_total{result="inconclusive"} 1`)
}

func TestRolloutGatesTakeAPartialAnswerForAnError(t *testing.T) {
	t.Parallel()
	thanos := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		const answer = `{"status": "success", "warnings": ["partial response: store eu-2 is unavailable"],
			"data": {"resultType": "vector", "result": [{"metric": {}, "value": [%d, "0"]}]}}`
		fmt.Fprintf(w, answer, time.Now().Unix())
	}))
	t.Cleanup(thanos.Close)
	files := map[string]string{"site.yml": webPlay + "    - command: 'true'\n"}
	f := newRolloutFleet(t, "w1", files, "--prometheus", thanos.URL)
	started := f.rollout(0, "start", "site.yml", "--gate", errorGate, "--gate-interval", "100ms")
	wantAll(t, started, "could not be tried", "store eu-2")
	all, err := f.api.ListRollouts(t.Context(), &apiv1.ListRolloutsRequest{})
	if err != nil {
		t.Fatal(err)
	}
	wantAll(t, f.await(all.GetRollouts()[0].GetId(), "paused").GetReason(), "could not be queried", "store eu-2")
}
