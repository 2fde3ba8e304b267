package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

func (f *rolloutFleet) launch(args ...string) string {
	f.t.Helper()
	return strings.TrimSpace(f.run(0, "muster", append([]string{"template", "launch"}, args...)...))
}

// sealed returns the stored form of an owner's secret.
func (f *rolloutFleet) sealed(owner string) string {
	f.t.Helper()
	var sealed []byte
	db, err := store.Location{Dir: f.data(), URL: f.database}.OpenExisting()
	if err == nil {
		defer db.Close()
		err = db.Reader.QueryRow(`SELECT sealed_value FROM secrets WHERE owner = $1`, owner).Scan(&sealed)
	}
	if err != nil {
		f.t.Fatal(err)
	}
	return string(sealed[:48])
}

// filesHolding looks through what the server has unpacked for its runs.
func (f *rolloutFleet) filesHolding(secret string) string {
	cmd := f.command("grep", "-rlF", "-D", "skip", "--exclude-dir=out", "--exclude-dir=bin", secret, f.shared)
	found, _ := cmd.Output()
	return string(found)
}

func TestTemplateSecretsOutlastARestartAndARotationButNotTheirRun(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{
		"ansible.cfg":                 "[defaults]\nroles_path = shelf\n",
		"shelf/report/tasks/main.yml": "- debug: {msg: '{{ vaulted }} {{ pin }} {{ token }} {{ lookup(\"env\", \"CLOUD_KEY\") }}'}\n",
		"group_vars/all.yml":          "vaulted: from-the-vault-77aa\n",
		"site.yml": webPlay + blockedTask + `
    - copy:
        dest: $OUT/values
        content: "{{ [pin, token, note, count + 1, sure, ports[1] + 1, url, vaulted] | to_json }}"
    - shell: echo $REGION $CLOUD_KEY | tee $OUT/environment
    - import_role: {name: report}
`,
	})
	for name, secret := range map[string]string{"vault": "vault-pw-0c0c", "token": "token-{{ 1 }}-1d1d", "cloud": "cloud-key-2e2e", "pin": "pin-{{ 2 }}-3f3f"} {
		f.state.write(name, "\ufeff"+secret+"\r\n")
	}
	f.state.write("plain", "vault-pw-0c0c")
	f.run(0, "muster", "vault", "encrypt", "--vault-password-file", f.state.path("plain"), "group_vars/all.yml")
	definitions := `
credentials: [{name: vault, kind: vault_password, secret: {file: vault}}]
projects: [{name: site, upload: $PROJECT}]
groups:
  - {name: base, variables: {token: overridden, ports: [80, 443]}}
  - name: prod
    variables: {url: "https://{{ inventory_hostname }}"}
    environment: {REGION: eu}
    secrets: {token: {file: token}}
    secret_environment: {CLOUD_KEY: }
templates:
  - name: site
    project: site
    playbook: site.yml
    groups: [base, prod]
    credentials: [vault]
    stream: true
    launchers: [token:ci]
    survey:
      - {variable: pin, kind: secret, required: true}
      - {variable: note, kind: text}
      - {variable: count, kind: integer, default: 2}
      - {variable: sure, kind: boolean, default: no}
`
	wantAll(t, f.apply(definitions), "site   created")
	ci := f.as("ci", "operator")
	pin := "--secret=pin=@" + f.state.path("pin")
	wantAll(t, f.run(1, "muster", "template", "launch", "site", pin), "CLOUD_KEY of the group prod has no value yet")
	f.run(0, "muster", "group", "set", "prod", "--secret-env", "CLOUD_KEY=@"+f.state.path("cloud"))
	wantNone(t, f.apply(definitions), "updated")
	wantAll(t, f.run(1, "muster", "template", "launch", "site", "-a", "count=many", ci),
		"pin needs an answer; count must be a whole number")
	other := f.as("other", "operator")
	wantAll(t, f.run(1, "muster", "template", "launch", "site", pin, other), "not one of the launchers")

	id := f.launch("site", pin, "-a", "note={{ lookup('pipe', 'id') }}", ci)
	f.awaitOut("a", "began")
	secrets := []string{"vault-pw-0c0c", "}}-1d1d", "cloud-key-2e2e", "}}-3f3f"}
	for _, secret := range secrets {
		if files := f.filesHolding(secret); files != "" {
			t.Errorf("%s is in %s", secret, files)
		}
	}
	oldKeys, _ := filepath.Glob(f.data() + "/keys/secrets-*")
	underOldKey := f.sealed("group prod")
	wantAll(t, f.run(0, "muster", "server", "rotate-key"), ": 4")
	keys, _ := filepath.Glob(f.data() + "/keys/secrets-*")
	if len(keys) != 1 || keys[0] == oldKeys[0] || strings.Contains(f.stored(), underOldKey) {
		t.Errorf("the old key, or something under it, is left: %v", keys)
	}
	supplies := f.sealed("rollout " + id)
	wantAll(t, f.stored(), supplies)
	killAndWait(f.server)
	f.put("go", "")
	f.startServer()
	f.await(id, "succeeded")
	f.wantOut("values",
		`["pin-{{ 2 }}-3f3f", "token-{{ 1 }}-1d1d", "{{ lookup('pipe', 'id') }}", 3, false, 444, "https://a", "from-the-vault-77aa"]`)
	f.wantOut("environment", "eu cloud-key-2e2e")
	eventually(t, "not even the encrypted answer is left",
		func() bool { return !strings.Contains(f.stored(), supplies) })

	shown := f.rollout(0, "logs", id) + f.run(0, "muster", "group", "show", "prod") + f.run(0, "muster", "credential", "list", "--output", "json") + f.run(0, "muster", "audit")
	wantAll(t, shown, "a | eu $REDACTED$", "$REDACTED$ $REDACTED$ $REDACTED$", "token: null")
	wantNowhere(t, "what is shown or stored", shown+f.stored(), secrets...)
	wantAll(t, f.rollout(0, "logs", id, "--task", "shell", "--search", "EU"), "a | eu")
	wantAll(t, f.run(1, "muster", "template", "launch", "site", "--based-on", id), "pin needs an answer")
	wantAll(t, f.rollout(1, "retry", id, pin, other), "not one of the launchers")
	wantAll(t, f.rollout(0, "last"), "a     run   succeeded")
	wantAll(t, f.run(1, "muster", "group", "delete", "prod"), "the template site uses the group prod")
}

