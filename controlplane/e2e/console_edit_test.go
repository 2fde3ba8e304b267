package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// set replaces what the last field with a label holds.
func (b *browser) set(label, text string) {
	b.t.Helper()
	b.ask(fmt.Sprintf("document.evaluate(%q, document).iterateNext().value = %q", fieldPath(label), text))
}

func (b *browser) wantTyped(label, want string) {
	b.t.Helper()
	if got := b.ask(fmt.Sprintf("document.evaluate(%q, document).iterateNext().value", fieldPath(label))); got != want {
		b.t.Errorf("%s holds %q, want %q", label, got, want)
	}
}

// refused presses a button, and waits for the words that refuse its form.
func (b *browser) refused(button, words string) {
	b.t.Helper()
	b.press(button)
	b.await("[role=alert]", words)
}

func TestConsoleLosesNoEditAndMakesNoOther(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + noteTask("ran")})
	template := `
templates:
  - {name: other, project: site, playbook: site.yml, groups: shop}
  - name: site
    project: site
    playbook: site.yml
    groups: shop
    policy: {waves: "1, 100%"}
    survey: [{variable: note, kind: text, default: "two\r\nlines", help: " spaced "}]
`
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
groups: [{name: shop, description: "two\nlines", variables: {banner: "a\r\nb\r\n", port: "80"}}]` + template)
	f.addUser("ada", "admin")
	f.addUser("olga", "operator")
	b := startBrowser(f)
	b.open("/")
	b.fill("Name", "ada", "Password", "a wrong guess")
	b.follow("Sign in")
	b.wantTyped("Name", "ada")
	b.fill("Password", consolePassword)
	b.follow("Sign in")

	// Somebody removes the row that is being edited, and saving again does not bring it back.
	b.open("/groups/shop/edit")
	f.run(0, "muster", "group", "set", "shop", "--remove", "port")
	b.set("Value", "82")
	b.refused("Save", "removed the variable port")
	b.refused("Save", "somebody else has removed or replaced")
	b.wantTyped("Value", "82")
	wantNone(t, f.run(0, "muster", "group", "show", "shop"), "port")
	f.run(0, "muster", "group", "set", "shop", "--var", "port=80")

	// Somebody adds a secret while the form is open.
	b.open("/groups/shop/edit")
	f.state.write("token", "added-meanwhile")
	f.run(0, "muster", "group", "set", "shop", "--secret", "token=@"+f.state.path("token"))
	b.set("Value", "81")
	b.refused("Save", "added the secret variable token")
	b.wantTyped("Value", "81")
	b.follow("Save")
	wantAll(t, f.run(0, "muster", "group", "list", "--output", "json"), `"two\nlines"`, `"a\r\nb\r\n"`, `"81"`, `"token"`)

	b.open("/groups/shop/edit")
	b.press("Add a variable")
	b.fill("Name", "port")
	b.refused("Save", "The variable port is set twice")
	b.press("Delete…")
	b.refused("Delete", "The template other and the template site use the group shop")

	b.open("/templates/site/edit")
	f.apply(strings.Replace(template, "    groups: shop\n", "    groups: shop\n    limit: a\n", 1))
	before := f.run(0, "muster", "template", "show", "site")
	b.fill("Tags", "web")
	b.press("Add a question")
	b.fill("Kind", "choice", "Choices, one to a line", "red")
	b.refused("Save", "question needs a “Variable”")
	b.do("removing the question", chromedp.Click(`(//*[@id="survey"]//*[@data-remove])[last()]`))
	b.set("On failure", "REACTION_ROLLBACK")
	b.refused("Save", "name one with “Rollback playbook”")
	b.set("On failure", "REACTION_UNSPECIFIED")
	b.refused("Save", `limit: none → "a"`)

	// The session ends, and another tab signs in again.
	const postScript = `(() => { const r = new XMLHttpRequest(); r.open("POST", %q, false);
		r.setRequestHeader("Content-Type", "application/x-www-form-urlencoded"); r.send(%s); })()`
	b.ask(fmt.Sprintf(postScript, "/sign-out", `"csrf=" + document.querySelector("[name=csrf]").value`))
	b.refused("Save", "signed out")
	b.await(`#problem a[href="/sign-in"]`, "Sign in")
	b.ask(fmt.Sprintf(postScript, "/sign-in", fmt.Sprintf("%q", "name=ada&password="+consolePassword)))
	b.follow("Save")
	after := f.run(0, "muster", "template", "show", "site")
	if strings.Replace(after, "  tags: [web]\n", "", 1) != before || after == before {
		t.Errorf("only the tags were touched, and\n%s\nbecame\n%s", before, after)
	}

	b.open("/templates/other/edit")
	f.run(0, "muster", "template", "delete", "other")
	b.refused("Save", "has been deleted since you opened it")
	wantNone(t, f.run(0, "muster", "template", "list"), "other")

	b.open("/people/olga")
	f.run(0, "muster", "user", "update", "olga", "--disable")
	b.set("Role", "viewer")
	b.refused("Save", "disabled, by")
	b.follow("Save")
	wantAll(t, b.text("tbody tr:last-child"), "olga", "disabled", "viewer")
	b.open("/account")
	b.open("/people/ada")
	b.tick("Disabled")
	b.refused("Save", "ada is the last admin")

	b.open("/fleet/a")
	b.press("Hold…")
	b.fill("Why", "a new disk")
	b.set("For how long", "a while")
	b.refused("Hold", "such as 30m, 12h or 7d")
	b.set("For how long", "2 days")
	f.run(0, "muster", "node", "hold", "a", "--reason", "forensics")
	b.refused("Hold", "forensics")
	b.wantTyped("Why", "a new disk")
	b.follow("Hold")
	b.await(".note.wait", "Held by ada: a new disk")
	b.follow("Release")

	b.open("/new/project")
	b.fill("Name", "lost", "Repository", f.dir+"/nowhere")
	b.refused("Save", "There is no git repository at")
	f.state.write("large.tar.gz", "")
	if err := os.Truncate(f.state.path("large.tar.gz"), 129<<20); err != nil {
		t.Fatal(err)
	}
	b.fill("Source", "An uploaded")
	b.do("choosing a file", chromedp.SetUploadFiles("[name=archive]", []string{f.state.path("large.tar.gz")}))
	b.refused("Save", "larger than the limit of 128 MiB")

	// Forges make archives that have all in one folder.
	f.state.run(0, "tar", "czf", "site.tar.gz", "-C", f.dir, "--transform", "s,^,site-main/,", "site.yml")
	b.open("/projects/site/edit")
	b.do("choosing a file", chromedp.SetUploadFiles("[name=archive]", []string{f.state.path("site.tar.gz")}))
	b.follow("Save")
	f.await(f.launch("site"), "succeeded")
}

