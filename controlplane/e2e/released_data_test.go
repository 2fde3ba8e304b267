package e2e

import (
	"strings"
	"testing"
)

var releasedProject = map[string]string{
	"secrets": "{version: 1, secrets: [shopdb]}",
	"gather.yml": `
- hosts: web
  fact_path: $OUT
  gather_subset: [min]
  tasks:
    - debug: {msg: said-by-the-release}
`,
	"facts.yml": webPlay + `
    - shell: echo {{ ansible_local is defined }} {{ hostvars.b.ansible_system is defined }} > $OUT/known
`,
	"owing.yml": webPlay + `
    - {copy: {content: v2, dest: $OUT/owing.conf}, notify: reload}
    - command: test -e $OUT/mended
  handlers:
    - {name: reload, shell: echo reloaded >> $OUT/owing}
`,
	"unfinished.yml": webPlay + `
    - {copy: {content: v2, dest: "$OUT/{{ inventory_hostname }}.conf"}, notify: restart}
    - shell: echo began > $OUT/{{ inventory_hostname }}.wait; ` + untilGo + `
      when: inventory_hostname != 'a'
  handlers:
    - {name: restart, shell: "echo restarted >> $OUT/{{ inventory_hostname }}"}
`,
	"template.yml": webPlay + "    - copy: {content: '{{ token }}', dest: $OUT/token}\n",
	"new.yml": `
- hosts: web
  fact_path: $OUT
  gather_subset: [min]
  tasks:
    - {shell: echo once | tee -a $OUT/once, run_once: true, register: once}
    - copy: {content: "{{ once.stdout }} {{ ansible_local.db.socket }}", dest: "$OUT/{{ inventory_hostname }}.new"}
`,
}

const (
	maskedFact     = "/run/$REDACTED$/db.sock"
	templateSecret = "stored-by-the-release-5d1e"
)

// releasedData names what the released server has stored.
type releasedData struct {
	viewer, joinToken, schedule string
	finished, owing, unfinished string
}

// useBinaries chooses the programs that are started from now on.
func (f *rolloutFleet) useBinaries(dir string) {
	f.bin = dir
	f.state.bin = dir
}

// storeWithTheRelease ends with the server killed in the middle of a wave.
func (f *rolloutFleet) storeWithTheRelease() (data releasedData) {
	data.viewer = f.as("watcher", "viewer")
	data.joinToken = strings.TrimSpace(f.run(0, "muster", "node", "token", "--group", "late"))

	f.put("db.fact", `{"socket": "/run/shopdb/db.sock"}`)
	data.finished = f.succeed("gather.yml", "--secrets-file", "secrets")
	wantAll(f.t, f.run(0, "muster", "node", "show", "a"), maskedFact)

	data.owing = f.start("owing.yml", "-l", "a")
	f.await(data.owing, "failed")

	f.state.write("token", templateSecret)
	f.apply(`
projects: [{name: site, upload: $PROJECT}]
groups: [{name: prod, secrets: {token: {file: token}}}]
templates: [{name: site, project: site, playbook: template.yml, groups: [prod], limit: a}]
`)
	data.schedule = strings.TrimSpace(f.rollout(0, "schedule", "add", "@every 24h", "facts.yml"))

	data.unfinished = f.start("unfinished.yml", "--waves", "1,2,1")
	f.awaitOut("b.wait", "began")
	f.awaitOut("c.wait", "began")
	killAndWait(f.server)
	f.put("go", "")
	return data
}

// The nodes run the released executor throughout.
func TestRolloutDataOfTheReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	released := releasedBinaries(t)
	f := prepareRolloutFleet(t, releasedProject)
	f.useBinaries(released)
	f.open("a b c d")
	data := f.storeWithTheRelease()

	f.useBinaries(binDir)
	f.startServer()
	f.awaitMetric("muster_nodes_connected 4")
	f.wantRecordsKept(data)
	f.wantOldFactsShownButNotUsed()
	f.wantOwedHandlerKept(data.owing)
	f.wantUnfinishedRolloutRetried(data.unfinished)

	f.succeed("new.yml", "--waves", "1,100%", "--secrets-file", "secrets")
	f.wantOut("once", "once")
	f.wantOut("d.new", "once /run/shopdb/db.sock")
}

func (f *rolloutFleet) wantRecordsKept(data releasedData) {
	wantAll(f.t, f.run(0, "muster", "node", "show", "d", data.viewer), "web", "eu-1")
	f.state.run(0, "muster-executor", "join", "--enrol-only",
		"--server", f.address, "--data", "late", "--name", "late", "--token", data.joinToken)

	wantAll(f.t, f.rollout(0, "list"), data.finished, data.owing, data.unfinished)
	f.await(data.finished, "succeeded")
	f.wantHosts(data.finished, "a:succeeded b:succeeded c:succeeded d:succeeded")
	wantAll(f.t, f.rollout(0, "show", data.finished), "gather.yml")
	wantAll(f.t, f.rollout(0, "logs", data.finished), "Gathering Facts", "ok: [d]", "said-by-the-release")
	wantAll(f.t, f.rollout(0, "schedule", "list"), data.schedule, "@every 24h")

	f.await(f.launch("site"), "succeeded")
	f.wantOut("token", templateSecret)
}

func (f *rolloutFleet) wantOldFactsShownButNotUsed() {
	wantAll(f.t, f.run(0, "muster", "node", "show", "a"), maskedFact)
	f.succeed("facts.yml", "-l", "a")
	f.wantOut("known", "False False")
}

func (f *rolloutFleet) wantOwedHandlerKept(id string) {
	f.wantHosts(id, "a:failed")
	wantAll(f.t, strings.Join(f.hosts(id)[0].GetOwedHandlers(), " "), "reload")
	f.put("mended", "")
	f.rollout(0, "retry", id, "--follow")
	f.wantOut("owing", "reloaded")
}

func (f *rolloutFleet) wantUnfinishedRolloutRetried(id string) {
	wantAll(f.t, f.await(id, "failed").GetReason(), "was unfinished when the server was upgraded")
	f.wantOut("b", "")
	f.wantOut("d.conf", "")

	retry := strings.TrimSpace(f.rollout(0, "retry", id))
	f.await(retry, "succeeded")
	f.wantHosts(retry, "b:succeeded c:succeeded d:succeeded")
	// The files of b and c do not change again, so only what they are owed can restart them.
	for _, node := range []string{"a", "b", "c", "d"} {
		f.wantOut(node, "restarted")
	}
}