func TestTemplateFetchesAndLogsInWithAStoredKey(t *testing.T) {
	t.Parallel()
	s := startSSHD(t, "", "")
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	play := "- hosts: all\n  gather_facts: false\n  tasks:\n    - shell: echo %s > $OUT/ran\n"
	f := newRolloutFleet(t, "", map[string]string{
		"site.yml":       fmt.Sprintf(play, "first"),
		".gitattributes": "site.yml export-ignore\n",
		"hosts": fmt.Sprintf(
			"node ansible_host=127.0.0.1 ansible_port=%d ansible_ssh_common_args='-F /dev/null -o BatchMode=yes'\n",
			s.port),
	})
	first := f.commit()
	f.run(0, "muster", "credential", "set", "key", "--kind", "ssh_key", "--user", me.Username, "--secret-file",
		s.path("id"))
	address := fmt.Sprintf("ssh://%s@127.0.0.1:%d%s", me.Username, s.port, f.dir)
	setProject := func(code int, flags ...string) string {
		return f.run(code, "muster", append([]string{"project", "set", "site", "--git", address}, flags...)...)
	}
	wantAll(t, setProject(1, "--credential", "key"), "key is not known", "known hosts")
	setProject(0, "--ref", "main", "--credential", "key", "--no-fetch")
	f.apply("templates: [{name: site, project: site, playbook: site.yml, inventory: hosts, credentials: key}]")
	wantAll(t, f.run(1, "muster", "template", "launch", "site"), "key is not known", "known hosts")
	f.run(0, "muster", "credential", "set", "key", "--known-hosts", s.path("known_hosts"))
	wantAll(t, setProject(1, "--ref", "mian"), "has no branch, tag or commit called mian")
	wantAll(t, setProject(1, "--git", address+"/nowhere"), "there is no repository at ssh://")

	// A team has only its own key, and none of the server's files.
	const team = "--team=shop"
	f.run(0, "muster", "team", "create", "shop", "--nodes", "shop*")
	wantAll(t, setProject(1, team, "--git", f.dir, "--no-fetch"), "cannot be read from the server's own files")
	setKey := func(file string) {
		f.run(0, "muster", "credential", "set", "key", team, "--kind", "ssh_key", "--secret-file", s.path(file),
			"--known-hosts", s.path("known_hosts"))
	}
	setKey("hostkey")
	wantAll(t, setProject(1, team, "--credential", "key"), "the host refused the credential key")
	setKey("id")
	setProject(0, team, "--credential", "key", "--ref", first[:8])

	whyRun := f.launch("site", "--why-run")
	f.await(whyRun, "succeeded")
	f.wantOut("ran", "")

	f.write("site.yml", strings.ReplaceAll(fmt.Sprintf(play, "second"), "$OUT", f.shared+"/out"))
	second := f.commit()
	for _, c := range []struct{ basedOn, commit, ran string }{{whyRun, first, "first"}, {"", second, "second"}} {
		id := f.launch("site", "--based-on="+c.basedOn)
		f.await(id, "succeeded")
		wantAll(t, f.rollout(0, "show", id), c.commit)
		f.wantOut("ran", c.ran)
	}
	wantNowhere(t, "the database", f.stored(), strings.Split(s.read("id"), "\n")[3])
}

