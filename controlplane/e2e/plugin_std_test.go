package e2e

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	_ "modernc.org/sqlite"
)

func TestCopyWithAuditRecords500HostsThatFinishAtOnce(t *testing.T) {
	w := localPlay(t, "web[1:500]", `
- muster.std.copy_with_audit: {content: hello, dest: "{{ playbook_dir }}/{{ inventory_hostname }}.conf", audit_user: bot}`)
	w.env = append(w.env, "XDG_STATE_HOME="+w.path("state?#"))
	wantAll(t, playHosts(w, 0), "500/500 resources updated")
	w.run(0, "mv", "state?#/muster/audit.db", ".")
	db, err := sql.Open("sqlite", w.path("audit.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var rows, hosts int
	err = db.QueryRow(`SELECT count(*), count(DISTINCT host) FROM audit WHERE user = 'bot' AND dest LIKE '%/' || host || '.conf'
		AND checksum = 'aaf4c61ddcc5e8a2dabede0f3b482cd9aea9434d' AND unixepoch(time) > 0`).
		Scan(&rows, &hosts)
	if err != nil || rows != 500 || hosts != 500 {
		t.Errorf("%d rows of %d hosts: %v", rows, hosts, err)
	}
}

func TestCopyWithAuditTakesOnlyCopysArguments(t *testing.T) {
	w := localPlay(t, "web1", "\n- muster.std.copy_with_audit: {content: x, dest: y, onwer: root}")
	wantAll(t, playHosts(w, 4), "play.yml:4:", `did you mean "owner"?`)
}

func TestWithRollbackChecksEveryStepFirst(t *testing.T) {
	w := localPlay(t, "web1", `
- muster.std.with_rollback:
    snapshot: {file: "path={{ playbook_dir }}/started state=touch"}
    run: {command: "false"}
    restore: {copy: {src: a, dets: b}}`)
	wantAll(t, playHosts(w, 2), "restore: copy has no argument", "did you mean")
	w.run(1, "test", "-e", "started")
}

func TestMergeConfigsShowsItsDiffAndPlacesATemplatesFault(t *testing.T) {
	w := localPlay(t, "web1", "\n- muster.std.merge_configs: {sources: [a.j2, b.j2], dest: \"{{ playbook_dir }}/out\"}")
	w.write("templates/a.j2", "one")
	w.write("templates/b.j2", "two\n{{ third }}\n")
	wantAll(t, playHosts(w, 2), "b.j2:2:", "| {{ third }}")
	wantAll(t, playHosts(w, 0, "--check", "--diff", "-e", "third=3"), "+one\n+two\n+3\n")
}

func TestFetchTokenAsksOncePerTask(t *testing.T) {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"token": "issued-%d-token"}`, requests.Add(1))
	}))
	t.Cleanup(api.Close)
	w := localPlay(t, "web[1:50]", `
- {muster.std.fetch_token: {url: "{{ api }}"}, register: first}
- {muster.std.fetch_token: {url: "{{ api }}"}, register: second}
- debug: {msg: "got {{ first.token }}"}
- copy: {content: "{{ first.token }} {{ second.token }}", dest: "{{ playbook_dir }}/{{ inventory_hostname }}", mode: "0600"}`)
	output := playHosts(w, 0, "-vvv", "-f", "7", "-e", "api="+api.URL)
	got := w.read("web50")
	if requests.Load() != 2 || got != "issued-1-token issued-2-token" || strings.Count(output, "got $REDACTED$") < 50 {
		t.Errorf("%d requests gave %q", requests.Load(), got)
	}
	wantNone(t, output, "issued-")
}
