package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

const (
	rejection = "Deployment rejected: service=payments environment=staging token=$REDACTED$ reason=token expired"
	// deployScript waits for the file go, so that its words can only reach a page that is already open.
	deployScript = `until [ -e $OUT/go ]; do sleep 0.05; done; rm $OUT/go
printf %s "$TOKEN" > $OUT/received
echo "Deployment rejected: service=payments environment=staging token=$TOKEN reason=token expired" >&2
exit 1
`
	deployPlay = webPlay + `
    - copy: {src: deploy.sh, dest: $OUT/deploy.sh}
    - name: Deploy
      command: sh $OUT/deploy.sh
      environment: {TOKEN: "{{ api_token }}"}
`
)

// commit makes the workspace a repository, and returns its new commit.
func (f *rolloutFleet) commit() string {
	f.t.Helper()
	needProgram(f.t, "git")
	f.run(0, "git", "init", "-q", "-b", "main")
	f.run(0, "git", "add", ".")
	f.run(0, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "A change")
	return strings.TrimSpace(f.run(0, "git", "rev-parse", "HEAD"))
}

func (f *rolloutFleet) apply(yaml string) string {
	f.t.Helper()
	f.state.write("muster.yml", strings.ReplaceAll(yaml, "$PROJECT", f.dir))
	return f.run(0, "muster", "server", "apply", "-f", f.state.path("muster.yml"))
}

func TestConsoleMasksStoredAndAnsweredSecrets(t *testing.T) {
	t.Parallel()
	const stored, answered, again = "stored-{{ 7*7 }}-90b2e7", "answered-{{ 6*7 }}-5c1d44", "again-31f8aa"
	f := newRolloutFleet(t, "web1", map[string]string{"site.yml": deployPlay, "deploy.sh": deployScript})
	commit := f.commit()
	f.addUser("ada", "admin")
	b := startBrowser(f)
	b.signIn("ada")
	b.follow("Add a project")
	b.fill("Name", "payments", "Repository", f.dir)
	b.follow("Save")

	b.follow("Variables")
	b.follow("Add a group")
	b.fill("Name", "staging")
	b.press("Add a secret")
	b.fill("Name", "api token", "Value", stored)
	b.press("Save")
	b.await("#problem", "cannot name a variable")
	b.do("mending the name", chromedp.SetValue(fieldPath("Name"), "api_token"))
	b.follow("Save")
	b.follow("staging")
	b.follow("Save") // The secret stays, though the form no longer has it.

	b.follow("Templates")
	b.follow("New template")
	b.fill("Name", "deploy", "Playbook", "site.yml")
	b.tick("staging")
	b.follow("Save")
	b.follow("Launch")
	watch := func(button, secret string) {
		t.Helper()
		b.follow(button)
		b.await("#log", "TASK [Deploy]")
		f.put("go", "")
		b.await("#log", rejection)
		b.await("#state", "failed")
		b.await("#failures", rejection)
		b.await("#summary", "commit "+commit[:10])
		f.wantOut("received", secret)
	}
	watch("Launch", stored)

	b.open("/templates/deploy/edit")
	b.tick("staging")
	b.press("Survey")
	b.press("Add a question")
	b.fill("Variable", "api_token", "Question", "API token", "Kind", "secret", "Least value or length", "8")
	b.follow("Save")
	b.follow("Launch")
	b.fill("API token", answered[:7])
	b.press("Launch")
	b.await(".fault", "must have at least 8 characters")
	b.fill("API token", answered[7:])
	watch("Launch", answered)
	b.follow("Retry the rest")
	b.fill("API token", again)
	watch("Retry", again)

	run := "/rollouts/" + b.rolloutID()
	for _, path := range []string{run + "/log", run + "/changes", run + "/hosts", "/", "/rollouts", "/templates/deploy", "/templates/deploy/edit", "/groups", "/groups/staging/edit", "/fleet", "/fleet/web1", "/audit"} {
		b.open(path)
	}
	wantAll(t, b.text("main"), "user:ada", "template.launch", "group.create", "set api_token")
	wantAll(t, b.received(), rejection)
	parts := []string{"90b2e7", "5c1d44", "31f8aa", consolePassword}
	wantNowhere(t, "an HTTP response", b.received(), parts...)
	wantNowhere(t, "the database or the server's log", f.stored(), parts...)
}

