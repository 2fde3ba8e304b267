package e2e

import (
	"strings"
	"testing"
)

// addTeam makes a team, and returns the flag with which its admin runs a command.
func (f *rolloutFleet) addTeam(name, nodes string) string {
	f.t.Helper()
	f.run(0, "muster", "team", "create", name, "--nodes", nodes)
	token := f.run(0, "muster", "token", "create", name+"-admin", "--role", "admin", "--team", name)
	return "--token=" + strings.TrimSpace(token)
}

func TestRolloutOfATeamSeesAndReachesOnlyItsNodes(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "shop1 shop2 bank1", map[string]string{
		"gather.yml": "- hosts: all\n  gather_subset: [min]\n",
		"look.yml": webPlay + `
    - debug: {msg: "{{ hostvars | list | sort | join('+') }} {{ groups.web | length }} {{ groups | to_json }}"}
`,
		"delegate.yml": webPlay + noteTask("delegated") + "      delegate_to: bank1\n",
		"added.yml": `
- hosts: localhost
  gather_facts: false
  tasks:
    - add_host: {name: bank1, groups: added, ansible_connection: enrolled}
- hosts: added
  gather_facts: false
  tasks:
` + noteTask("added"),
		"slow.yml":  webPlay + blockedTask + noteTask("after"),
		"quick.yml": webPlay + noteTask("quick"),
	})
	shop := f.addTeam("shop", "shop*")
	bank := f.addTeam("bank", "bank1")
	f.succeed("gather.yml")

	log := f.rollout(0, "start", "look.yml", "--follow", shop)
	wantAll(t, log, "shop1+shop2 2")
	wantNone(t, log+f.run(0, "muster", "node", "list", shop), "bank")
	wantAll(t, f.rollout(4, "start", "quick.yml", "-l", "bank1", shop), "leaves no host")
	for _, args := range [][]string{{"delegate.yml"}, {"delegate.yml", "--delegates", "bank1"}, {"added.yml"}} {
		output, err := f.command("muster", append([]string{"rollout", "start", "--follow", shop}, args...)...).CombinedOutput()
		if err == nil {
			t.Errorf("%v succeeded:\n%s", args, output)
		}
	}
	f.wantOut("bank1", "")
	f.wantOut("shop1", "")

	// A team that loses a node in the middle of a rollout sends it no further task.
	id := f.start("slow.yml", "--waves", "100%", "--max-failures", "1", shop)
	f.awaitOut("shop1", "began")
	f.awaitOut("shop2", "began")
	wantAll(t, f.rollout(1, "cancel", id, bank), "no such rollout")
	wantNone(t, f.rollout(0, "list", bank)+f.run(0, "muster", "audit", bank), id, "shop")
	f.run(0, "muster", "team", "update", "shop", "--nodes", "shop1")
	f.run(0, "muster", "team", "update", "bank", "--nodes", "bank1,shop2")
	// The node's new team waits its turn there, and is not told for whom.
	waiting := f.start("quick.yml", bank)
	eventually(t, "the new owner waits", func() bool { return strings.Contains(f.get(waiting).GetReason(), "outside") })
	wantNone(t, f.rollout(0, "show", waiting, bank), id)
	f.put("go", "")
	f.await(id, "succeeded")
	f.await(waiting, "succeeded")
	f.wantHosts(id, "shop1:succeeded shop2:unreachable")
	f.wantOut("shop1", "began ended after")
	f.wantOut("shop2", "began ended quick")
}

