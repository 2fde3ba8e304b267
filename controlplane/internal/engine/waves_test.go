package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/enginetest"
)

// evenWaves is a scheduler whose waves all have one size, and which allows any failure.
type evenWaves struct {
	size    int
	leftOut map[string]string
	owed    map[string][]string

	waves   [][]string
	reports []engine.WaveReport
	prompts []engine.Prompt
}

func (s *evenWaves) BeginPlay(_ context.Context, play engine.Play) (engine.Schedule, error) {
	hosts := slices.DeleteFunc(slices.Clone(play.Hosts), func(name string) bool { return s.leftOut[name] != "" })
	size := s.size
	if play.Whole {
		size = max(1, len(hosts))
	}
	s.waves = slices.Collect(slices.Chunk(hosts, size))
	schedule := engine.Schedule{Waves: len(s.waves), LeftOut: s.leftOut}
	if play.Gathers {
		schedule.Gather = hosts
	}
	return schedule, nil
}

func (s *evenWaves) BeginWave(_ context.Context, _, number int) (engine.Wave, error) {
	return engine.Wave{Hosts: s.waves[number], Owed: s.owed}, nil
}

func (s *evenWaves) EndWave(report engine.WaveReport) error {
	s.reports = append(s.reports, report)
	return nil
}

func (*evenWaves) BeginTask(engine.Attempt, func()) {}
func (*evenWaves) AfterEachPause(func())            {}
func (*evenWaves) EndTask(string)                   {}
func (*evenWaves) Idle(_ string, wait func())       { wait() }

func (s *evenWaves) Confirm(_ context.Context, prompt engine.Prompt) error {
	s.prompts = append(s.prompts, prompt)
	return nil
}

func (s *evenWaves) last() engine.WaveReport { return s.reports[len(s.reports)-1] }

// play begins one on all hosts that gathers no facts.
const play = "- hosts: all\n  gather_facts: false\n"