const signingSecret = "0123456789abcdef-signing"

func signature(timestamp, body string) string {
	mac := hmac.New(sha256.New, []byte(signingSecret))
	mac.Write([]byte(timestamp + "." + body))
	return fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

func TestTemplateWebhooksAndSchedules(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	delivered := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("X-Muster-Signature") != signature(r.Header.Get("X-Muster-Timestamp"), string(body)) {
			t.Errorf("a wrong signature on %s", body)
		}
		if attempts.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else {
			delivered <- string(body)
		}
	}))
	defer receiver.Close()
	next := func() string {
		select {
		case body := <-delivered:
			return body
		case <-time.After(time.Minute):
			return "nothing"
		}
	}
	f := newRolloutFleet(t, "a b", map[string]string{
		"site.yml": webPlay + noteTask("{{ release }}"),
		"tick.yml": webPlay + "    - copy: {content: '{{ word }}', dest: $OUT/tick}\n",
	})
	f.state.write("secret", signingSecret)
	f.apply(`
credentials: [{name: hooks, kind: webhook_secret, secret: {file: secret}}]
projects: [{name: site, upload: $PROJECT}]
templates:
  - name: site
    project: site
    playbook: site.yml
    policy: {waves: 1, approval: other}
    survey: [{variable: release, kind: integer, required: true}]
    webhook: hooks
    notifications: [{url: "` + receiver.URL + `/private-path", credential: hooks}]
`)
	client := &http.Client{Transport: f.https()}
	post := func(template, body string, age time.Duration, signed string) string {
		timestamp := fmt.Sprint(time.Now().Truncate(time.Minute).Add(-age).Unix())
		request, _ := http.NewRequest(http.MethodPost, "https://"+f.address+"/hooks/"+template, strings.NewReader(body))
		request.Header.Set("X-Muster-Timestamp", timestamp)
		request.Header.Set("X-Muster-Signature", signature(timestamp, signed))
		var replies string
		for range 2 {
			request.Body, _ = request.GetBody()
			response, err := client.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			reply, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			replies += fmt.Sprintf("%d %s", response.StatusCode, reply)
		}
		return replies
	}
	const body = `{"answers": {"release": 42}}`
	wantAll(t, post("site", body, 0, "another body"), "401", "signature is wrong")
	wantAll(t, post("none", body, 0, body), "401", "signature is wrong")
	wantAll(t, post("site", body, 10*time.Minute, body), "401", "within five minutes")
	wantAll(t, post("site", "", 0, ""), "400", "release needs an answer")
	wantAll(t, post("site", `{"limit": "all"}`, 0, `{"limit": "all"}`), "400", "must be empty, or JSON")
	replies := post("site", body, 0, body)
	wantAll(t, replies, `202 {"rollout":"`, `409 {"error":"this request has been received before"}`)
	id := regexp.MustCompile(`"rollout":"(\w+)"`).FindStringSubmatch(replies)[1]

	wantAll(t, next(), `"event":"awaiting_approval"`, id, `"started_by":"webhook:site"`)
	f.rollout(0, "approve", id)
	var last struct{ Event, State string }
	if err := json.Unmarshal([]byte(next()), &last); err != nil || last.Event != "ended" || last.State != "succeeded" {
		t.Errorf("got %+v and %v", last, err)
	}
	f.wantOut("b", "42")
	wantNone(t, f.run(0, "muster", "template", "show", "site", f.as("vera", "viewer"))+f.state.read("server.log"),
		"private-path")

	f.apply(
		`templates: [{name: tick, project: site, playbook: tick.yml, limit: a, survey: [{variable: word, kind: text}], schedules: [{cron: "@every 1s", answers: {word: due}}]}]`)
	f.awaitOut("tick", "due")
	f.run(0, "muster", "template", "delete", "tick")
	wantAll(t, f.rollout(0, "list", "--template", "tick"), "schedule:tick")
}

