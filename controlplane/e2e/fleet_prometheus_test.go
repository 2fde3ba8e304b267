package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func prometheusExample(t *testing.T) *workspace {
	t.Helper()
	w := newWorkspace(t, nil)
	if err := os.CopyFS(w.dir, os.DirFS(filepath.Join(repository, "examples/prometheus"))); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestFleetAlertsAndDashboardPassPromtool(t *testing.T) {
	t.Parallel()
	w := prometheusExample(t)
	w.run(0, needProgram(t, "promtool"), "test", "rules", "alerts_test.yml", "dashboard_test.yml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(w.read("alerts.yml"), -1) {
		wantAll(t, w.read("alerts_test.yml"), "- alertname: "+alert[1]+"\n")
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(w.read("dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			wantAll(t, w.read("dashboard_test.yml"),
				"expr: "+strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")+"\n")
		}
	}
}

func TestFleetMetricsAreTheDocumentedOnes(t *testing.T) {
	t.Parallel()
	s := startFleetServer(t)
	example := prometheusExample(t)
	s.join("muster-executor", "web1")
	page := fetchPage("http://" + s.metrics + "/metrics")
	wantNone(t, page, "web1")
	check := s.command(needProgram(t, "promtool"), "check", "metrics")
	check.Stdin = strings.NewReader(page)
	if said, err := check.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, said)
	}

	docs, err := os.ReadFile(filepath.Join(repository, "docs/metrics.md"))
	if err != nil {
		t.Fatal(err)
	}
	names := func(pattern, text string) map[string]bool {
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[strings.TrimSuffix(match[1], "_bucket")] = true
		}
		return found
	}
	const metric = `((?:muster|grpc_server)_\w+)`
	documented := names("(?m)^\\| `"+metric, string(docs))
	served := names("# TYPE "+metric, page)
	for _, used := range []map[string]bool{served, names(`\b`+metric, example.read("alerts.yml")+example.read("dashboard.json"))} {
		for name := range used {
			if !documented[name] {
				t.Errorf("%s is not in docs/metrics.md", name)
			}
		}
	}
	// A series that is labelled by what a task used appears with the first such task.
	byUse := names("(?m)^\\| `"+metric+"` \\| \\w+ \\| `(?:module|action|plugin|guard)`", string(docs))
	for name := range documented {
		if !served[name] && !byUse[name] {
			t.Errorf("%s is documented, but not served", name)
		}
	}
}

func TestFleetIsDiscoveredByARealPrometheus(t *testing.T) {
	t.Parallel()
	prometheus := needProgram(t, "prometheus")
	s := startFleetServer(t)
	w := prometheusExample(t)
	s.join("muster-executor", "web1", "--label", "rack=r1")
	w.write("muster.token", s.run(0, "muster", "token", "create", "prometheus"))
	w.write("authority.crt", s.read("data/keys/authority.crt"))
	// The server's own metrics stand in for the node's exporter.
	_, exporter, _ := strings.Cut(s.metrics, ":")
	w.write(
		"prometheus.yml",
		strings.NewReplacer("127.0.0.1:7420", s.address, "127.0.0.1:7421", s.metrics, "9100", exporter, "15s", "2s").
			Replace(w.read("prometheus.yml")),
	)
	address := fmt.Sprintf("127.0.0.1:%d", freePort(t))
	startLogged(w, "log", w.command(prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
		"--web.listen-address="+address))
	for _, query := range []string{`muster_nodes_connected{job="muster"} == 1`, `up{job="nodes", node="web1", muster_rack="r1"} == 1`} {
		eventually(t, "Prometheus answers "+query, func() bool {
			return strings.Contains(fetchPage("http://"+address+"/api/v1/query?query="+url.QueryEscape(query)),
				`"metric"`)
		})
	}
}
