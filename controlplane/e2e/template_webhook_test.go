package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// deliverPush posts as a forge does, and returns the status and the reply.
func (f *rolloutFleet) deliverPush(forge, template, event, body, secret string) string {
	f.t.Helper()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	digest := hex.EncodeToString(mac.Sum(nil))
	request, _ := http.NewRequest(http.MethodPost, "https://"+f.address+"/hooks/"+template, strings.NewReader(body))
	request.Header.Set("X-"+forge+"-Event", event)
	switch forge {
	case "GitHub":
		request.Header.Set("X-Hub-Signature-256", "sha256="+digest)
	case "Gitea":
		request.Header.Set("X-Gitea-Signature", digest)
	case "Gitlab":
		request.Header.Set("X-Gitlab-Token", secret)
	}
	transport := f.https()
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, reply)
}

func TestTemplatesLaunchOnceOnAPushToTheirBranch(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "a", map[string]string{"site.yml": webPlay + noteTask("first")})
	before := f.commit()
	f.state.write("secret", signingSecret)
	const definitions = `
credentials: [{name: hooks, kind: webhook_secret, secret: {file: secret}}]
projects: [{name: site, git: $PROJECT}]
templates:
  - {name: site, project: site, playbook: site.yml, webhook: hooks}
  - {name: asks, project: site, playbook: site.yml, webhook: hooks, survey: [{variable: word, kind: text, %s}]}
`
	f.apply(fmt.Sprintf(definitions, "required: true"))
	launched := func(reply string) string {
		t.Helper()
		id := regexp.MustCompile(`^202 {"rollout":"(\w+)"`).FindStringSubmatch(reply)
		if id == nil {
			t.Fatalf("nothing was launched: %s", reply)
		}
		return f.await(id[1], "succeeded").GetLaunch().GetCommit()
	}
	var body string
	for _, forge := range [][3]string{
		{"Gitlab", "Push Hook", "project"}, {"Gitea", "push", "repository"}, {"GitHub", "push", "repository"},
	} {
		name, event := forge[0], forge[1]
		f.write("site.yml", f.read("site.yml")+"# "+name+"\n")
		after := f.commit()
		push := func(ref, after string) string {
			return fmt.Sprintf(`{"ref": %q, "before": %q, "after": %q, %q: {"default_branch": "main"}, "commits": [%q]}`,
				ref, before, after, forge[2], strings.Repeat("long ", 60_000))
		}
		body = push("refs/heads/main", after)
		wantAll(t, f.deliverPush(name, "site", event, body, "another-secret-than-it"), "401 ")
		wantAll(t, f.deliverPush(name, "none", event, body, signingSecret), "401 ")
		wantAll(t, f.deliverPush(name, "site", "ping", `{"zen": ""}`, signingSecret), "200 ", "not a push")
		wantAll(t, f.deliverPush(name, "site", event, push("refs/heads/topic", after), signingSecret), "200 ", "follows")
		wantAll(t, f.deliverPush(name, "site", event, push("refs/heads/main", strings.Repeat("0", 40)), signingSecret),
			"200 ", "was deleted")
		if commit := launched(f.deliverPush(name, "site", event, body, signingSecret)); commit != after {
			t.Errorf("%s launched %s, not %s", name, commit, after)
		}
		wantAll(t, f.deliverPush(name, "site", event, body, signingSecret), "200 ", "launched the template before")
		before = after
	}
	f.wantOut("a", "first first first")
	f.awaitMetric(`muster_webhooks_received_total{result="ignored"} 12`)

	// Each template has its own memory, and a push that launched nothing can be delivered again.
	wantAll(t, f.deliverPush("GitHub", "asks", "push", body, signingSecret), "400 ", "needs an answer")
	f.apply(fmt.Sprintf(definitions, "default: any"))
	launched(f.deliverPush("GitHub", "asks", "push", body, signingSecret))
}

// inbox receives webhooks over HTTPS. Its path /broken answers 500 until it is mended.
type inbox struct {
	*httptest.Server
	mended atomic.Bool

	mu     sync.Mutex
	bodies map[string][]string
}

func startInbox(t *testing.T) *inbox {
	in := &inbox{bodies: map[string][]string{}}
	in.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		signed := r.Header.Get("X-Muster-Signature") == signature(r.Header.Get("X-Muster-Timestamp"), string(body))
		if signed != (r.URL.Path == "/json") {
			t.Errorf("%s: signed is %v", r.URL.Path, signed)
		}
		if r.URL.Path == "/broken" && !in.mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		in.mu.Lock()
		defer in.mu.Unlock()
		in.bodies[r.URL.Path] = append(in.bodies[r.URL.Path], string(body))
	}))
	t.Cleanup(in.Close)
	return in
}