func TestApplySaysWhereAFaultIs(t *testing.T) {
	t.Parallel()
	s := startFleetServer(t)
	for yaml, want := range map[string]string{
		"groups: [{name: fine}]\ntemplates:\n  - {name: t, project: nowhere, playbook: p.yml}": `muster.yml:3:5: template t: there is no project called "nowhere"`,
		"templates:\n  - {name: t, playbok: p.yml}":                                            `did you mean "playbook"?`,
		"groups:\n  - {name: g, secrets: {token: literal-7c7c}}":                               "muster.yml:2:32: a secret does not belong in this file",
		"projects: [{name: p, git: 'ext::sh -c id'}]":                                          "the repository must be",
		"": "nothing to apply",
	} {
		s.write("muster.yml", yaml)
		output := s.run(4, "muster", "server", "apply", "-f", "muster.yml")
		wantAll(t, output, want)
		wantNone(t, output, "literal-7c7c")
	}
	s.write("muster.yml", "\ufeffgroups:\r\n  - name: fine\r\n    variables: {word: café}\r\n")
	wantAll(t, s.run(0, "muster", "server", "apply", "-f", "muster.yml", "--check"), "would be created")
	wantNone(t, s.run(0, "muster", "group", "list"), "fine")
	s.run(0, "muster", "server", "apply", "-f", "muster.yml")
	wantAll(t, s.run(0, "muster", "group", "show", "fine"), "{word: café}")
	wantAll(t, s.run(2, "muster", "group", "set", "fine", "--secret", "token=inline"), "token=@FILE")
}

func TestTheDemoRunsItsTemplateAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t, nil)
	temporary := sharedDirectory(t)
	w.env = append(w.env, "TMPDIR="+temporary)
	server := startLogged(w, "log",
		w.command("muster", "server", "--demo", "--listen", "127.0.0.1:0", "--metrics-listen", ""))
	found := awaitMatch(w, "log", `(?s)(MUSTER_TOKEN=\S+).*Open https://(\S+), .*password +\w{16}\n`)
	w.env = append(w.env, found[0], "MUSTER_SERVER="+found[1])
	id := strings.TrimSpace(w.run(0, "muster", "template", "launch", "deploy-payments", "-a", "expired_token=yes"))
	eventually(t, "the second wave is approved",
		func() bool { return w.command("muster", "rollout", "approve", id).Run() == nil })
	wantAll(t, w.run(2, "muster", "rollout", "logs", "-f", id), "web3 ! "+rejection, "web2 | Release 2.4.1 is live")
	stopCleanly(t, server)
	if left, _ := os.ReadDir(temporary); len(left) != 1 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTemplateLogsInAndBecomesWithStoredPasswords(t *testing.T) {
	t.Parallel()
	s := startSSHD(t, "PasswordAuthentication yes\nSetEnv LC_ALL=C", throwawayAccounts)
	f := newRolloutFleet(t, "", map[string]string{
		"site.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n    - shell: echo $SUDO_USER as $(id -un) with alice-pw-77$((30+1))\n",
		"hosts": fmt.Sprintf("node ansible_host=127.0.0.1 ansible_port=%d ansible_ssh_common_args='-F /dev/null'\n",
			s.port),
	})
	f.state.write("password", "alice-pw-7731\n")
	f.apply(fmt.Sprintf(`
credentials:
  - {name: login, kind: ssh_password, user: alice, secret: {file: password}, known_hosts: %q}
  - {name: sudo, kind: become_password, user: carol, secret: {file: password}}
projects: [{name: site, upload: $PROJECT}]
templates: [{name: site, project: site, playbook: site.yml, inventory: hosts, credentials: [login, sudo], become: true, stream: true}]
`, s.read("known_hosts")))
	wantAll(t, f.launch("site", "--follow"), "node | alice as carol with $REDACTED$")
}

func TestALaunchForRealNamesTheHostsThatItsWhyRunCouldNotReach(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a b", map[string]string{"site.yml": webPlay + noteTask("ran")})
	const definitions = `
projects: [{name: site, upload: $PROJECT}]
templates: [{name: site, project: site, playbook: site.yml, policy: {grace: 1s}}]
`
	f.apply(definitions)
	killAndWait(f.executors["b"])
	f.awaitMetric("muster_nodes_connected 1")
	whyRun := f.launched("site", "--why-run")
	f.startExecutor("b")
	f.awaitMetric("muster_nodes_connected 2")

	refusal, accept := f.refusedForReal(whyRun)
	wantAll(t, refusal, "host b: it was unreachable, and so was not tried")
	wantNone(t, refusal, "host a")
	f.wantOut("b", "")
	f.launched("site", "--based-on", whyRun, accept)
	f.wantOut("b", "ran")

	f.apply(definitions)
	if trail := f.run(0, "muster", "audit"); strings.Count(trail, "project.upload") != 1 {
		t.Errorf("the same files were recorded as new:\n%s", trail)
	}
}