const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`

func TestConsoleShowsMarkupAsTextAndOffersAViewerNothing(t *testing.T) {
	t.Parallel()
	host := `<img/src=x>"'<b>h`
	f := newRolloutFleet(t, "", map[string]string{
		"hosts.yml": fmt.Sprintf("web: {hosts: {%q: {ansible_connection: local}}}", host),
		"site.yml": webPlay + fmt.Sprintf(`
    - {name: "task %[1]s", copy: {content: "diff %[1]s", dest: $OUT/page}}
    - {shell: "echo 'output %[1]s' >&2; exit 1"}
`, markup),
	})
	f.apply(fmt.Sprintf(`
projects: [{name: site, upload: $PROJECT}]
templates:
  - {name: site, description: "about %[1]s", project: site, playbook: site.yml, inventory: hosts.yml, diff: true, stream: true, survey: [{variable: note, kind: text}]}
`, markup))
	id := strings.TrimSpace(f.run(0, "muster", "template", "launch", "site", "-a", "note="+markup))
	f.addUser("vera", "viewer")
	b := startBrowser(f)
	f.await(id, "failed")
	b.signIn("vera")
	run := "/rollouts/" + id
	for path, words := range map[string][]string{
		"/": {"about " + markup}, "/templates/site": {"about " + markup}, "/rollouts": {"note=" + markup}, "/projects": {"site"},
		run: {host, "task " + markup, "output " + markup, "note=" + markup}, run + "/hosts": {host, "output " + markup},
		run + "/changes": {host, "task " + markup, "+diff " + markup}, run + "/log?q=%3Cscript%3E": {host + " ! output " + markup},
	} {
		b.open(path)
		wantAll(t, b.text("main"), words...)
		made := b.ask(
			`document.querySelectorAll("main :is(img, b, script:not([src]), form[method=post], a[href*=launch], a[href*=edit], a[href*=new])").length`)
		if made != "0" {
			t.Errorf("%s has %s elements that came from text, or that would change something", path, made)
		}
	}
	b.open(run)
	b.do("choosing the host", chromedp.Click(".map a"))
	b.await(".filters", "Clear")
	wantAll(t, b.text("#log"), "changed: ["+host+"]")
	b.open("/templates/site/launch")
	b.await("#problem", "needs the role operator")
}

func TestConsoleSteersARolloutAndFollowsItsLogAcrossADrop(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": webPlay + `
    - {name: Configure, copy: {content: "release {{ release }}\n", dest: "$OUT/{{ inventory_hostname }}.conf"}}
    - {name: Count, debug: {msg: "line {{ item }}"}, loop: "{{ range(450) | list }}", when: not ansible_check_mode and inventory_hostname == 'b'}
` + blockedTask + noteTask("last")})
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
templates:
  - {name: site, project: site, playbook: site.yml, launchers: [user:olga], policy: {waves: 1, approval: anyone}, survey: [{variable: release, kind: integer, label: Release, required: true}]}
`)
	f.addUser("olga", "operator")
	b := startBrowser(f)
	b.signIn("olga")
	b.follow("Launch")
	b.fill("Release", "42")
	b.follow("Why-run first")
	b.await("#state", "succeeded")
	whyRun := b.rolloutID()
	b.open("/fleet?show=drifted")
	b.await("tbody", "drifted")
	b.open("/rollouts/" + whyRun + "/changes")
	wantAll(t, b.text("#changes"), "Configure", "+release 42")
	f.wantOut("a.conf", "")

	b.follow("Launch for real")
	b.follow("Launch")
	id := b.rolloutID()
	f.awaitOut("a", "began")
	b.await("main", "Stop after this wave") // Its coming moves the other buttons.
	b.follow("Pause")
	b.await("#state", "paused")
	b.follow("Resume")
	b.follow("Log")
	b.down.Store(true)
	b.await("#connection", "connection is lost")
	f.put("go", "")
	f.await(id, "awaiting_approval")
	f.rollout(0, "approve", id)
	f.await(id, "succeeded")
	b.down.Store(false)
	b.await("#log", "ROLLOUT succeeded")
	b.await("#state", "succeeded")
	whole := func() bool { // Each entry once, and in order.
		b.ask(`document.getElementById("log").scrollTop = 0`)
		return b.ask(`document.getElementById("earlier").hidden`) == "true"
	}
	wantWhole := func() {
		t.Helper()
		eventually(t, "the start of the log is shown", whole)
		shown := strings.Fields(b.text("#log pre"))
		logged := strings.Fields(strings.ReplaceAll(f.rollout(0, "logs", id), "*", ""))
		if strings.Join(shown, " ") != strings.Join(logged, " ") {
			t.Errorf("the page lost or repeated entries: it has %d words, and the log %d", len(shown), len(logged))
		}
	}
	wantWhole()
	b.open("/rollouts/" + id + "/log")
	wantWhole()

	b.fill("Search the log", "LINE 44", "Host", "b", "Task", "Count")
	b.follow("Search")
	if found := b.ask(`document.querySelectorAll("#log mark").length`); found != "11" {
		t.Errorf("want line 44 and lines 440 to 449, got %s:\n%s", found, b.text("#log"))
	}

	b.open("/rollouts/" + id)
	b.follow("Run again")
	b.follow("Launch")
	b.follow("Approve wave 2")
	b.await("#waves", "approved by olga")
	b.await("#state", "succeeded")
	b.follow("Run again")
	b.follow("Launch")
	b.await("#state", "awaiting approval")
	b.press("Cancel…")
	b.follow("Cancel the rollout")
	b.await("#state", "cancelled")
	b.follow("Retry the rest")
	b.follow("Approve wave 1") // Nobody had approved b.
	b.await("#state", "succeeded")
	f.wantHosts(b.rolloutID(), "b:succeeded")
}
