package e2e

import (
	"os"
	"strings"
	"testing"
)

// refusedForReal returns why a launch after a why-run was refused, and the flag that accepts those changes.
func (f *rolloutFleet) refusedForReal(whyRun string, flags ...string) (refusal, accept string) {
	f.t.Helper()
	refusal = f.run(1, "muster", append([]string{"template", "launch", "site", "--based-on", whyRun}, flags...)...)
	words := strings.Fields(refusal)
	return refusal, "--accept-changes=" + words[len(words)-1]
}

func TestALaunchForRealSaysWhatItsWhyRunHasNotTried(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + `
    - {shell: 'until test -e $OUT/go; do sleep 0.1; done', check_mode: false, changed_when: false}
    - {fail: , when: fails}
    - copy: {content: ran, dest: '$OUT/{{ inventory_hostname }}'}
`})
	const definitions = `
projects: [{name: site, upload: $PROJECT}]
templates:
  - name: site
    project: site
    playbook: site.yml
    survey: [{variable: fails, kind: boolean, default: "false"}]
`
	f.apply(definitions)
	wantRefused := func(whyRun, want string, flags ...string) (accept string) {
		t.Helper()
		refusal, accept := f.refusedForReal(whyRun, flags...)
		wantAll(t, refusal, want)
		return accept
	}
	unfinished := f.launch("site", "--why-run")
	wantRefused(unfinished, "the why-run has not ended")
	f.rollout(0, "cancel", unfinished)
	f.await(unfinished, "cancelled")
	wantRefused(unfinished, "the why-run was cancelled")
	f.put("go", "")
	wantRefused(f.launched("site", "--why-run", "-a", "fails=true"), "host a: a task failed on it")

	whole := f.launched("site", "--why-run")
	f.run(0, "muster", "node", "update", "a", "--label", "env=staging")
	accept := wantRefused(whole, "none → env=staging")
	f.run(0, "muster", "node", "update", "a", "--label", "env=live")
	wantRefused(whole, "none → env=live", accept)

	f.wantDrift("a:site:drifted")
	f.run(0, "muster", "node", "revoke", "a")
	killAndWait(f.executors["a"])
	if err := os.RemoveAll(f.state.path("a")); err != nil {
		t.Fatal(err)
	}
	f.enrol("web", "a")
	wantNone(t, f.rollout(0, "drift"), "drifted")
	accept = wantRefused(whole, "node a: it has enrolled anew")
	f.wantOut("a", "")
	f.launched("site", "--based-on", whole, accept)
	f.wantOut("a", "ran")

	wantAll(t, f.rollout(0, "list", "--limit", "2"), "there are older ones; see them with --before "+whole)
	wantNone(t, f.rollout(0, "list", "--limit", "4")+f.run(0, "muster", "audit"), "there are older")
	wantAll(t, f.run(0, "muster", "audit", "--last", "1"), "there are older entries")

	// A why-run that is still going does not keep a schedule from its real launch.
	if err := os.Remove(f.shared + "/out/go"); err != nil {
		t.Fatal(err)
	}
	f.launch("site", "--why-run")
	f.apply(definitions + `    schedules: [{cron: "@every 1s"}]`)
	eventually(t, "the schedule has launched", func() bool { return strings.Contains(f.rollout(0, "list"), "schedule:site") })
	f.put("go", "")
}
