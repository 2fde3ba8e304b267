package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// onPhone looks at the open page at the width of a phone, where nothing may stick out of the page or of a card.
func (b *browser) onPhone(look func()) {
	b.t.Helper()
	b.do("narrowing the window", chromedp.EmulateViewport(390, 844))
	const tooWide = `[document.documentElement, ...document.querySelectorAll(".card")]
		.filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.innerText).join()`
	if text := b.ask(tooWide); text != "" {
		b.t.Errorf("on a phone, %s scrolls sideways:\n%s", b.ask("location.pathname"), text)
	}
	if look != nil {
		look()
	}
	b.do("widening the window", chromedp.EmulateViewport(1280, 900))
}

// launched runs a template to its end, whatever that is.
func (f *rolloutFleet) launched(args ...string) string {
	f.t.Helper()
	id := strings.TrimSpace(f.run(0, "muster", append([]string{"template", "launch"}, args...)...))
	eventually(f.t, "rollout "+id+" has ended", func() bool { return f.get(id).GetFinished() != nil })
	return id
}

// wantDrift takes a list such as "a:site:drifted b:site:repaired".
func (f *rolloutFleet) wantDrift(want string) {
	f.t.Helper()
	var got []string
	for line := range strings.Lines(f.rollout(0, "drift")) {
		cells := strings.Fields(line)
		got = append(got, cells[0]+":"+strings.Join(cells[6:], " ")+":"+cells[1])
	}
	if strings.Join(got[1:], " ") != want {
		f.t.Errorf("want the drift %s, got %s", want, got[1:])
	}
}

const driftingPlay = webPlay + `
    - {fail: {msg: no space left}, when: "lookup('file', '$OUT/broken') == inventory_hostname"}
    - {copy: {content: right, dest: "$OUT/{{ inventory_hostname }}"}, tags: [content]}
`

