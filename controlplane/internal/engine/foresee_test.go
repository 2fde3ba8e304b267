package engine_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

var (
	foresightSeed  = flag.Uint64("seed", 1, "chooses the playbooks that are run with and without observing ahead")
	foresightCases = flag.Int("playbooks", 6, "how many of them")
)

// farRun runs a playbook on hosts that are all one real executor, so that they share their files.
type farRun struct {
	t      *testing.T
	dir    string
	client *execstream.Client
	// older makes the node pass over the calls that are sent ahead.
	older bool

	mu sync.Mutex
	// trips counts the calls that travelled, and sent spells them.
	trips  int
	sent   strings.Builder
	events []string
}

func newFarRun(t *testing.T, playbook string) *farRun {
	r := &farRun{t: t, dir: t.TempDir()}
	r.write("site.yml", strings.ReplaceAll(playbook, "@", r.dir))
	secrets := mask.NewSet()
	node := executor.New(modules.All(), secrets)
	ours, theirs := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { _ = execstream.Serve(t.Context(), theirs, theirs, node, secrets) })
	greeting := bufio.NewReader(ours)
	_, _ = greeting.ReadString('\n')
	_, _ = greeting.ReadString('\n')
	client, err := execstream.Connect(t.Context(), ours, mask.NewSet(), nil)
	r.check(err)
	r.client = client
	t.Cleanup(func() {
		client.Close()
		serving.Wait()
		node.Close()
	})
	return r
}

func (r *farRun) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *farRun) write(name, content string) {
	r.check(os.MkdirAll(filepath.Dir(filepath.Join(r.dir, name)), 0o700))
	r.check(os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o644))
}

func (r *farRun) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(content)
}

// run has one host work at a time, so that events have one order. It returns them.
func (r *farRun) run(hosts string, options task.Options, scheduler engine.Scheduler) string {
	r.t.Helper()
	r.trips, r.events = 0, nil
	r.sent.Reset()
	request := runner.Request{
		Playbooks:   []string{filepath.Join(r.dir, "site.yml")},
		Inventories: []string{hosts + ","},
		Secrets:     mask.NewSet(),
		Sink:        r,
		Options:     engine.Options{Options: options, Forks: 1},
	}
	session, err := runner.Open(runner.Linked{Modules: modules.All()}, request)
	r.check(err)
	defer session.Close()
	r.check(session.LoadInventory(r.t.Context()))
	plan, err := session.Compile()
	r.check(err)
	e := session.Engine()
	e.Nodes, e.Scheduler = r, scheduler
	_, err = e.Run(r.t.Context(), plan)
	r.check(err)
	return strings.ReplaceAll(strings.Join(r.events, "\n"), r.dir, "@")
}

func (r *farRun) Emit(e event.Event) {
	switch e := e.(type) {
	case event.TaskStart:
		r.events = append(r.events, fmt.Sprint("TASK ", e.Task.Name, " ", e.Task.Position))
	case event.Message:
		r.events = append(r.events, e.Text.String())
	case *event.Result:
		line := fmt.Sprint(e.Status, " ", e.Host, " ", e.Label, e.Changes, e.Notified, e.Diffs, e.Assumptions)
		if e.Speaks {
			line += value.Repr(e.Values.Get())
		}
		r.events = append(r.events, line)
	}
}

func (r *farRun) Greet(context.Context, transport.Target) (*executorv1.Hello, error) {
	return r.client.Hello, nil
}

func (*farRun) Reset(transport.Target) {}

func (r *farRun) Deliver(ctx context.Context, delivery calls.Delivery) (calls.Answer, error) {
	r.mu.Lock()
	r.trips++
	r.sent.WriteString(prototext.Format(delivery.Call))
	r.mu.Unlock()
	if r.older {
		delivery.Call.Ahead = nil
	}
	result, err := r.client.Call(ctx, delivery.Call, delivery.Hooks)
	return calls.Answer{Result: result, Acknowledge: func() { r.client.Acknowledge(delivery.Call.GetId()) }}, err
}

var (
	observing = task.Options{}
	stepwise  = task.Options{Observing: task.ObserveNever}
)

func playOf(tasks ...string) string {
	return play + "  handlers: [{name: h, shell: echo handled >> @/log}]\n  tasks:\n    - " + strings.Join(tasks, "\n    - ")
}