func (in *inbox) at(path string) []string {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.bodies[path]
}

func (in *inbox) await(t *testing.T, path string, number int) string {
	t.Helper()
	eventually(t, "a webhook arrives at "+path, func() bool { return len(in.at(path)) >= number })
	return in.at(path)[number-1]
}

func certificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// hurryDeliveries makes the retries due until done, which would otherwise take more than an hour.
func (f *rolloutFleet) hurryDeliveries(done func() bool) {
	f.t.Helper()
	db, err := store.Location{Dir: f.data(), URL: f.database}.OpenExisting()
	if err != nil {
		f.t.Fatal(err)
	}
	defer db.Close()
	eventually(f.t, "the last attempt has been made", func() bool {
		_, err := db.DB.Exec(`UPDATE river_job SET state = 'available', scheduled_at = created_at
			WHERE kind = 'deliver_webhook' AND state IN ('retryable', 'available') AND scheduled_at <> created_at`)
		return err == nil && done()
	})
}

func TestTemplateNotificationsOverHTTPSAreTrueAndShowTheirFailures(t *testing.T) {
	t.Parallel()
	in := startInbox(t)
	f := prepareRolloutFleet(t, map[string]string{
		"site.yml": webPlay + noteTask("new") + "    - command: test {{ inventory_hostname }} != b\n",
		"undo.yml": webPlay + noteTask("old"),
	})
	f.state.write("authorities.pem", certificateOf(in.Server))
	f.state.env = append(f.state.env, "SSL_CERT_FILE="+f.state.path("authorities.pem"))
	f.flags = []string{"--prometheus", "http://" + heldAddress(t)}
	f.open("a b c")
	f.state.write("secret", signingSecret)
	definitions := strings.ReplaceAll(`
credentials: [{name: hooks, kind: webhook_secret, secret: {file: secret}}]
projects: [{name: site, upload: $PROJECT}]
templates:
  - name: site
    project: site
    playbook: site.yml
    policy: {waves: 1, rollback_playbook: undo.yml}
    notifications:
      - {url: $IN/json, credential: hooks}
      - {url: $IN/slack, format: slack}
      - {url: $IN/teams, format: teams}
      - {url: $IN/broken, format: slack}
  - name: gated
    project: site
    playbook: undo.yml
    policy: {waves: 1, gates: ["up > 0"], gate_interval: 100ms}
    notifications: [{url: $IN/json, credential: hooks}]
`, "$IN", in.URL)
	f.apply(definitions)

	id := strings.TrimSpace(f.run(0, "muster", "template", "launch", "site"))
	wantAll(t, in.await(t, "/json", 1), `"state":"rolled_back"`, `"wave":2`, `"place":"rollback after wave 2 of 3"`)
	wantAll(t, in.await(t, "/slack", 1), `"text":"site: rolled back"`, `"blocks":[`, "/rollouts/"+id)
	wantAll(t, in.await(t, "/teams", 1), `"type":"AdaptiveCard"`, `"text":"site: rolled back"`, "/rollouts/"+id)

	f.awaitMetric("muster_notifications_failing 1")
	wantAll(t, f.run(0, "muster", "template", "list"), "number 4 is failing (attempt ", "it answered 500")
	f.hurryDeliveries(func() bool { return len(in.at("/broken")) >= 8 })
	eventually(t, "it has given up",
		func() bool { return strings.Contains(f.run(0, "muster", "audit"), "webhook.abandon") })
	f.awaitMetric("muster_webhooks_abandoned_total 1")
	f.awaitMetric(`muster_webhook_deliveries_total{result="failed"} 8`)
	shown := f.run(0, "muster", "template", "show", "site", "--output", "json", f.as("vera", "viewer"))
	wantAll(t, shown, "gave up after 8 attempts", id)
	wantNone(t, shown+f.run(0, "muster", "audit")+f.state.read("server.log"), "/broken")

	f.addUser("ada", "admin")
	b := startBrowser(f)
	b.signIn("ada")
	b.await("#tiles", "A notification is failing")
	b.open("/templates/site/edit")
	b.follow("Save")
	b.await("#automation", "It is failing: gave up after 8 attempts")
	wantNone(t, f.apply(definitions), "updated")

	in.mended.Store(true)
	f.run(0, "muster", "template", "launch", "site", "--why-run")
	wantAll(t, in.await(t, "/broken", 9), "Why-run of site: succeeded")
	f.awaitMetric("muster_notifications_failing 0")
	wantNone(t, f.run(0, "muster", "template", "list"), "failing")

	in.await(t, "/json", 2)
	f.run(0, "muster", "template", "launch", "gated")
	wantAll(t, in.await(t, "/json", 3), `"event":"paused"`, `"wave":1`, "could not be queried")
}