func TestTemplateDriftClearsOnlyWhenWhatFoundItRepairsIt(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": driftingPlay, "other.yml": webPlay + "    - ping:\n"})
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
templates:
  - {name: site, project: site, playbook: site.yml, policy: {max_failures: 1}}
  - {name: other, project: site, playbook: other.yml}
`)
	f.put("broken", "none")
	f.launched("site", "--why-run")
	f.launched("other", "--why-run")
	f.launched("other")
	f.wantDrift("a:other:converged a:site:drifted b:other:converged b:site:drifted")
	f.awaitMetric("muster_nodes_drifted 2")

	f.put("broken", "b")
	f.launched("site", "--why-run")
	f.launched("site")
	f.launched("site")
	f.run(0, "muster", "template", "delete", "other")
	f.wantDrift("a:site:repaired b:site:drifted")
	f.awaitMetric("muster_nodes_drifted 1")

	f.put("broken", "none")
	f.rollout(0, "start", "site.yml", "-l", "b", "--why-run", "--follow")
	f.rollout(0, "start", "site.yml", "--skip-tags", "content", "--follow")
	f.wantDrift("a:site:repaired b:site.yml:drifted b:site:drifted")
	f.rollout(0, "start", "site.yml", "--follow")
	f.launched("site", "--why-run")
	f.wantDrift("a:site:converged b:site.yml:repaired b:site:converged")

	// A team learns how its node fared, and nothing of the rollout.
	f.run(0, "muster", "team", "create", "blue", "--nodes", "b")
	member := "--token=" + strings.TrimSpace(f.run(0, "muster", "token", "create", "m", "--role", "viewer", "--team", "blue"))
	wantNone(t, f.rollout(0, "drift", member)+f.rollout(0, "last", "--output", "json", member)+
		f.rollout(0, "list", "--host", "b", member), "site")
}

func TestTemplateDriftOutlastsARunOfOtherTasksAndNotItsTemplate(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": driftingPlay, "other.yml": webPlay + "    - ping:\n"})
	define := func(settings string) {
		f.apply("projects: [{name: site, upload: $PROJECT}]\ntemplates: [{name: site, project: site, " + settings + "}]")
	}
	f.put("broken", "none")
	define("playbook: site.yml")
	f.launched("site", "--why-run")
	for _, settings := range []string{"playbook: site.yml, skip_tags: [content]", "playbook: other.yml"} {
		define(settings)
		f.launched("site")
		f.wantDrift("a:site:drifted")
	}
	f.launched("site", "--why-run")
	f.wantDrift("a:site:converged")

	define("playbook: site.yml, tags: [content]")
	f.launched("site", "--why-run")
	f.wantDrift("a:site:drifted")
	f.launched("site")
	f.wantDrift("a:site:repaired")

	f.run(0, "muster", "template", "delete", "site")
	define("playbook: site.yml")
	wantNone(t, f.rollout(0, "drift"), "site")
}

func TestDriftIsRepairedOnlyByAChangeAndGoesWithItsTeamsNodes(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b c d", map[string]string{"site.yml": driftingPlay})
	f.put("broken", "none")
	f.run(0, "muster", "node", "update", "b", "--label", "team=shop")
	f.run(0, "muster", "team", "create", "shop", "--nodes", "a,team=shop,c,d")
	f.rollout(0, "start", "site.yml", "--why-run", "--follow", "--team", "shop")
	f.put("d", "right")
	f.rollout(0, "start", "site.yml", "-l", "c,d", "--follow", "--team", "shop")
	states := func() (found []string) {
		for line := range strings.Lines(f.rollout(0, "drift", "--team", "shop")) {
			found = append(found, strings.Join(strings.Fields(line)[:2], ":"))
		}
		return found[1:]
	}
	wantStates := func(want ...string) {
		t.Helper()
		if got := states(); !slices.Equal(got, want) {
			t.Errorf("want the drift %s, got %s", want, got)
		}
	}
	wantStates("a:drifted", "b:drifted", "c:repaired", "d:converged")

	f.run(0, "muster", "node", "update", "b", "--label", "team=blog")
	f.run(0, "muster", "team", "update", "shop", "--nodes", "a,d")
	wantStates("a:drifted", "d:converged")
	f.run(0, "muster", "team", "delete", "shop")
	wantNone(t, f.rollout(0, "drift"), "site.yml")
}

func TestPagesFindNodesRolloutsAndLines(t *testing.T) {
	t.Parallel()
	const longTask = "Write the configuration of the payment service for the Échec case"
	f := newRolloutFleet(t, "", map[string]string{
		"site.yml": "- hosts: web\n  roles: [app]\n",
		"roles/app/tasks/main.yml": `
- {name: ` + longTask + `, copy: {content: right, dest: "$OUT/{{ inventory_hostname }}"}}
- {name: Count, debug: {msg: "{{ item }}"}, loop: "{{ range(120 if inventory_hostname == 'web1' else 0) | list }}"}
- {name: Check, fail: {msg: Échec total}, when: not ansible_check_mode and inventory_hostname == 'web17'}
`,
	})
	f.addUser("ada", "admin")
	b := startBrowser(f)
	b.signIn("ada")
	b.open("/fleet")
	b.onPhone(nil)
	command, _, _ := strings.Cut(b.text(".empty pre"), ">")
	token := strings.TrimSpace(f.run(0, "muster", strings.Fields(command)[1:]...))
	for _, name := range []string{"web1", "web17"} {
		f.state.run(0, "muster-executor", "join", "--enrol-only", "--server", f.address, "--data", name, "--name", name,
			"--token", token)
		f.startExecutor(name)
		f.run(0, "muster", "node", "update", name, "--label", "rack=r"+name[3:])
	}
	f.awaitMetric("muster_nodes_connected 2")
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
templates: [{name: site, project: site, playbook: site.yml, policy: {max_failures: 1}}]
`)
	f.launched("site", "--why-run")
	id := f.launched("site")

	b.open("/fleet")
	b.onPhone(nil)
	b.fill("Name, group, label or fact", "rack=r1 LINUX")
	b.follow("Find")
	wantAll(t, b.text("tbody"), "web1", "repaired")
	wantNone(t, b.text("main table"), "web17")
	listed := f.run(0, "muster", "node", "list", "system=linux", "!rack=r1")
	wantAll(t, listed, "web17")
	wantNone(t, listed, "web1 ")
	b.open("/fleet?q=rack%3D")
	b.await("#problem", "a value is missing")
	b.onPhone(nil)
	b.open("/fleet/web17")
	wantAll(t, b.text("#drift"), "site", "drifted", "1 resource")
	b.onPhone(nil)

	b.follow("Its history")
	wantAll(t, b.text("#rollouts"), "web17: failed", "web17: would change")
	b.onPhone(nil)
	b.open("/rollouts?state=failed")
	b.onPhone(func() { wantAll(t, b.text("#rollouts"), "succeeded", "1 host failed", "web17") })
	wantNone(t, b.text("#rollouts"), "why-run")
	wantAll(t, f.rollout(0, "list", "--outcome", "failed", "--since", "1h"), id, "web17")
	wantNone(t, f.rollout(0, "list", "--until", "1h")+f.rollout(0, "list", "--outcome", "failed", "--host", "Web1"), id)
	const lateTwoDaysAgo = `(() => {
		const evening = new Date();
		evening.setDate(evening.getDate() - 2);
		evening.setHours(23, 59, 0, 0);
		document.querySelector("time").dateTime = evening.toISOString();
		import(document.querySelector("script[src$='page.js']").src.replace("page.js", "time.js"))
			.then(({ showTimes }) => { showTimes(document); window.age = document.querySelector("time").textContent; });
	})()`
	b.ask(lateTwoDaysAgo)
	eventually(t, "the age is in days of the calendar", func() bool { return b.ask("window.age") == "2 days ago" })

	b.open("/rollouts/" + id + "/log")
	b.fill("Search the log", "échec ", "Host", "Web17 ")
	eventually(t, "the first task is suggested", func() bool {
		return strings.Contains(b.ask(`document.getElementById("tasks").innerHTML`), longTask)
	})
	b.fill("Task", "check")
	b.follow("Search")
	wantAll(t, b.text("#log mark"), "Échec")
	wantAll(t, f.rollout(0, "logs", id, "--host", "WEB17", "--task", "CHECK", "--search", "échec"), "Échec total")
	b.open("/rollouts/" + id + "/log?host=web17")
	b.onPhone(func() {
		wantAll(t, b.text("#log .task"), longTask)
		const whole = `[...document.querySelectorAll("#log :is(time, .task)")]
			.every((one) => one.checkVisibility() && one.scrollWidth <= one.offsetWidth)`
		if b.ask(whole) != "true" {
			t.Error("a time or a task's name is hidden or cut")
		}
	})

	b.open("/audit")
	b.fill("Rollout id", id, "Action", "Template")
	b.follow("Filter")
	if actions := b.text("tbody code"); actions != "template.launch" {
		t.Errorf("the trail of one launch is %q", actions)
	}
	wantAll(t, f.run(0, "muster", "audit", "--rollout", id, "--since", "yesterday"), "template.launch")
	f.addUser(strings.Repeat("long", 15), "viewer")
	for _, page := range []string{"/audit", "/people"} {
		b.open(page)
		b.onPhone(nil)
	}

	f.run(0, "muster", "team", "create", "blue", "--nodes", "web17")
	b.open("/fleet?team=blue")
	b.await("tbody", "from outside the team")
	if links := b.ask(`document.querySelectorAll("main a[href^='/rollouts/']").length`); links != "0" {
		t.Errorf("a team's page has %s links to rollouts that it cannot see", links)
	}
	b.onPhone(nil)
	own := f.start("site.yml", "--why-run", "--team", "blue")
	wantAll(t, f.rollout(0, "list"), "TEAM", "blue")
	wantAll(t, strings.Join(strings.Fields(f.rollout(0, "show", own)), " "), "team blue")
	eventually(t, "the team's rollout has ended", func() bool { return f.get(own).GetFinished() != nil })
	b.open("/rollouts?team=-")
	b.await("#rollouts", "team blue")
}
