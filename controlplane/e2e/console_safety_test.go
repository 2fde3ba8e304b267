package e2e

import "testing"

func TestConsoleFreezesShowsAWaitAndStopsBetweenWaves(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b",
		map[string]string{"site.yml": webPlay + "    - {name: Wait for go, shell: '" + untilGo + "'}\n"})
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
templates: [{name: site, project: site, playbook: site.yml, policy: {waves: 1}}]
`)
	f.addUser("ada", "admin")
	b := startBrowser(f)
	b.signIn("ada")
	b.follow("History")
	b.press("Freeze…")
	b.set("Reason", " ")
	b.refused("Freeze", "needs a reason")
	b.wantTyped("Reason", " ")
	b.fill("Reason", "the <b>winter</b> sale")
	b.follow("Freeze")
	b.await("main", "the <b>winter</b> sale")

	b.follow("Templates")
	b.follow("Launch")
	b.follow("Launch")
	id := b.rolloutID()
	b.await("#summary", "a freeze by user:ada")
	b.follow("History")
	b.follow("Lift the freeze")

	b.open("/rollouts/" + id)
	b.await("#summary", `Waiting for "Wait for go" on a, for`)
	b.follow("Stop after this wave")
	b.await("#summary", "It pauses after this wave")
	f.put("go", "")
	b.await("#state", "paused")
	f.wantHosts(id, "a:succeeded b:pending")
}