func TestConsoleLaunchesWhatWasTriedOrSaysWhatHasChanged(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml":  webPlay + noteTask("first"),
		"other.yml": webPlay + "    - {fail: {msg: broken}, when: ticket is undefined}\n",
	})
	f.commit()
	define := func(rest string) {
		f.apply(`
projects: [{name: site, git: $PROJECT}]
groups: [{name: shop, variables: {port: "80"}}]
templates:
  - {name: site, project: site, groups: shop, ` + rest + `]}`)
	}
	const survey = `survey: [{variable: release, label: Release, kind: text, pattern: '\d+', default: "1"}`
	define("playbook: site.yml, limit: a, " + survey)
	f.addUser("olga", "operator")
	b := startBrowser(f)
	b.signIn("olga")
	b.follow("Launch")
	wantAll(t, b.text("#questions"), "Left empty, it is 1.")
	b.set("Release", "x")
	b.refused("Why-run first", "“Release” must match")
	b.set("Release", "")
	b.fill("Release", "42\r")
	b.await("#state", "succeeded")
	wantAll(t, b.text("h1"), "why-run")
	f.wantOut("a", "")
	whyRun := b.rolloutID()
	wantAll(t, f.run(0, "muster", "audit"), "template.why-run")
	wantNone(t, f.run(0, "muster", "audit"), "project.upload", "template.launch")

	// Neither a description nor a node outside the limit bears on the run.
	define("description: new, playbook: site.yml, limit: a, " + survey)
	f.run(0, "muster", "node", "hold", "b", "--reason", "a new disk")
	b.follow("Launch for real")
	b.await("#tried", "the very files, settings and hosts")
	b.set("Release", "43")
	b.refused("Launch", `the answer to release: "42" → "43"`)
	b.set("Release", "42")
	define("playbook: other.yml, limit: a, " + survey)
	b.refused("Launch", `playbook: "site.yml" → "other.yml"`)
	wantAll(t, b.text("#facts"), "other.yml")
	f.run(0, "muster", "group", "set", "shop", "--var", "port=81")
	f.run(0, "muster", "node", "hold", "a", "--reason", "a new disk")
	wantAll(t, f.run(1, "muster", "template", "launch", "site", "--based-on", whyRun),
		`group shop: the variable port, value: "80" → "81"`, "node a: it is held now", "--accept-changes")
	f.run(0, "muster", "node", "release", "a")
	b.refused("Launch", "the variable port")
	const secondClick = `new MouseEvent("click", {detail: 2, bubbles: true, cancelable: true})`
	if b.ask(`document.getElementById("launch").dispatchEvent(`+secondClick+`)`) != "false" {
		t.Error("a double click accepts the changes")
	}
	b.open("/templates/site/launch?based_on=" + whyRun)
	wantAll(t, b.text("#tried"), "not what the why-run tried", "other.yml", "the variable port")
	b.follow("Launch")
	b.await("#state", "failed")
	failed := b.rolloutID()

	withTicket := survey + ", {variable: ticket, label: Ticket, kind: text, required: true}"
	b.open("/templates/site/launch")
	define("playbook: other.yml, limit: a, " + withTicket)
	b.refused("Launch", "“Ticket” needs an answer")
	b.fill("Ticket", "T-1")
	b.refused("Launch", "added the question ticket")
	b.open("/rollouts/" + failed)
	b.follow("Retry the rest")
	b.fill("Ticket", "T-1")
	b.follow("Retry")
	b.await("#state", "succeeded")

	define(`playbook: site.yml, limit: a, schedules: [{cron: "@yearly"}`)
	b.open("/templates/site")
	define(`playbook: site.yml, limit: a, schedules: [{cron: "@every 1s", why_run: true}`)
	b.await("#recent", "schedule:site")
	b.await("#automation", "Scheduled why-run")
	f.run(0, "muster", "template", "delete", "site")
	f.rollout(0, "start", "site.yml", "--why-run")
	wantAll(t, f.run(0, "muster", "audit"), "rollout.why-run")
	b.open("/rollouts/" + failed)
	if links := b.ask(`document.querySelectorAll("main a[href^='/templates/']").length`); links != "0" {
		t.Errorf("the rollout has %s links to its deleted template", links)
	}
}