func run(t *testing.T, rig *enginetest.Rig, scheduler engine.Scheduler) engine.Verdict {
	t.Helper()
	rig.Engine.Scheduler = scheduler
	verdict, err := rig.Engine.Run(t.Context(), rig.Plan)
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

func site(t *testing.T, playbook string) *enginetest.Rig {
	return enginetest.New(t, map[string]string{"site.yml": playbook})
}

func sorted(notes string) []string { return slices.Sorted(strings.FieldsSeq(notes)) }

// Whatever the waves, each of these must do on the nodes what it does without them.
var sameInAnyWaves = map[string]string{
	"run_once gives later waves its result": play + `  tasks:
    - {note: once, run_once: true, register: first}
    - note: "{{ first.stdout }}/{{ hostvars.d.first.stdout }}"`,
	"serial repeats run_once": play + `  serial: 3
  tasks:
    - note: "{{ ansible_play_batch | join }}/{{ ansible_play_hosts_all | join }}"
      run_once: true`,
	"an earlier wave is seen as it was at this task": play + `  tasks:
    - note: "{{ hostvars.a.phase | default('none') }}"
    - {note: early, register: phase}
    - note: "{{ hostvars.a.phase.stdout }}"
    - {note: late, register: phase}`,
	"a later wave is seen as it is before a task sets it": play + `  tasks:
    - note: "{{ hostvars.d.role | default('none') }}"
    - set_fact: {role: web}`,
	"a later batch is not in lock step anyway": play + `  serial: 1
  tasks:
    - set_fact: {role: web}
    - note: "{{ hostvars.d.role | default('none') }}"`,
	"what the play does not set can be read of any host": play + `  tasks:
    - {note: x, register: result}
    - note: "{{ groups.all | map('extract', hostvars, 'inventory_hostname') | join }}"
    - note: "{{ groups.all | map('extract', hostvars) | map(attribute='inventory_hostname') | join }}"
    - note: "{{ hostvars | dict2items | map(attribute='value.inventory_hostname') | join }}"
    - note: "{{ hostvars.values() | selectattr('inventory_hostname', 'eq', 'd') | list | length }}"`,
	"the first host ends the play for later waves at the same point": play + `  serial: 3
  tasks:
    - note: before
    - {meta: end_play, when: inventory_hostname == 'a'}
    - note: after`,
	"only the first host can end the play": play + `  tasks:
    - {meta: end_play, when: inventory_hostname == 'c'}
    - note: after`,
	"a fatal error sends later waves to the rescue": play + `  any_errors_fatal: true
  tasks:
    - block:
        - note: {text: try, fail: "{{ inventory_hostname == 'a' }}"}
        - note: never
      rescue:
        - note: rescued`,
	"hosts and groups last for later plays": play + `  tasks:
    - add_host: {name: e, groups: new}
    - group_by: {key: "in_{{ inventory_hostname in ['a', 'd'] }}"}
    - note: first
- {hosts: "new,in_True", gather_facts: false, tasks: [{note: second}]}`,
}

func TestWavesDoNotChangeWhatAPlaybookDoes(t *testing.T) {
	for name, playbook := range sameInAnyWaves {
		t.Run(name, func(t *testing.T) {
			plain := site(t, playbook)
			run(t, plain, nil)
			for size := 1; size <= 3; size++ {
				inWaves := site(t, playbook)
				run(t, inWaves, &evenWaves{size: size})
				if plain.Notes() == "" || !slices.Equal(sorted(inWaves.Notes()), sorted(plain.Notes())) {
					t.Errorf("in waves of %d: %s\nwithout: %s\n%s", size, inWaves.Notes(), plain.Notes(),
						inWaves.Failures())
				}
			}
		})
	}
}

func TestAPlayEndsOnAllItsHostsBeforeTheNextBegins(t *testing.T) {
	rig := site(t, `
- {hosts: a, gather_facts: false, tasks: [{note: enter}]}
- {hosts: "b,c,d", gather_facts: false, serial: 2, tasks: [{note: one}, {note: two}]}
- {hosts: a, gather_facts: false, tasks: [{note: leave}]}`)
	run(t, rig, &evenWaves{size: 3})
	if want := "a:enter b:one c:one b:two c:two d:one d:two a:leave"; rig.Notes() != want {
		t.Errorf("got %s", rig.Notes())
	}
}

func TestReadingWhatALaterWaveHasYetToSetFails(t *testing.T) {
	const read = "\n    - note: \"{{ %s }}\""
	for _, tasks := range []string{
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "hostvars.d.x | default(0)"),
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "hostvars.d.x is defined"),
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "'x' in hostvars.d"),
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "hostvars.d.get('x', 0)"),
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "hostvars.d | to_json"),
		"- set_fact: {x: 1}" + strings.ReplaceAll(read, "%s", "hostvars.values() | selectattr('x', 'defined') | list | length"),
		"- {set_fact: {x: 1}, when: inventory_hostname == 'd'}" + strings.ReplaceAll(read, "%s", "hostvars.d.x | default(0)"),
		"- {debug: {}, register: x}" + strings.ReplaceAll(read, "%s", "groups.all | map('extract', hostvars, 'x') | select('defined') | list"),
		"- setup:" + strings.ReplaceAll(read, "%s", "hostvars.d.ansible_facts.hostname | default('')"),
		"- group_by: {key: 'g_{{ inventory_hostname }}'}" + strings.ReplaceAll(read, "%s", "groups.g_d | default([])"),
	} {
		rig := site(t, play+"  any_errors_fatal: true\n  tasks:\n    "+tasks)
		run(t, rig, &evenWaves{size: 1})
		if !strings.Contains(rig.Failures(), "in an earlier play") {
			t.Errorf("%s\nran %s, and said %q", tasks, rig.Notes(), rig.Failures())
		}
	}
}

