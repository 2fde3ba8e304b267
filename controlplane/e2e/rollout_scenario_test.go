package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// These show that waves change when a host is reached, and never what the playbook means.

// enrol adds nodes to a group of their own.
func (f *rolloutFleet) enrol(group, nodes string) {
	f.t.Helper()
	token := strings.TrimSpace(f.run(0, "muster", "node", "token", "--uses", "100", "--group", group))
	for name := range strings.FieldsSeq(nodes) {
		f.state.run(0, "muster-executor", "join", "--enrol-only",
			"--server", f.wires.address, "--data", name, "--name", name, "--token", token)
		f.startExecutor(name)
	}
	f.awaitMetric(fmt.Sprint("muster_nodes_connected ", len(f.executors)))
}

// succeed starts a rollout, and waits until it has succeeded.
func (f *rolloutFleet) succeed(args ...string) (id string) {
	f.t.Helper()
	id = f.start(args...)
	f.await(id, "succeeded")
	return id
}

// runLocally is muster run over an inventory whose hosts are all this machine.
func (f *rolloutFleet) runLocally(inventory string, args ...string) {
	f.t.Helper()
	f.state.write("hosts", inventory)
	f.run(0, "muster", append([]string{"run", "-i", f.state.path("hosts"), "-c", "local"}, args...)...)
}

func TestRolloutKeepsPlaysInOrder(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1 w2 w3", map[string]string{"site.yml": `
- {hosts: lb, gather_facts: false, tasks: [{shell: echo maintenance-on >> $OUT/order}]}
- {hosts: web, gather_facts: false, tasks: [{shell: echo upgrade >> $OUT/order}]}
- {hosts: lb, gather_facts: false, tasks: [{shell: echo maintenance-off >> $OUT/order}]}
`})
	f.enrol("lb", "lb1")
	f.succeed("site.yml", "--waves", "1,25%,100%")
	f.wantOut("order", "maintenance-on upgrade upgrade upgrade maintenance-off")
}

func TestRolloutRunsARunOnceTaskOnce(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1 w2 w3 w4", map[string]string{"site.yml": webPlay + `
    - shell: echo migrated-by-{{ inventory_hostname }} | tee -a $OUT/{{ log }}
      run_once: true
      register: migration
    - shell: echo {{ migration.stdout }} > $OUT/{{ log }}-{{ inventory_hostname }}
`})
	f.runLocally("[web]\nw[1:4]\n", "site.yml", "-e", "log=run")
	f.succeed("site.yml", "-e", "log=rollout", "--waves", "1,25%,100%")
	for _, name := range []string{"run", "run-w4", "rollout", "rollout-w4"} {
		f.wantOut(name, "migrated-by-w1")
	}
}

func TestRolloutShowsEachWaveTheWholePlayAndWhatEarlierPlaysSet(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1 w2 w3 w4", map[string]string{"site.yml": `
- {hosts: db, gather_facts: false, tasks: [{set_fact: {db_port: 6432}}]}
- hosts: web
  gather_facts: false
  serial: 1
  tasks:
    - copy:
        content: "{{ ansible_play_hosts_all | sort | join(',') }} {{ hostvars.db1.db_port | default(5432) }}"
        dest: $OUT/{{ log }}
        mode: "0644"
      delegate_to: localhost
`})
	f.enrol("db", "db1")
	f.runLocally("[db]\ndb1\n[web]\nw[1:4]\n", "site.yml", "-e", "log=run")
	f.succeed("site.yml", "-e", "log=rollout", "--waves", "2")
	f.wantOut("run", "w1,w2,w3,w4 6432")
	f.wantOut("rollout", "w1,w2,w3,w4 6432")
}

func TestRolloutRunsAPlayOverHostsThatAddHostMade(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - add_host: {name: fresh1, groups: fresh, ansible_connection: local}
- hosts: fresh
  gather_facts: false
  tasks:
    - shell: echo hardened {{ inventory_hostname }} >> $OUT/{{ log }}
`})
	f.runLocally("[web]\nw1\n", "site.yml", "-e", "log=run")
	f.succeed("site.yml", "-e", "log=rollout")
	f.wantOut("run", "hardened fresh1")
	f.wantOut("rollout", "hardened fresh1")
}

func TestRolloutReadsFactsUnmasked(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"group_vars/all.yml": "db_user: shopdb\n", "site.yml": `
- hosts: db
  fact_path: $OUT
  gather_subset: [min]
  tasks:
    - {command: "true", environment: {DB_USER: "{{ db_user }}"}}
- hosts: web
  gather_facts: false
  tasks:
    - copy: {content: "{{ hostvars.db1.ansible_local.db.socket }}", dest: "$OUT/{{ log }}", mode: "0600"}
`})
	f.enrol("db", "db1")
	// The vault holds a name that is also part of a fact.
	f.put("db.fact", `{"socket": "/run/shopdb/db.sock"}`)
	f.state.write("password", "vault-pass-1")
	vault := "--vault-password-file=" + f.state.path("password")
	f.run(0, "muster", "vault", "encrypt", vault, "group_vars/all.yml")

	f.runLocally("[db]\ndb1\n[web]\nw1\n", "site.yml", vault, "-e", "log=run")
	f.succeed("site.yml", vault, "-e", "log=rollout", "--waves", "1")
	f.wantOut("run", "/run/shopdb/db.sock")
	f.wantOut("rollout", "/run/shopdb/db.sock")
}

