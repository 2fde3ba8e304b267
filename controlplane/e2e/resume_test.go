package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/plugins/std"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// memoryJournal fails at one write, before or after storing it, and at all that follow.
type memoryJournal struct {
	mu       sync.Mutex
	outcomes map[task.ID]*task.Outcome
	calls    map[string]map[int]calls.Record

	writes, failAt int
	storeLast      bool
}

var errCrashed = errors.New("crashed")

func (j *memoryJournal) write(store func()) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.writes++
	crashed := j.failAt > 0 && j.writes >= j.failAt
	if !crashed || j.writes == j.failAt && j.storeLast {
		store()
	}
	if crashed {
		return errCrashed
	}
	return nil
}

func (j *memoryJournal) Outcome(id task.ID) (*task.Outcome, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.outcomes[id], nil
}

func (j *memoryJournal) RecordOutcome(o *task.Outcome) error {
	if earlier, _ := j.Outcome(o.ID); earlier != nil {
		return fmt.Errorf("the outcome %s was recorded twice", o.ID)
	}
	return j.write(func() {
		j.outcomes[o.ID] = o
		delete(j.calls, o.ID.String())
	})
}

func (j *memoryJournal) Calls(attempt string) map[int]calls.Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return maps.Clone(j.calls[attempt])
}

func (j *memoryJournal) RecordCall(key calls.Key, record calls.Record) error {
	return j.write(func() {
		if j.calls[key.Attempt] == nil {
			j.calls[key.Attempt] = map[int]calls.Record{}
		}
		j.calls[key.Attempt][key.Number] = record
	})
}

func (j *memoryJournal) RecordResult(key calls.Key, result *executorv1.Result) error {
	record := j.Calls(key.Attempt)[key.Number]
	record.Result = result
	return j.RecordCall(key, record)
}

// lastEvents keeps a run's recap, and what it said.
type lastEvents struct {
	recap event.Recap
	said  string
}

func (l *lastEvents) Emit(e event.Event) {
	switch e := e.(type) {
	case event.Recap:
		l.recap, l.recap.Elapsed = e, 0
	case *event.Result:
		l.said += fmt.Sprintln(e.Values.Get())
	}
}

var resumeProject = map[string]string{
	"hosts":    "a\nb\n[all:vars]\nansible_connection=local\nlog={{ playbook_dir }}/state/{{ inventory_hostname }}\n",
	"part":     "{{ token | length }}",
	"each.yml": "- shell: echo included {{ outer }} {{ item }} >>{{ log }}\n  loop: [1, 2]\n",
	"resources/pair.yml": `
properties: {name: {type: str}}
tasks:
  - {shell: "echo {{ new_resource.name }} >>{{ log }}", notify: inner}
handlers:
  - {name: inner, shell: "echo inner >>{{ log }}"}
`,
	"play.yml": `
- hosts: all
  gather_facts: false
  serial: 1
  tasks:
    - {shell: "echo first >>{{ log }}; printf born-%s-9041 on-node", register: born, secret_results: [stdout], notify: bounce}
    - set_fact: {token: "{{ born.stdout }}"}
    - {shell: "echo try >>{{ log }}; grep -c try {{ log }}", register: tries, until: tries.stdout == '2', delay: 0}
  handlers:
    - {name: bounce, shell: "echo bounce {{ token | length }} >>{{ log }}"}
- hosts: all
  gather_facts: false
  tasks:
    - {shell: "echo once >>{{ log }}; echo shared", run_once: true, register: once}
    - add_host: {name: c, from: "{{ once.stdout }}", log: "{{ log }}-c"}
    - {include_tasks: each.yml, loop: "{{ [inventory_hostname] }}", loop_control: {loop_var: outer}}
    - not_if: grep -q guarded {{ log }}
      block:
        - shell: echo guarded >>{{ log }}; test {{ inventory_hostname }} = a
        - pair: {name: left}
      rescue:
        - shell: echo rescued {{ ansible_failed_result.rc }} >>{{ log }}
    - muster.std.merge_configs: {sources: [part, part], dest: "{{ log }}.merged"}
      notify: {handler: stop, timing: before}
  handlers:
    - {name: stop, shell: "echo stop >>{{ log }}"}
- hosts: all
  gather_facts: false
  strategy: free
  vars: {ansible_async_dir: "{{ playbook_dir }}/jobs"}
  tasks:
    - shell: echo last {{ from | default('') }} >>{{ log }}
    - {shell: "echo job >>{{ log }}", async: 60, poll: 0, register: job}
    - {async_status: {jid: "{{ job.ansible_job_id }}"}, register: status, until: status is finished, retries: 6000, delay: 0.01}
    - debug: {msg: "{{ token | default('') }}"}
`,
}

// resumable runs one project many times. Its executor and plugin outlive each
// run, as enrolled nodes outlive a server; all else is new each time.
type resumable struct {
	*workspace
	nodes *runner.Session
}