func TestReadingWhatAHostThatWasLeftOutWouldHaveSetFails(t *testing.T) {
	rig := site(t, `
- {hosts: d, gather_facts: false, tasks: [{note: x}, {set_fact: {port: 1}}]}
- {hosts: a, gather_facts: false, tasks: [{note: "{{ hostvars.d.port | default(2) }}"}]}`)
	run(t, rig, &evenWaves{size: 1, leftOut: map[string]string{"d": "is held"}})
	if rig.Notes() != "" || !strings.Contains(rig.Failures(), "has not done so on d, which is held") {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}

func TestWhatStopsARunStopsItsLaterWaves(t *testing.T) {
	const failOnB = "  tasks:\n    - note: {text: x, fail: \"{{ inventory_hostname == 'b' }}\"}\n"
	for _, c := range []struct{ playbook, notes, halt string }{
		{play + "  any_errors_fatal: true\n" + failOnB, "a:x b:x", "any_errors_fatal"},
		{play + "  max_fail_percentage: 24\n" + failOnB, "a:x b:x", "max_fail_percentage"},
		{play + "  max_fail_percentage: 25\n" + failOnB, "a:x b:x c:x d:x", ""},
		{play + "  serial: 1\n" + failOnB, "a:x b:x", "every host of a batch"},
		{play + "  tasks: [{note: {text: x, fail: true}}]\n" + play + "  tasks: [{note: y}]", "a:x b:x c:x d:x", "every host of the play"},
		{play + "  tasks: [{note: {text: x, fail: true}, run_once: true}]", "a:x", "runs once for all hosts"},
	} {
		rig := site(t, c.playbook)
		waves := &evenWaves{size: 1}
		verdict := run(t, rig, waves)
		if rig.Notes() != c.notes || !strings.Contains(waves.last().Halt, c.halt) ||
			verdict.Complete != (c.halt == "") {
			t.Errorf("%s\nran %s, and halted with %q", c.playbook, rig.Notes(), waves.last().Halt)
		}
	}
}

func TestFactsComeFirstAndAHostThatIsAwayGivesThemInItsWave(t *testing.T) {
	rig := site(t, "- hosts: all\n  tasks: [{note: '{{ hostvars.d.ansible_hostname }}'}]")
	rig.Away = func(host string, impatient bool) bool { return host == "c" && impatient }
	verdict := run(t, rig, &evenWaves{size: 2})
	want := "a:setup b:setup d:setup a:d b:d c:setup c:d d:d"
	if rig.Notes() != want || verdict.Unreachable || rig.Failures() != "" {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}

func TestAHandlerStaysOwedUntilItHasRunToItsEnd(t *testing.T) {
	rig := site(t, play+`  tasks:
    - {note: x, notify: restart, when: inventory_hostname != 'd'}
    - {fail: {}, when: inventory_hostname == 'a'}
  handlers:
    - {name: restart, note: {text: restart, fail: "{{ inventory_hostname == 'b' }}"}}`)
	waves := &evenWaves{size: 4, owed: map[string][]string{"d": {"restart", "defined elsewhere"}}}
	run(t, rig, waves)
	var owed []string
	for _, host := range waves.last().Hosts {
		owed = append(owed, strings.Join(host.Owed, "+"))
	}
	if !slices.Equal(owed, []string{"restart", "restart", "", "defined elsewhere"}) ||
		!strings.HasSuffix(rig.Notes(), "d:restart") {
		t.Errorf("it ran %s, and left %q owed", rig.Notes(), owed)
	}
}

func TestEachWaveWaitsAtAPromptUnlessItRunsOnce(t *testing.T) {
	rig := site(t, play+`  tasks:
    - pause: {prompt: each}
    - {pause: {prompt: once}, run_once: true}
    - note: x`)
	waves := &evenWaves{size: 2}
	run(t, rig, waves)
	var asked []string
	for _, prompt := range waves.prompts {
		asked = append(asked, prompt.Text)
	}
	if !slices.Equal(asked, []string{"each", "once", "each"}) {
		t.Errorf("it asked %q", asked)
	}
}

func TestAForecastTellsWholePlaysAndThoseThatMayChange(t *testing.T) {
	rig := site(t, `
- {hosts: localhost, tasks: [{note: x}]}
- {hosts: all, tasks: [{add_host: {name: e}}]}
- {hosts: all, tasks: [{include_tasks: "{{ file }}"}]}`)
	plays, err := rig.Engine.Forecast(t.Context(), rig.Plan)
	if err != nil || !plays[0].Whole || !plays[1].Whole || plays[2].Whole || plays[1].Provisional ||
		!plays[2].Provisional {
		t.Errorf("got %+v, %v", plays, err)
	}
}

func TestAReportSaysWhetherAHostWasTriedAndMayHaveChanged(t *testing.T) {
	for tasks, want := range map[string]struct{ tried, touched bool }{
		"{note: x}":                                                      {true, true},
		"{note: x, changed_when: 1 > 2}":                                 {true, false},
		"{note: x, changed_when: false}":                                 {true, false},
		"{note: x, when: false}, {setup: }":                              {false, false},
		"{meta: end_host}, {note: x}":                                    {false, false},
		"{note: x, changed_when: false}, {meta: end_host}":               {false, false},
		"{note: x, changed_when: false}, {note: y, when: false}":         {false, false},
		"{note: x, delegate_to: d}":                                      {true, true},
		"{note: x, delegate_to: d}, {note: y, when: false}":              {false, true},
		"{note: {fail: true}, ignore_errors: true}":                      {false, true},
		"{note: {fail: true}, changed_when: false}":                      {true, true},
		"{note: {fail: true}, changed_when: false, ignore_errors: true}": {true, false},
	} {
		waves := &evenWaves{size: 4}
		run(t, site(t, play+"  tasks: ["+tasks+"]"), waves)
		if got := waves.last().Hosts[0]; got.Tried != want.tried || got.Touched != want.touched {
			t.Errorf("%s: want %+v, got %+v", tasks, want, got)
		}
	}
}

func TestARunOnceTaskThatWavesTakeAheadOfHostsIsWarnedOf(t *testing.T) {
	const once = "{note: unlock, run_once: true}"
	for tasks, warns := range map[string]bool{"{note: deploy}, " + once: true, once + ", " + once + ", {note: x}": false} {
		rig := site(t, play+"  tasks: ["+tasks+"]")
		run(t, rig, &evenWaves{size: 1})
		if said := rig.Messages(); strings.Contains(said, "move it to a later play") != warns {
			t.Errorf("%s said %q", tasks, said)
		}
	}
}

func TestARunOnceChangeIsNotDecidedOtherwiseForAnotherFirstHost(t *testing.T) {
	const probe = "{note: probe, changed_when: false, register: r}, "
	for condition, fails := range map[string]bool{
		"inventory_hostname == groups.all[0]": true,
		"inventory_hostname == 'b'":           true,
		"r is defined":                        false,
		"r.stdout == 'probe'":                 false,
	} {
		rig := site(t, play+"  tasks: ["+probe+`{note: migrate, run_once: true, when: "`+condition+`"}]`)
		run(t, rig, &evenWaves{size: 1, leftOut: map[string]string{"a": "is held"}})
		refused := strings.Contains(rig.Failures(), "than for a, which is first in the play")
		if refused != fails || strings.Contains(rig.Notes(), "migrate") == fails {
			t.Errorf("%s: it ran %s, and said %q", condition, rig.Notes(), rig.Failures())
		}
	}
}

func TestTheRunsTimeLimitHoldsForAllTriesAndItemsOfATask(t *testing.T) {
	const poll = "{note: x, until: false, retries: 3, delay: 0.04"
	for task, timesOut := range map[string]bool{
		poll + "}":              true,
		poll + ", timeout: 10}": false,
		"{note: x, until: r.attempts == 2, register: r, delay: 0.04, loop: [1, 2, 3, 4]}": true,
	} {
		synctest.Test(t, func(t *testing.T) {
			rig := site(t, "- {hosts: a, gather_facts: false, tasks: ["+task+"]}")
			rig.Engine.Options.Timeout = 100 * time.Millisecond
			run(t, rig, &evenWaves{size: 1})
			if got := strings.Count(rig.Failures(), "Timed out after 0.1 second"); got > 1 || (got == 1) != timesOut {
				t.Errorf("%s ran %s, and said %q", task, rig.Notes(), rig.Failures())
			}
		})
	}
}

func TestATryThatHasTimedOutIsTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rig := site(t, "- {hosts: a, gather_facts: false, tasks: [{note: {fail: true}, retries: 3, delay: 0, timeout: 0.01}]}")
		rig.Away = func(string, bool) bool {
			time.Sleep(50 * time.Millisecond)
			return false
		}
		run(t, rig, nil)
		if rig.Notes() != "a:" || !strings.Contains(rig.Failures(), "Timed out") {
			t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
		}
	})
}