// settled is a task that has nothing to do from its second run on.
func settled(i int) string { return fmt.Sprintf("copy: {content: same, dest: '@/f%d'}", i) }

func settledRun(count int) (tasks []string) {
	for i := range count {
		tasks = append(tasks, settled(i))
	}
	return tasks
}

func TestConvergedTasksShareRoundTrips(t *testing.T) {
	var decisions, oneInTwenty []string
	for i := range 20 {
		decisions = append(decisions, fmt.Sprintf("{stat: {path: '@/site.yml', get_mime: false}, register: s%d}", i),
			fmt.Sprintf("{%s, when: s%d.stat.exists}", settled(i), i))
	}
	for range 5 {
		oneInTwenty = append(oneInTwenty, append(settledRun(19), "file: {path: '@/touched', state: touch}")...)
	}
	inBlock := "block: [{" + strings.Join(settledRun(20), "}, {") + "}]\n      always: [{ping: }]\n      rescue: [{ping: }]"
	for name, c := range map[string]struct {
		tasks []string
		most  int
	}{
		"plain tasks":           {settledRun(100), 4},
		"one in twenty changes": {oneInTwenty, 10},
		"a loop":                {[]string{"{copy: {content: x, dest: '@/f{{ item }}'}, loop: '{{ range(40) }}', until: true}"}, 3},
		"a tree":                {[]string{"copy: {src: tree, dest: '@/copy'}"}, 3},
		"blocks":                {[]string{inBlock, inBlock}, 3},
		"decisions":             {decisions, 9},
		"a hidden loop":         {[]string{"{ping: {data: '{{ item }}'}, loop: '{{ range(40) }}', until: true, no_log: true}"}, 3},
		"one hidden task":       {slices.Concat(settledRun(5), []string{"{ping: , no_log: true}"}, settledRun(5)), 3},
		"facts and asserts and skipped commands": {slices.Concat(settledRun(2), []string{
			"set_fact: {name: f0}", "assert: {that: name == 'f0'}", "debug: {var: name}", "{command: 'false', when: false}",
			"copy: {content: same, dest: '@/{{ name }}'}", "command: {cmd: 'false', creates: '@/f0'}",
		}), 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFarRun(t, playOf(c.tasks...))
			for i := range 30 {
				r.write(fmt.Sprint("files/tree/", i), "leaf")
			}
			r.run("a", stepwise, nil)
			want := r.run("a", stepwise, nil)
			all := r.trips
			if got := r.run("a", observing, nil); got != want || r.trips > c.most || strings.Contains(got, "failed") {
				t.Errorf("%d of %d round trips are left, and not %d:\n%s\nwithout:\n%s", r.trips, all, c.most, got, want)
			}
		})
	}
}

func TestAFirstRunGuessesNothing(t *testing.T) {
	r := newFarRun(t, playOf(settledRun(30)...))
	r.run("a", observing, nil)
	if strings.Contains(r.sent.String(), "ahead") {
		t.Errorf("calls were sent ahead in vain:\n%s", &r.sent)
	}
}

func TestANodeThatObservesNothingIsSeldomAsked(t *testing.T) {
	r := newFarRun(t, playOf(slices.Repeat([]string{"ping:"}, 200)...))
	r.older = true
	r.run("a", observing, nil)
	if guessed := strings.Count(r.sent.String(), "ahead:"); guessed == 0 || guessed > r.trips || r.trips != 200 {
		t.Errorf("%d calls were guessed in %d round trips", guessed, r.trips)
	}
}