func (r resumable) open(events event.Sink) *runner.Session {
	r.t.Helper()
	linked := runner.Linked{Self: filepath.Join(binDir, "muster"), Modules: modules.All(), Bundled: std.Plugin()}
	session, err := runner.Open(linked, runner.Request{
		Playbooks: []string{
			r.path("play.yml"),
		},
		Inventories: []string{r.path("hosts")},
		Secrets:     mask.NewSet(),
		Sink:        events,
	})
	if err == nil {
		err = session.LoadInventory(context.Background())
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return session
}

func (r resumable) converge(id string, journal *memoryJournal) (*lastEvents, error) {
	r.t.Helper()
	events := &lastEvents{}
	session := r.open(events)
	defer session.Close()
	session.Compiler.Catalog = r.nodes.Compiler.Catalog
	plan, err := session.Compile()
	if err != nil {
		r.t.Fatal(err)
	}
	e := session.Engine()
	e.RunID = id
	e.Journal = journal
	e.Nodes = calls.Direct{Streams: r.nodes.Streams(), Journal: journal}
	_, err = e.Run(context.Background(), plan)
	return events, err
}

// takeState returns what the run left on the hosts, and clears it away.
func (r resumable) takeState() map[string]string {
	state := map[string]string{}
	entries, _ := os.ReadDir(r.path("state"))
	for _, entry := range entries {
		state[entry.Name()] = r.read("state/" + entry.Name())
	}
	if err := errors.Join(os.RemoveAll(r.path("state")), os.Mkdir(r.path("state"), 0o755)); err != nil {
		r.t.Fatal(err)
	}
	return state
}

func newResumable(t *testing.T, project map[string]string) resumable {
	r := resumable{workspace: newWorkspace(t, project)}
	r.nodes = r.open(&lastEvents{})
	t.Cleanup(func() { r.nodes.Close() })
	r.takeState()
	return r
}

func newJournal(failAt int, storeLast bool) *memoryJournal {
	return &memoryJournal{
		outcomes:  map[task.ID]*task.Outcome{},
		calls:     map[string]map[int]calls.Record{},
		failAt:    failAt,
		storeLast: storeLast,
	}
}

func TestARunResumesFromEveryJournalWrite(t *testing.T) {
	heavy(t, "it crashes a run at every write")
	t.Parallel()
	r := newResumable(t, resumeProject)
	whole := newJournal(0, false)
	want, err := r.converge("whole", whole)
	wantState := r.takeState()
	const common = "first\ntry\ntry\nbounce 17\n"
	if err != nil || !reflect.DeepEqual(wantState, map[string]string{
		"a":        common + "once\nincluded a 1\nincluded a 2\nguarded\nleft\ninner\nstop\nlast\njob\n",
		"b":        common + "included b 1\nincluded b 2\nguarded\nrescued 1\nstop\nlast\njob\n",
		"a-c":      "last shared\njob\n",
		"a.merged": "17\n17", "b.merged": "17\n17",
	}) {
		t.Fatalf("the uninterrupted run left %q, %v\n%s", wantState, err, want.said)
	}

	step := 1
	if racing() { // Three days then cover every write.
		step = 3
	}
	for failAt := 1 + *day%step; failAt <= whole.writes; failAt += step {
		for _, storeLast := range []bool{false, true} {
			id := fmt.Sprint(failAt, storeLast)
			journal := newJournal(failAt, storeLast)
			// Polling the job may take fewer writes this time.
			_, err := r.converge(id, journal)
			if !errors.Is(err, errCrashed) && (err != nil || journal.writes >= failAt) {
				t.Fatalf("%s: the first run ended with %v", id, err)
			}
			journal.failAt = 0
			got, err := r.converge(id, journal)
			state := r.takeState()
			if err != nil || !reflect.DeepEqual(state, wantState) || !reflect.DeepEqual(got.recap, want.recap) {
				t.Fatalf("%s: %v\nstate %q\nrecap %+v\nwant  %+v\n%s", id, err, state, got.recap, want.recap, got.said)
			}
			wantNone(t, got.said, "born-on-node")
		}
	}
}

func TestACallWhoseExecutorHasGoneIsNotRunAgain(t *testing.T) {
	t.Parallel()
	r := newResumable(t, map[string]string{
		"hosts":    "a ansible_connection=local",
		"play.yml": "- hosts: all\n  gather_facts: false\n  tasks:\n    - shell: echo ran >>{{ playbook_dir }}/state/a\n",
	})
	const resultOfTheCall = 4 // After the play's hosts, its heading, and the call itself.
	journal := newJournal(resultOfTheCall, false)
	if _, err := r.converge("run", journal); !errors.Is(err, errCrashed) {
		t.Fatal(err)
	}
	r.nodes.Close()
	journal.failAt = 0
	events, err := r.converge("run", journal)
	if log := r.takeState()["a"]; err != nil || log != "ran\n" || !strings.Contains(events.said, "outcome unknown") {
		t.Errorf("got %q, %v, %s", log, err, events.said)
	}
}
