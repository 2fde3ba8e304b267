package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// submitTwice sends the form of a button once behind the page's back, as a first click or another person would.
func (b *browser) submitTwice(label string, between func()) {
	b.t.Helper()
	b.await("#summary", label)
	b.ask(fmt.Sprintf(`(() => {
		const { form } = [...document.querySelectorAll("button")].find((one) => one.textContent === %q);
		const stale = document.body.appendChild(form.cloneNode(true));
		stale.querySelector("button:last-of-type").textContent = "Once more";
		fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
	})()`, label))
	between()
	b.follow("Once more")
}

func TestPagesSayWhatHappenedToARollout(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c", map[string]string{
		"site.yml":   webPlay + blockedTask + noteTask("new"),
		"undo.yml":   webPlay + noteTask("old"),
		"broken.yml": webPlay + "    - fail: {msg: no such package}\n",
		"many.yml": webPlay + `
    - {name: Write, copy: {content: "{{ item }}\n", dest: "$OUT/item{{ item }}"}, loop: "{{ range(45) | list }}"}
`,
		"hosts": "[web]\nh[01:30] ansible_connection=local\n",
	})
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
templates:
  - {name: site, project: site, playbook: site.yml, policy: {waves: "1,1,100%", approval: anyone, rollback_playbook: undo.yml}}
  - {name: other, project: site, playbook: site.yml, policy: {waves: "1,100%", approval: other}}
  - {name: broken, project: site, playbook: broken.yml}
`)
	f.addUser("ada", "admin")
	b := startBrowser(f)
	b.signIn("ada")

	id := strings.TrimSpace(f.run(0, "muster", "template", "launch", "site"))
	f.awaitOut("a", "began")
	b.open("/rollouts/" + id)
	b.submitTwice("Pause", func() { f.await(id, "paused") })
	wantAll(t, b.text("#state"), "paused")
	f.put("go", "")
	b.await("#waves .legend", "1 paused")
	wantNone(t, b.text("#problem, #waves"), "running", "cannot")
	b.onPhone(nil)
	b.follow("Resume")

	b.submitTwice("Approve wave 2", func() { f.awaitApprovalAt(id, "wave 3 of 3") })
	b.await("#problem", "2 was already approved by ada")
	b.onPhone(nil)
	f.wantHosts(id, "a:succeeded b:succeeded c:pending")
	if path := b.ask("location.pathname"); path != "/rollouts/"+id {
		t.Errorf("a reload would ask for %s", path)
	}

	f.run(0, "muster", "node", "hold", "b", "--reason", "forensics")
	b.press("Cancel…")
	b.follow("Cancel and roll back")
	b.await("#summary", "on the new release: b")
	wantAll(t, b.text("#summary"), "ancelled by user:ada")
	b.await("#waves .legend", "1 not rolled back")
	b.onPhone(nil)
	f.run(0, "muster", "node", "release", "b")

	b.open("/templates/other/launch")
	b.follow("Launch")
	for range 2 {
		b.await("#summary", "Somebody else must approve")
		b.press("Cancel…")
		b.follow("Cancel the rollout")
		b.follow("Retry the rest")
	}
	b.await("#state", "awaiting approval")
	f.wantHosts(b.rolloutID(), "b:pending c:pending")

	b.open("/rollouts/" + f.launched("broken", "--why-run") + "/changes")
	wantAll(t, b.text("#state, #changes"), "failed", "is not known")
	wantNone(t, b.text(".primary"), "Launch")
	b.onPhone(nil)

	many := f.start("many.yml", "-i", "hosts", "--why-run", "--diff")
	f.await(many, "succeeded")
	b.open("/rollouts/" + many + "/changes")
	if whole := strings.Count(b.text(".change .hosts"), "30 hosts"); whole != 45 {
		t.Errorf("%d of 45 changes have all their hosts", whole)
	}
	b.onPhone(nil)
}

func TestPagesNameTheWorstHostOfAFailedGateAndAskBeforeARetry(t *testing.T) {
	t.Parallel()
	g := newGatedFleet(t)
	g.exporter = exportRatios(t, func(host int) float64 {
		switch {
		case g.out("web.1") == "":
			return 0.001
		case host == 25:
			return 0.9
		}
		return 0.02
	})
	g.startPrometheus()
	g.addUser("ada", "admin")
	b := startBrowser(g.rolloutFleet)
	b.signIn("ada")
	g.awaitRatio("0.001")
	start := []string{
		"site.yml", "-e", "ratio=1", "--waves", "1,100%", "--gate", "error_ratio < 0.01", "--soak", "10m",
		"--gate-interval", "200ms", "--gate-failures", "0", "--on-failure",
	}
	id := g.start(append(start, "stop")...)
	if reason := g.await(id, "failed").GetReason(); len(reason) > 400 {
		t.Errorf("the reason has %d characters: %s", len(reason), reason)
	}
	b.open("/rollouts/" + id)
	wantAll(t, b.text("#summary .note"), `node="h25"} 0.9`)
	wantAll(t, b.text("#gates .badge"), "last 0.9")
	wantNone(t, b.text(".primary"), "Retry")
	b.press("Retry the rest…")
	b.await("#retry", "failed its gate")
	b.onPhone(nil)

	id = g.start(append(start, "pause")...)
	g.await(id, "paused")
	b.open("/rollouts/" + id)
	b.press("Cancel…")
	b.follow("Cancel the rollout")
	b.await("#state", "cancelled")
	wantAll(t, b.text("#summary .note"), `node="h25"} 0.9`, "cancelled by")
}

// exportRatios serves the error ratios of 25 hosts, and returns its address.
func exportRatios(t *testing.T, ratio func(host int) float64) string {
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		for host := 1; host <= 25; host++ {
			fmt.Fprintf(w, "error_ratio{node=\"h%02d\"} %g\n", host, ratio(host))
		}
	}))
	t.Cleanup(exporter.Close)
	return exporter.Listener.Addr().String()
}