func TestNothingWithAnEffectIsDoneEarlyOrTwice(t *testing.T) {
	for name, acting := range map[string]string{
		"a command":       "shell: echo acted >> @/log",
		"a quiet command": "{shell: echo acted >> @/log, changed_when: false}",
		"a shell guard":   "{ping: , not_if: echo acted >> @/log}",
		"a lookup":        `ping: {data: "{{ lookup('pipe', 'echo acted >> @/log') }}"}`,
		"a loop's lookup": `{ping: , with_lines: "echo acted >> @/log; echo one"}`,
		"a condition":     `{command: "true", when: "lookup('pipe', 'echo acted >> @/log') == 'no'"}`,
		"a template":      "template: {src: acting.j2, dest: '@/empty'}",
		"a handler":       "{ping: , changed_when: true, notify: h}\n    - meta: flush_handlers",
	} {
		t.Run(name, func(t *testing.T) {
			const look = "{stat: {path: '@/log', get_mime: false}, register: log}"
			r := newFarRun(t, playOf("ping:", "ping:", look, "assert: {that: not log.stat.exists}",
				"ping:", acting, look, "assert: {that: log.stat.exists}"))
			r.write("templates/acting.j2", "{{ lookup('pipe', 'echo acted >> "+r.dir+"/log') }}")
			r.write("empty", "")
			events := r.run("a", observing, nil)
			if strings.Contains(events, "failed") || strings.Count(r.read("log"), "\n") != 1 {
				t.Errorf("it has left %q:\n%s", r.read("log"), events)
			}
		})
	}
}

// Some modules act as they plan, and report no change. The programs that they run here only note that they have run.
func TestWhatActsWithoutAChangeWaitsForItsTurnAndVoidsWhatWasObserved(t *testing.T) {
	for _, acting := range []string{
		"systemd_service: {daemon_reload: true}",
		"systemd_service: {daemon_reexec: true}",
		"service: {use: systemd, name: a, daemon_reload: true}",
		"apt: {update_cache: true}",
		"apt: {name: dpkg, state: latest}",
		"iptables: {chain: INPUT, table: security, state: absent}",
		"debconf: {name: a, question: a/b, vtype: password, value: ''}",
		"package: {use: apt, name: dpkg, update_cache: true}",
	} {
		// With the second condition the task is left out of the guess, and those after it are observed before it.
		for _, condition := range []string{"true", "before is defined"} {
			t.Run(acting+" when "+condition, func(t *testing.T) {
				if _, err := os.Stat("/var/lib/dpkg/status"); err != nil && strings.Contains(acting, "apt") {
					t.Skip("apt needs a Debian system")
				}
				tables, _ := os.ReadFile("/proc/net/ip_tables_names")
				if strings.Contains(string(tables), "security") && strings.Contains(acting, "iptables") {
					t.Skip("this machine has set up the table already")
				}
				const look = "stat: {path: '@/log', get_mime: false}"
				r := newFarRun(t, playOf("ping:", "ping:", "ping:", "{"+look+", register: before}",
					"{"+acting+", environment: {PATH: '@/bin'}, when: "+condition+"}", "{"+look+", register: after}",
					"assert: {that: [not before.stat.exists, after.stat.exists]}",
					"ping:", "ping:", "{ping: , failed_when: true}", // The host gets no further.
					"{"+acting+", environment: {PATH: '@/bin'}}"))
				script := "#!/bin/sh\ncase $0$* in\n*-show*) echo '* a/b:';;\n*-communicate) echo 0;;\nesac\n" +
					"case $0$* in *daemon-*|*\\ update|*--simulate*|*-t\\ security*|*-communicate) echo acted >> " + r.dir + "/log;; esac\n"
				for _, program := range []string{
					"systemctl", "apt-get", "apt-mark", "iptables", "debconf-show", "debconf-communicate",
				} {
					r.write("bin/"+program, script)
					r.check(os.Chmod(filepath.Join(r.dir, "bin", program), 0o700))
				}
				events := r.run("a", observing, nil)
				if !strings.Contains(events, "All assertions passed") || r.read("log") != "acted\n" {
					t.Errorf("it has left %q:\n%s", r.read("log"), events)
				}
			})
		}
	}
}

// wantHeldBack checks that calls were sent ahead, and that no call has held the text.
func (r *farRun) wantHeldBack(text string) {
	r.t.Helper()
	if sent := r.sent.String(); strings.Contains(sent, text) || !strings.Contains(sent, "ahead") {
		r.t.Errorf("the node was sent:\n%s", sent)
	}
}