func TestRolloutWaitsForApprovalAtAPrompt(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{
		"site.yml": webPlay + "    - pause: {prompt: Check the replica first}\n" + noteTask("dropped"),
	})
	id := f.start("site.yml")
	f.await(id, "awaiting_approval")
	f.wantOut("w1", "")
	f.rollout(0, "approve", id)
	f.await(id, "succeeded")
	f.wantOut("w1", "dropped")
}

func TestRolloutRunsAHandlerThatAnEarlierOneLeftOwed(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - {copy: {content: new, dest: $OUT/conf, mode: "0644"}, notify: restart}
    - command: "{{ check }}"
  handlers:
    - {name: restart, shell: echo restarted >> $OUT/w1}
`})
	f.await(f.start("site.yml", "-e", "check=false"), "failed")
	f.wantOut("w1", "")
	// The second rollout pays the debt, so the third has none.
	for range 2 {
		f.succeed("site.yml", "-e", "check=true")
		f.wantOut("w1", "restarted")
	}
}

func TestAHandlerIsOwedToItsOwnTeamOnASharedNode(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - {copy: {content: new, dest: $OUT/conf, mode: "0644"}, notify: restart}
    - command: "{{ check }}"
  handlers:
    - {name: restart, shell: "echo {{ service }} >> $OUT/w1"}
`})
	shop := f.inTeam("shop", "w1")
	blog := f.inTeam("blog", "w1")
	f.await(f.start("site.yml", "-e", "check=false service=shop", shop), "failed")
	f.succeed("site.yml", "-e", "check=true service=blog", blog)
	f.succeed("site.yml", "-e", "check=true service=server")
	f.wantOut("w1", "")
	f.succeed("site.yml", "-e", "check=true service=shop", shop)
	f.wantOut("w1", "shop")
}

func TestRolloutFailsToReadAVariableOfTheShellUnlessItIsPassed(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - copy: {content: "api_key={{ lookup('env', 'SHOP_API_KEY') }}", dest: $OUT/conf, mode: "0600"}
`})
	f.env = append(f.env, "SHOP_API_KEY=abc123")
	id := f.start("site.yml")
	f.await(id, "failed")
	wantAll(t, f.rollout(0, "logs", id), "SHOP_API_KEY", "--env")
	f.wantOut("conf", "")

	f.succeed("site.yml", "--env", "SHOP_API_KEY")
	f.wantOut("conf", "api_key=abc123")
}

func TestRolloutKeepsWhatItFetched(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": webPlay + `
    - fetch: {src: $OUT/dump.sql, dest: backups/}
    - file: {path: $OUT/dump.sql, state: absent}
`})
	f.put("dump.sql", "the-only-copy")
	id := f.succeed("site.yml")
	f.wantOut("dump.sql", "")
	f.rollout(0, "files", id, "--to", f.state.path("kept"))
	if got := f.state.read("kept/backups/w1" + f.shared + "/out/dump.sql"); got != "the-only-copy" {
		t.Errorf("the copy holds %q, among:\n%s", got, f.state.run(0, "find", "kept"))
	}
}

const passwordPlay = webPlay + `
    - command: test ! -e $OUT/broken-{{ inventory_hostname }}
    - copy: {content: "{{ lookup('password', 'credentials/db') }}", dest: "$OUT/{{ inventory_hostname }}"}
`

func TestRolloutMakesNoPasswordThatNothingWouldKeep(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1", map[string]string{"site.yml": passwordPlay})
	id := f.start("site.yml")
	f.await(id, "failed")
	wantAll(t, f.rollout(0, "logs", id), "credentials/db")
	f.wantOut("w1", "")

	f.write("credentials/db", "uploaded-with-the-project\n")
	f.succeed("site.yml")
	f.wantOut("w1", "uploaded-with-the-project")
}

func TestRolloutOfATemplateKeepsAPasswordForItsRetryAndTheNextLaunch(t *testing.T) {
	t.Parallel()
	f := newRolloutFleet(t, "w1 w2", map[string]string{"site.yml": passwordPlay})
	f.apply(
		"{projects: [{name: site, upload: $PROJECT}], templates: [{name: site, project: site, playbook: site.yml}]}")
	f.put("broken-w2", "")
	id := f.launch("site")
	f.await(id, "failed")
	password := f.out("w1")
	if password == "" {
		t.Fatalf("w1 got no password:\n%s", f.rollout(0, "logs", id))
	}
	if err := os.Remove(f.shared + "/out/broken-w2"); err != nil {
		t.Fatal(err)
	}
	f.rollout(0, "retry", id, "--follow")
	f.wantOut("w2", password)

	f.await(f.launch("site"), "succeeded")
	f.wantOut("w1", password)
	f.wantOut("w2", password)
}
