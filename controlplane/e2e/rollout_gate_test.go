package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const errorGate = `error_ratio{node=~"{{ hosts }}"} < 0.05`

// gatedFleet has a real Prometheus, which scrapes the error ratio that each node's release has written.
type gatedFleet struct {
	*rolloutFleet
	prometheusAddress, exporter string
}

func newGatedFleet(t *testing.T) *gatedFleet {
	t.Helper()
	needProgram(t, "prometheus")
	g := &gatedFleet{prometheusAddress: heldAddress(t)}
	release := func(ratio string) string {
		return webPlay + "    - copy: {content: '" + ratio + "', dest: '$OUT/{{ inventory_hostname }}'}\n"
	}
	g.rolloutFleet = newRolloutFleet(t, "web.1 web.2 webx1",
		map[string]string{"site.yml": release("{{ ratio }}"), "undo.yml": release("0.001")}, "--prometheus",
		"http://"+g.prometheusAddress)
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for _, node := range []string{"web.1", "web.2", "webx1"} {
			if ratio := g.out(node); ratio != "" {
				fmt.Fprintf(w, "error_ratio{node=%q} %s\n", node, ratio)
			}
		}
	}))
	t.Cleanup(exporter.Close)
	g.exporter = exporter.Listener.Addr().String()
	return g
}

func (g *gatedFleet) startPrometheus() {
	g.state.write("prometheus.yml", fmt.Sprintf(
		"scrape_configs: [{job_name: app, scrape_interval: 200ms, static_configs: [{targets: [%q]}]}]", g.exporter))
	cmd := g.background(
		g.state.command(needProgram(g.t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
			"--web.listen-address="+g.prometheusAddress),
		"prometheus.log",
	)
	g.t.Cleanup(func() { killAndWait(cmd) })
}

// awaitRatio waits until Prometheus has scraped a value.
func (g *gatedFleet) awaitRatio(ratio string) {
	g.t.Helper()
	eventually(g.t, "Prometheus has seen "+ratio, func() bool {
		response, err := http.Get("http://" + g.prometheusAddress + "/api/v1/query?query=error_ratio")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), `"`+ratio+`"`)
	})
}

func TestRolloutOfABadReleaseStopsAtTheCanaryAndRollsBack(t *testing.T) {
	t.Parallel()
	g := newGatedFleet(t)
	g.startPrometheus()
	for _, node := range []string{"web.1", "web.2", "webx1"} {
		g.put(node, "0.002")
	}
	g.awaitRatio("0.002")
	id := g.start("site.yml", "-e", "ratio=0.4", "--waves", "1,100%", "--rollback", "undo.yml",
		"--gate", errorGate, "--soak", "10m", "--gate-interval", "200ms", "--gate-failures", "1")
	r := g.await(id, "rolled_back")
	wantAll(t, r.GetReason(), `node="web.1"} 0.4`)
	wantNone(t, r.GetReason(), "webx1")
	if failed := r.GetWaves()[0].GetGates()[0].GetFailed(); failed != 2 {
		t.Errorf("the gate failed after %d bad samples, not 2", failed)
	}
	g.wantHosts(id, "web.1:rolled_back web.2:missed webx1:missed")
	g.wantOut("web.1", "0.001")
	g.wantOut("web.2", "0.002")
	g.awaitMetric(`muster_rollouts_finished_total{state="rolled_back"} 1`)
	samples, err := g.api.ListGateSamples(t.Context(), &apiv1.ListGateSamplesRequest{Id: id})
	if all := samples.GetSamples(); err != nil || len(all) < 2 || all[len(all)-1].GetValues()[0].GetValue() != 0.4 {
		t.Errorf("the samples are %v, %v", all, err)
	}

	g.awaitRatio("0.001")
	g.rollout(0, "start", "site.yml", "-e", "ratio=0.01", "--waves", "1,100%", "--gate", errorGate, "--soak", "400ms",
		"--gate-interval", "200ms", "--follow")
	g.wantOut("webx1", "0.01")
}

func TestRolloutGatesPassOnNeitherSilenceNorNoDataNorNaN(t *testing.T) {
	t.Parallel()
	g := newGatedFleet(t)
	id := g.start("site.yml", "-e", "ratio=NaN", "--waves", "1,100%", "--rollback", "undo.yml", "--gate", errorGate,
		"--gate-interval", "100ms", "--gate-errors", "2")
	wantAll(t, g.await(id, "paused").GetReason(), "could not be queried")
	g.wantHosts(id, "web.1:succeeded web.2:pending webx1:pending")
	g.awaitMetric(`muster_gate_samples_total{result="error"} 3`)

	g.startPrometheus()
	g.awaitRatio("NaN")
	g.rollout(0, "resume", id)
	wantAll(t, g.await(id, "rolled_back").GetReason(), "} NaN")

	id = g.start("site.yml", "-e", "ratio=0", "-l", "web.2", "--gate", `error_ratio{node="webx1"} != 1`)
	wantAll(t, g.await(id, "paused").GetReason(), "it saw no data")
	g.put("webx1", "0.03")
	g.awaitRatio("0.03")
	g.rollout(0, "resume", id)
	g.await(id, "succeeded")
}

func TestRolloutExampleStopsItsBadRelease(t *testing.T) {
	t.Parallel()
	needProgram(t, "prometheus")
	script, err := filepath.Abs(repository + "/examples/fleet/demo.sh")
	if err != nil {
		t.Fatal(err)
	}
	w := newWorkspace(t, nil)
	w.env = append(os.Environ(), "TMPDIR="+sharedDirectory(t), "SHOP_ADDRESS="+heldAddress(t), "MUSTER_BIN="+binDir,
		"SERVER_ADDRESS="+heldAddress(t), "PROMETHEUS_ADDRESS="+heldAddress(t))
	wantAll(t, w.run(0, script), "ROLLOUT succeeded", "ROLLOUT rolled back", "web1 runs release 2",
		"web5 runs release 2", "must not rise by 25% failed in wave 1: it saw a change of +", "< 0.05 failed in wave 1")
}