func TestANodeIsSentNothingOfATaskThatItMayNotReach(t *testing.T) {
	const secretTask = "copy: {content: only-for-some, dest: '@/secret'}"
	const ask = "{stat: {path: '@/none'}, register: s}"
	for name, tasks := range map[string][]string{
		"its condition":     {ask, "{" + secretTask + ", when: s.stat.exists | default(true)}"},
		"a fact from it":    {ask, "set_fact: {go: '{{ s.stat.exists }}'}", "{" + secretTask + ", when: go | default(true)}"},
		"through hostvars":  {ask, "{" + secretTask + ", when: hostvars.a.s is not defined}"},
		"an assert":         {"assert: {that: false}", secretTask},
		"an open assert":    {ask, "assert: {that: s is not defined}", secretTask},
		"an open fail":      {ask, "{fail: , when: s is defined}", secretTask},
		"the host's end":    {"meta: end_host", secretTask},
		"a delegated check": {"{slurp: {src: '@/none'}, delegate_to: b}", secretTask},
		"always":            {"{block: [{fail: }], always: [{ping: }, {ping: }, {ping: }]}", secretTask},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFarRun(t, playOf(append([]string{"ping:", "ping:", "ping:"}, tasks...)...))
			r.run("a", observing, nil)
			r.wantHeldBack("only-for-some")
		})
	}
}

func TestNothingIsSentPastAStopThatDependsOnOtherHosts(t *testing.T) {
	const aborts = "{set_fact: {abort: true}, when: inventory_hostname == 'b'}"
	const ifAborted = "when: inventory_hostname == 'b' or hostvars.b.abort | default(false)"
	for name, tasks := range map[string][]string{
		"a quorum": {"{ping: , failed_when: inventory_hostname == 'b'}", "assert: {that: ansible_play_hosts | length == 2}"},
		"fail":     {aborts, "{fail: , " + ifAborted + "}"},
		"end_host": {aborts, "{meta: end_host, " + ifAborted + "}"},
	} {
		t.Run(name, func(t *testing.T) {
			last := "copy: {content: only-for-some, dest: '@/secret'}"
			r := newFarRun(t, playOf(slices.Concat([]string{"ping:", "ping:", "ping:"}, tasks, []string{last})...))
			r.run("a,b", observing, nil)
			r.wantHeldBack("only-for-some")
		})
	}
}

func TestASourceThatKeepsItsSizeAndTimeIsReadAnew(t *testing.T) {
	for _, observe := range []task.Observing{task.ObserveAlways, task.ObserveNever} {
		r := newFarRun(t, playOf("ping:", "ping:", "{shell: 'cp -p @/next @/current; touch @/done', args: {creates: '@/done'}}",
			"template: {src: '@/current', dest: '@/out'}"))
		built := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
		for name, content := range map[string]string{"current": "version=1", "next": "version=2", "out": "version=1"} {
			r.write(name, content)
			r.check(os.Chtimes(filepath.Join(r.dir, name), built, built))
		}
		time.Sleep(30 * time.Millisecond) // Nothing is cached of a younger file.
		r.run("a", task.Options{Observing: observe}, nil)
		if got := r.read("out"); got != "version=2" {
			t.Errorf("observing %s, the node has %s", observe, got)
		}
	}
}

// pausing holds back one task, and meanwhile somebody changes the node.
type pausing struct {
	evenWaves
	left   int
	during func()
	ended  func()
}

func (p *pausing) AfterEachPause(ended func()) { p.ended = ended }

func (p *pausing) BeginTask(_ engine.Attempt, waiting func()) {
	if p.left--; p.left == 0 {
		waiting()
		p.during()
		p.ended()
	}
}

func TestAPauseVoidsWhatWasObserved(t *testing.T) {
	r := newFarRun(t, playOf(settledRun(6)...))
	r.run("a", observing, nil)
	r.run("a", observing, &pausing{evenWaves: evenWaves{size: 1}, left: 4, during: func() { r.write("f4", "drifted") }})
	if r.read("f4") != "same" {
		t.Error("a file that was changed during a pause was taken for converged")
	}
}

func TestAProjectThatReadsAccessTimesHasNoFileReadEarly(t *testing.T) {
	const checksums = "find: {paths: '@/cache', get_checksum: true}"
	r := newFarRun(t, playOf("ping:", "ping:", "{stat: {path: '@/cache'}, register: dir}",
		"{find: {paths: '@/cache', age: 30d, age_stamp: atime}, when: dir.stat.exists, register: unused}",
		"{debug: {msg: '{{ unused.matched }} unused'}}", checksums))
	r.write("cache/old", "text")
	longAgo := time.Now().AddDate(0, 0, -40)
	r.check(os.Chtimes(filepath.Join(r.dir, "cache/old"), longAgo, longAgo))
	if events := r.run("a", observing, nil); !strings.Contains(events, "1 unused") {
		t.Errorf("the file had been read:\n%s", events)
	}

	r = newFarRun(t, playOf("ping:", "ping:", "ping: {data: 'noatime,relatime'}", checksums))
	r.run("a", observing, nil)
	if !strings.Contains(r.sent.String(), "ahead") {
		t.Error("the options of a mount have stopped observing ahead")
	}
}