func TestTeamsKeepTemplatesOfOneNameApart(t *testing.T) {
	t.Parallel()
	needRoot(t)
	f := newRolloutFleet(t, "shop1 bank1", map[string]string{
		"site.yml":   webPlay + "    - copy: {content: '{{ word }}', dest: '$OUT/{{ inventory_hostname }}'}\n",
		"gather.yml": "- hosts: all\n  gather_subset: [min]\n",
		"facts.yml": webPlay + `
    - copy: {content: "{{ ansible_env.KEY | default('none') }} {{ ansible_system }}", dest: '$OUT/seen'}
`,
	})
	tokens := map[string]string{"shop": f.addTeam("shop", "shop1"), "bank": f.addTeam("bank", "bank1")}
	for team, token := range tokens {
		f.state.write("word", "the-secret-of-"+team)
		f.state.write("muster.yml", `
projects: [{name: site, upload: `+f.dir+`}]
groups: [{name: prod, secrets: {word: {file: word}}, secret_environment: {KEY: {file: word}}}]
templates:
  - {name: site, project: site, playbook: site.yml, groups: [prod]}
  - {name: gather, project: site, playbook: gather.yml, groups: [prod]}
`)
		f.run(0, "muster", "server", "apply", "-f", f.state.path("muster.yml"), token)
	}
	f.run(0, "muster", "server", "rotate-key")
	f.run(0, "muster", "template", "launch", "site", "--follow", tokens["shop"])
	f.wantOut("shop1", "the-secret-of-shop")
	f.wantOut("bank1", "")
	f.run(0, "muster", "template", "launch", "site", "--follow", "--team", "bank")
	f.wantOut("bank1", "the-secret-of-bank")
	f.run(1, "muster", "server", "rotate-key", tokens["shop"])

	// The stored facts hold a team's secret environment, which does not go with the node to its next team.
	f.run(0, "muster", "template", "launch", "gather", "--follow", tokens["bank"])
	f.succeed("facts.yml", tokens["bank"])
	f.wantOut("seen", "the-secret-of-bank Linux")
	f.run(0, "muster", "team", "update", "shop", "--nodes", "bank1")
	f.succeed("facts.yml", tokens["shop"])
	f.wantOut("seen", "none Linux")
	f.succeed("facts.yml", "--why-run", tokens["shop"])
	wantAll(t, f.rollout(0, "last", "bank1", tokens["shop"]), "why-run")
	wantNone(t, f.rollout(0, "last", "bank1", tokens["bank"]), "why-run")
	f.succeed("gather.yml", "--why-run", tokens["bank"])
	for _, viewer := range []string{tokens["shop"], tokens["bank"], "--output=text"} {
		if shown := f.rollout(0, "last", "bank1", viewer); strings.Count(shown, "why-run") != 1 {
			t.Errorf("want one why-run of the shared node, got %s", shown)
		}
	}
	f.run(0, "muster", "team", "update", "shop", "--nodes", "shop1")

	// A forgotten --role must not make a viewer of an admin.
	wantAll(t, f.run(2, "muster", "team", "grant", "shop", "group:ops"), "--role must be")

	// A schedule runs in the team that made it.
	f.rollout(0, "schedule", "add", "@every 1s", "site.yml", "-e", "word=other", tokens["shop"])
	f.awaitMetric("muster_nodes_drifted 1")
	wantAll(t, f.rollout(0, "drift", tokens["shop"]), "shop1")
	wantNone(t, f.rollout(0, "drift", tokens["bank"])+f.rollout(0, "schedule", "list", tokens["bank"]), "shop", "@every")
	wantAll(t, f.run(1, "muster", "team", "delete", "shop"), "template site", "schedule")
}

func TestRolloutGatesOfATeamReadNoSeriesOfOtherNodes(t *testing.T) {
	t.Parallel()
	needRoot(t)
	g := newGatedFleet(t)
	g.startPrometheus()
	g.put("web.2", "0.77")
	g.awaitRatio("0.77")
	team := g.addTeam("shop", "web.1")
	id := g.start("site.yml", "-e", "ratio=0.25", "--gate", "sum(error_ratio) < 0.1", "--gate-interval", "200ms",
		"--soak", "10m", "--on-failure", "stop", team)
	wantAll(t, g.await(id, "failed").GetReason(), "0.25")
	wantNone(t, g.rollout(0, "show", id, team)+g.rollout(0, "logs", id, team), "0.77", "1.02", "web.2")
}

func TestConsoleSavesAFormInTheTeamThatItWasDrawnFor(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "shop1 bank1", nil)
	f.addUser("ada", "admin")
	f.addTeam("bank", "bank1")
	b := startBrowser(f)
	b.signIn("ada")
	b.follow("Teams")
	b.fill("Name", "shop", "Nodes", "shop*")
	b.follow("Add team")
	b.fill("Name", "ada")
	b.follow("Give role")
	b.await("table", "user:ada")
	b.follow("1 node")
	b.await("table", "shop1")
	wantNone(t, b.text("main"), "bank1")

	b.open("/new/group")
	b.fill("Name", "staging")
	// Another tab moves to another team, and with it the cookie that both share.
	b.ask(`fetch('/fleet?team=bank').then(() => { window.moved = true })`)
	eventually(t, "the other tab has moved", func() bool { return b.ask("window.moved") == "true" })
	b.follow("Save")
	wantAll(t, f.run(0, "muster", "group", "list", "--team", "shop"), "staging")
	wantNone(t, f.run(0, "muster", "group", "list", "--team", "bank"), "staging")
}

func TestARolloutHoldsNoNodeThatItsTeamHasLost(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a1 a2 moved", map[string]string{"site.yml": webPlay + noteTask("{{ who }}")})
	red := f.inTeam("red", "a1,a2,moved")
	blue := f.inTeam("blue", "moved")
	waiting := f.start("site.yml", "-e", "who=red", "--waves", "1", "--approve", red)
	f.await(waiting, "awaiting_approval")
	queued := f.start("site.yml", "-e", "who=blue", blue)
	eventually(t, "blue waits for red", func() bool { return strings.Contains(f.get(queued).GetReason(), "outside the team") })

	f.run(0, "muster", "team", "update", "red", "--nodes", "a1,a2")
	f.await(queued, "succeeded")
	f.succeed("site.yml", "-e", "who=server", "-l", "moved", "--supersede")
	f.wantOut("moved", "blue server")
	f.await(waiting, "awaiting_approval")

	hotfix := f.succeed("site.yml", "-e", "who=server", "-l", "a2", "--supersede")
	f.await(waiting, "cancelled")
	told := f.rollout(0, "show", waiting, "--output", "json", red) + f.rollout(0, "logs", waiting, red) +
		f.rollout(1, "retry", waiting, red)
	wantAll(t, told, "superseded by a rollout from outside the team", "would put the older release back")
	wantNone(t, told, hotfix)
}