// randomTask draws tasks on a few files that all hosts share, so that each often undoes or depends on another's work.
func randomTask(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	file := fmt.Sprintf("@/shared%d", random.IntN(4))
	name := fmt.Sprint("r", random.IntN(3))
	text := pick("one", "one", "one", "{{ inventory_hostname }}", "{{ "+name+".changed | default(0) }}", "{{ v | default(0) }}")
	var written string
	switch kind := random.IntN(24); {
	case kind < 9:
		written = settled(random.IntN(50))
	case kind < 11:
		written = fmt.Sprintf("copy: {content: '%s', dest: '%s'}", text, file)
	case kind < 13:
		written = fmt.Sprintf("lineinfile: {path: '%s', line: '%s', create: true}", file, text)
	case kind < 14:
		written = fmt.Sprintf("file: {path: '%s', state: absent}", file)
	case kind < 17:
		return fmt.Sprintf("block: [{slurp: {src: '%s'}, register: %s, ignore_errors: true}, {debug: {msg: '{{ %[2]s.content | default(0) }}'}}]", file, name)
	case kind < 18:
		written = fmt.Sprintf("shell: {cmd: 'echo {{ inventory_hostname }} >> %s; echo ran >> @/log', creates: '%s'}", file, file)
	case kind < 19:
		written = fmt.Sprintf("shell: 'echo quiet >> %s', changed_when: false", file)
	case kind < 20:
		written = fmt.Sprintf("set_fact: {v: '%s'}", text)
	case kind < 22:
		written = fmt.Sprintf("lineinfile: {path: '%s', line: '{{ item }}', create: true}, loop: [one, two, '%s', one]", file, text)
	case depth < 2:
		inner := func() string { return "{" + randomTask(random, depth+1) + "}" }
		return fmt.Sprintf("block: [%s, {slurp: {src: '%s'}}, %s], rescue: [%s], always: [%s]", inner(), file, inner(), inner(), inner())
	default:
		return "meta: flush_handlers"
	}
	return written + pick("", "", "", "", ", register: "+name, ", notify: h", ", delegate_to: b",
		", when: inventory_hostname != 'a'", ", when: "+name+".changed | default(false)", ", check_mode: true")
}

func TestObservingAheadChangesNoEventAndNoFile(t *testing.T) {
	trips := map[task.Observing]int{}
	for i := range *foresightCases {
		random := rand.New(rand.NewPCG(*foresightSeed, uint64(i)))
		tasks := make([]string, 30)
		for j := range tasks {
			tasks[j] = "{" + randomTask(random, 0) + "}"
		}
		hosts := []string{"b", "a,b", "a,b,c"}[i%3]
		story := func(choice task.Observing) (told string) {
			r := newFarRun(t, playOf(tasks...))
			for _, options := range []task.Options{{}, {Diff: true}, {Check: true}, {WhyRun: true}} {
				options.Observing = choice
				told += r.run(hosts, options, []engine.Scheduler{nil, &evenWaves{size: 2}}[i%2])
				told += fmt.Sprintf("\n%q\n", []string{r.read("log"), r.read("shared0"), r.read("shared1"), r.read("shared2")})
				trips[choice] += r.trips
			}
			return told
		}
		want, got := strings.Split(story(task.ObserveNever), "\n"), strings.Split(story(task.ObserveAlways), "\n")
		for line := range min(len(want), len(got)) {
			if want[line] != got[line] {
				t.Fatalf("case %d differs after:\n%s\nwith: %s\nwithout: %s\n%s", i,
					strings.Join(want[max(0, line-5):line], "\n"), got[line], want[line], playOf(tasks...))
			}
		}
	}
	t.Log(trips)
	if trips[task.ObserveAlways] > trips[task.ObserveNever]*9/10 {
		t.Errorf("so little was observed ahead that this shows nothing: %v", trips)
	}
}
