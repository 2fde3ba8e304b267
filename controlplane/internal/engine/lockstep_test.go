package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/enginetest"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// project has one play on all hosts. Keywords are the play's, and each task is one line of YAML.
func project(t *testing.T, keywords string, tasks []string) *enginetest.Rig {
	t.Helper()
	return enginetest.New(t, map[string]string{
		"site.yml":              "- hosts: all\n  " + keywords + "\n  tasks:\n    - " + strings.Join(tasks, "\n    - "),
		"x.yml":                 "x: 1",
		"more/x.yml":            "x: 1",
		"set.yml":               "- set_fact: {x: 1}",
		"item.yml":              "- note: '{{ item.inventory_hostname }}'",
		"group_vars/in_d.yml":   "x: 1",
		"group_vars/joined.yml": "x: 1",
		"group_vars/all.yml":    "derived: '{{ r.stdout | default(0) }}'\nagain: '{{ derived }}'",
	})
}

func note(expression string) string { return `note: "{{ ` + expression + ` }}"` }

const (
	noFacts  = "gather_facts: false"
	onD      = "when: inventory_hostname == 'd'"
	failOnD  = `{note: {text: try, fail: "{{ inventory_hostname == 'd' }}"}}`
	register = "{note: x, register: r}"
	entries  = "groups.all | map('extract', hostvars) | list"
	setXOnD  = `set_fact: {"{{ 'x' if inventory_hostname == 'd' else 'y' }}": 1}`
	groupByD = `group_by: {key: "{{ 'in_d' if inventory_hostname == 'd' else 'rest' }}"}`
	fetch    = `fetch: {src: /key, dest: "keys/{{ inventory_hostname }}.pub", flat: true}`
)

var readX = note("hostvars.d.x | default(0)")

func TestTheReadingTaskFailsWhereThePlaybookShowsWhatALaterWaveMaySet(t *testing.T) {
	for name, tasks := range map[string][]string{
		"set_fact in a rescue":     {"{block: [" + failOnD + "], rescue: [{set_fact: {x: 1}}]}", readX},
		"register in a rescue":     {"{block: [" + failOnD + "], rescue: [{block: [{debug: {}, register: x}]}]}", readX},
		"after a failure":          {"{block: [{fail: {}, when: inventory_hostname == 'a'}, {set_fact: {x: 1}}], rescue: [{" + readX + "}]}"},
		"a handler":                {"{note: x, notify: h, " + onD + "}", "meta: flush_handlers", readX},
		"a file of variables":      {"{include_vars: x.yml, " + onD + "}", readX},
		"a directory of variables": {"{include_vars: {dir: more}, " + onD + "}", readX},
		"variables under a name":   {"{include_vars: {file: '{{ f }}', name: x}, " + onD + "}", readX},
		"an include":               {"{include_tasks: set.yml, " + onD + "}", readX},

		"ignore_errors":    {"set_fact: {x: 1}", "{" + readX + ", ignore_errors: true}", "note: on"},
		"failed_when":      {"set_fact: {x: 1}", "{assert: {that: hostvars.d.x}, failed_when: false}", "note: on"},
		"debug":            {"set_fact: {x: 1}", "{debug: {var: hostvars.d.x}, ignore_errors: true}", "note: on"},
		"a rescue":         {"set_fact: {x: 1}", "{block: [{" + readX + ", loop: [1]}], rescue: [{note: rescued}]}"},
		"a lenient lookup": {"group_by: {key: g}", note("query('inventory_hostnames', 'g', errors='ignore')")},

		"a pattern":             {"group_by: {key: g}", note("query('inventory_hostnames', 'all:!g[0]')")},
		"a glob of groups":      {"group_by: {key: g1}", "{note: x, with_inventory_hostnames: 'g*'}"},
		"a group yet to exist":  {"group_by: {key: 'os_{{ inventory_hostname }}'}", note("query('inventory_hostnames', 'os_d')")},
		"the names of groups":   {"group_by: {key: 'os_{{ inventory_hostname }}'}", note("groups | list")},
		"a pattern of all":      {"group_by: {key: g}", note("query('inventory_hostnames', 'all')")},
		"a parent":              {"group_by: {key: g, parents: p}", note("groups.p")},
		"ungrouped":             {"group_by: {key: g}", note("groups.ungrouped")},
		"group_names":           {"{group_by: {key: g}, " + onD + "}", note("hostvars.d.group_names")},
		"a variable of a group": {"group_by: {key: joined}", readX},

		"the names of variables":  {"{set_fact: {x: 1}, when: inventory_hostname == 'a'}", note("'x' in hostvars.d.keys()")},
		"those of an item":        {"{set_fact: {x: 1}, when: inventory_hostname == 'a'}", "{" + note("item | list") + `, loop: "{{ [hostvars.d] }}"}`},
		"an item's variable":      {register, "{" + note("item.r | default(0)") + `, loop: "{{ [hostvars.d] }}"}`},
		"what derives from it":    {register, "{" + note("item.again") + `, loop: "{{ [hostvars.d] }}"}`},
		"a whole item":            {register, "{" + note("item") + `, loop: "{{ [hostvars.d] }}"}`},
		"a registered item":       {register, `{note: x, loop: "{{ [hostvars.d] }}", register: s}`, note("s.results[0].item.r")},
		"a loop over variables":   {register, `{note: x, with_dict: "{{ hostvars.d }}"}`},
		"the same by dict2items":  {register, `{note: x, loop: "{{ hostvars.d | dict2items }}"}`},
		"a query of the variable": {register, note(entries + " | json_query('[?r].inventory_hostname')")},
		"a query of all of them":  {register, note(entries + " | json_query('[].to_string(@)')")},
		"a query of their names":  {register, note(entries + " | json_query('[].keys(@)')")},

		"fetched files": {fetch, note("query('fileglob', 'keys/*.pub')")},
	} {
		t.Run(name, func(t *testing.T) {
			rig := project(t, noFacts+"\n  handlers: [{name: h, set_fact: {x: 1}}]", tasks)
			verdict := run(t, rig, &evenWaves{size: 1})
			said, _, _ := strings.Cut(strings.TrimPrefix(rig.Failures(), "a: Failed as requested from task\n"), "\n")
			if !verdict.Hosts["a"].Failed || !strings.HasPrefix(said, "a: ") ||
				!strings.Contains(said, "in an earlier play") {
				t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
			}
		})
	}
}

// In these, nothing tells the first wave what d will do.
var unforeseeable = map[string][]string{
	"a computed name":       {setXOnD, readX},
	"a read in a condition": {setXOnD, "{note: x, when: hostvars.d.x is undefined}"},
	"a read of all variables": {
		`{include_vars: "{{ 'x' }}.yml", ` + onD + "}",
		note("hostvars.d | to_json | length > 0"),
	},
	"a read of an item":  {setXOnD, "{" + note("item.x | default(0)") + `, loop: "{{ [hostvars.d] }}"}`},
	"a computed include": {`{include_tasks: "{{ 'set' }}.yml", ` + onD + "}", readX},
	"a computed file":    {`{include_vars: "{{ 'x' }}.yml", ` + onD + "}", readX},
	"a module's fact": {
		"{setup: {report: {x: 1}}, " + onD + "}",
		note("hostvars.d.ansible_facts.x | default(0)"),
	},
	"handled failures": {"{block: [{" + setXOnD + ", ignore_errors: true}], rescue: [{note: rescued}]}", readX},
	"a delegated fact": {
		"{set_fact: {x: 1}, delegate_to: a, delegate_facts: true, " + onD + "}", note("hostvars.a.x | default(0)"),
	},
	"a fact that is delegated to the reader": {
		"{set_fact: {x: 1}, delegate_to: a, delegate_facts: true, " + onD + "}", note("x | default(0)"),
	},
	"the same among its facts": {
		"{set_fact: {x: 1, cacheable: true}, delegate_to: a, delegate_facts: true, " + onD + "}",
		note("ansible_facts.x | default(0)"),
	},
	"a computed group": {"add_host: {name: e, groups: in_d}", groupByD, note("groups.in_d")},
	"a pattern":        {groupByD, note("query('inventory_hostnames', 'in_*')")},
	"the order of all": {`group_by: {key: "{{ inventory_hostname in 'ad' }}"}`, note("groups.all | join")},
	"a group's value":  {groupByD, readX},
}

func TestAHostThatChangesWhatAnEarlierWaveHasReadStopsTheRun(t *testing.T) {
	for name, tasks := range unforeseeable {
		t.Run(name, func(t *testing.T) {
			rig := project(t, noFacts, tasks)
			waves := &evenWaves{size: 2}
			wantMisread(t, rig, waves, run(t, rig, waves))
		})
	}
}

func wantMisread(t *testing.T, rig *enginetest.Rig, waves *evenWaves, verdict engine.Verdict) {
	t.Helper()
	said := rig.Failures()
	blamed := strings.HasPrefix(said, "d: ") && strings.Contains(said, "in an earlier play")
	if verdict.Complete || !verdict.Hosts["d"].Failed || !blamed ||
		!strings.Contains(waves.last().Halt, "an earlier wave has read") {
		t.Errorf("it ran %s, said %q, and halted with %q", rig.Notes(), said, waves.last().Halt)
	}
}

func TestClearingFactsThatAnEarlierWaveHasReadStopsTheRun(t *testing.T) {
	for _, fact := range []string{"ansible_hostname", "ansible_facts.hostname"} {
		rig := project(t, "", []string{"{meta: clear_facts, " + onD + "}", note("hostvars.d." + fact + " | default(0)")})
		waves := &evenWaves{size: 2}
		wantMisread(t, rig, waves, run(t, rig, waves))
	}
}

func TestFactsThatAnEarlierWaveHasClearedAreSeenAsTheyWere(t *testing.T) {
	rig := project(t, "", []string{note("hostvars.a.ansible_hostname"), "meta: clear_facts"})
	run(t, rig, &evenWaves{size: 2})
	if !strings.HasSuffix(rig.Notes(), "a:a b:a c:a d:a") {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}

func TestHostsThatWalkAloneAreHeldToWhatEarlierWavesHaveRead(t *testing.T) {
	const free = noFacts + "\n  strategy: free"
	for _, name := range []string{"a computed name", "a computed include", "a module's fact"} {
		rig := project(t, free, unforeseeable[name])
		waves := &evenWaves{size: 2}
		wantMisread(t, rig, waves, run(t, rig, waves))
	}
	rig := project(t, free, []string{readX, "set_fact: {x: 1}"})
	if verdict := run(t, rig, &firstAlone{evenWaves{size: 2}}); verdict.Failed || !verdict.Complete {
		t.Errorf("a read that comes first ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}

// firstAlone makes waves of a, and then of d.
type firstAlone struct{ evenWaves }

func (*firstAlone) BeginWave(_ context.Context, _, number int) (engine.Wave, error) {
	return engine.Wave{Hosts: [][]string{{"a"}, {"d"}}[number]}, nil
}

// acrossBatches makes waves of a with c, and then of b with d.
type acrossBatches struct{ evenWaves }

func (*acrossBatches) BeginWave(_ context.Context, _, number int) (engine.Wave, error) {
	return engine.Wave{Hosts: [][]string{{"a", "c"}, {"b", "d"}}[number]}, nil
}

func TestReadsLastWhenWavesGoBackToABatch(t *testing.T) {
	rig := project(t, noFacts+"\n  serial: 2", []string{setXOnD, readX})
	waves := &acrossBatches{evenWaves{size: 2}}
	wantMisread(t, rig, &waves.evenWaves, run(t, rig, waves))
}

// memory is a journal that keeps only outcomes.
type memory map[task.ID]*task.Outcome

func (m memory) Outcome(id task.ID) (*task.Outcome, error) { return m[id], nil }

func (m memory) RecordOutcome(o *task.Outcome) error {
	m[o.ID] = o
	return nil
}

func (memory) Calls(string) map[int]calls.Record                { return nil }
func (memory) RecordCall(calls.Key, calls.Record) error         { return nil }
func (memory) RecordResult(calls.Key, *executorv1.Result) error { return nil }

// firstWaveOnly stops a run as a crash would.
type firstWaveOnly struct{ evenWaves }

func (s *firstWaveOnly) BeginWave(ctx context.Context, play, number int) (engine.Wave, error) {
	if number > 0 {
		return engine.Wave{}, engine.ErrStopped
	}
	return s.evenWaves.BeginWave(ctx, play, number)
}

func journaled(rig *enginetest.Rig, journal memory) *enginetest.Rig {
	rig.Engine.Journal = journal
	rig.Engine.RunID = "run"
	return rig
}

func TestAResumedRunKnowsWhatEarlierWavesHaveRead(t *testing.T) {
	for name, tasks := range unforeseeable {
		t.Run(name, func(t *testing.T) {
			journal := memory{}
			run(t, journaled(project(t, noFacts, tasks), journal), &firstWaveOnly{evenWaves{size: 2}})
			rig := journaled(project(t, noFacts, tasks), journal)
			waves := &evenWaves{size: 2}
			wantMisread(t, rig, waves, run(t, rig, waves))
		})
	}
}

func TestTheJournalHoldsEachReadOnceHoweverManyHostsThereAre(t *testing.T) {
	rig := site(t, `
- {hosts: localhost, gather_facts: false, tasks: [{add_host: {name: "h{{ item }}"}, with_sequence: count=40}]}
- {hosts: all, gather_facts: false, tasks: [{`+note("groups.all | map('extract', hostvars, 'x') | select('defined') | list")+`}]}`)
	journal := memory{}
	run(t, journaled(rig, journal), &firstWaveOnly{evenWaves{size: 10}})
	var reads []task.Read
	for _, o := range journal {
		reads = append(reads, o.Reads...)
	}
	if len(reads) > 5 || !slices.Contains(reads, task.Read{Of: task.LaterHost, Name: "x"}) {
		t.Errorf("it holds %v", reads)
	}
}

func TestAResumedRunAnnouncesNoPlayAgain(t *testing.T) {
	journal, tasks := memory{}, []string{"note: x"}
	run(t, journaled(project(t, noFacts, tasks), journal), &firstWaveOnly{evenWaves{size: 2}})
	rig := journaled(project(t, noFacts, tasks), journal)
	run(t, rig, &evenWaves{size: 2})
	if rig.Plays() != 1 || rig.Notes() != "c:x d:x" {
		t.Errorf("it announced %d plays, and ran %s", rig.Plays(), rig.Notes())
	}
}

func TestWavesRefuseNothingThatTheyLeaveTheSame(t *testing.T) {
	name := note("item.inventory_hostname")
	for title, tasks := range map[string][]string{
		"a name that nobody sets":     {setXOnD, note("hostvars.d.z | default(0)")},
		"another host's variable":     {setXOnD, note("hostvars.c.x | default(0)")},
		"a read before it is set":     {readX, setXOnD},
		"the value that it had":       {`{set_fact: {"{{ 'ansible_hostname' }}": d}, ` + onD + "}", note("hostvars.d.ansible_hostname")},
		"a later task of a rescue":    {"{block: [{fail: {}, when: inventory_hostname == 'c'}], rescue: [{" + readX + "}, {set_fact: {x: 1}}]}"},
		"a handler not yet notified":  {readX, "{note: x, notify: h}"},
		"the names of variables":      {register, note("hostvars.d.keys() | select('match', 'r$|ansible_h') | sort | join ~ ('r' in hostvars.d)")},
		"a loop over hosts":           {register, "{" + name + `, loop: "{{ ` + entries + ` }}"}`},
		"with_items":                  {register, "{" + name + `, with_items: "{{ ` + entries + ` }}", register: s}`, note("s.results[3].item.ansible_hostname")},
		"with_dict":                   {register, "{" + note("item.value.ansible_facts.hostname") + `, with_dict: "{{ hostvars }}"}`},
		"a loop of includes":          {register, `{include_tasks: item.yml, loop: "{{ ` + entries + ` }}"}`},
		"a loop after group_by":       {"group_by: {key: 'os_{{ inventory_hostname }}'}", "{" + name + `, loop: "{{ ` + entries + ` }}"}`},
		"json_query":                  {register, note(entries + " | json_query('[?ansible_hostname].inventory_hostname') | join")},
		"json_query of a map":         {register, note("hostvars | json_query('*.inventory_hostname') | join")},
		"json_query of an item":       {register, "{" + note("item | json_query('inventory_hostname')") + `, loop: "{{ ` + entries + ` }}"}`},
		"facts gathered again":        {"setup:", note("hostvars.d.ansible_hostname ~ hostvars.d.ansible_facts.hostname")},
		"facts as a map":              {note("hostvars.d.ansible_facts | combine({'a': 1}) | to_json(sort_keys=true) | replace(' ', '')")},
		"facts before they change":    {note("hostvars.a.ansible_facts | list | join"), "setup: {report: {x: 1}}"},
		"a group that no key gives":   {"group_by: {key: 'os_{{ inventory_hostname }}_x'}", note("groups.monitoring | default(0) ~ groups.os_d | default(0)")},
		"a pattern of other groups":   {"group_by: {key: 'os_{{ inventory_hostname }}'}", note("query('inventory_hostnames', 'a:b') | join")},
		"the order of all":            {"group_by: {key: 'os_{{ inventory_hostname }}'}", note("groups.all | join ~ hostvars | join")},
		"a group before it is made":   {note("groups.joined | default(0) ~ groups.ungrouped | join ~ groups | join"), "group_by: {key: joined}"},
		"a host before it joins":      {note("hostvars.a.group_names | join ~ hostvars.a.x | default(0)"), "group_by: {key: joined}"},
		"a host before it is added":   {note("groups.all | join"), "add_host: {name: e}"},
		"a group that is joined once": {"{group_by: {key: g}, run_once: true}", note("groups.g | join")},
		"a delegate as it was":        {readX, "{set_fact: {x: 1}, delegate_to: d, delegate_facts: true}"},
		"a host's own fetched file":   {fetch, note("query('fileglob', 'keys/' ~ inventory_hostname ~ '.*') | length")},
	} {
		t.Run(title, func(t *testing.T) {
			const keywords = "handlers: [{name: h, set_fact: {x: 1}}]"
			plain := project(t, keywords, tasks)
			run(t, plain, nil)
			for size := 1; size <= 3; size++ {
				inWaves := project(t, keywords, tasks)
				verdict := run(t, inWaves, &evenWaves{size: size})
				if verdict.Failed || !slices.Equal(sorted(inWaves.Notes()), sorted(plain.Notes())) {
					t.Fatalf("in waves of %d: %s\nwithout: %s\n%s", size, inWaves.Notes(), plain.Notes(),
						inWaves.Failures())
				}
			}
		})
	}
}

func TestAFactThatGatheringAgainHasChangedCannotBeReadOfALaterWave(t *testing.T) {
	rig := project(t, "", []string{"setup: {report: {ansible_hostname: new}}", note("hostvars.d.ansible_hostname")})
	run(t, rig, &evenWaves{size: 1})
	if !strings.HasPrefix(rig.Failures(), "a: ") || !strings.Contains(rig.Failures(), "in an earlier play") {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}

func TestTheFactsOfAHostThatGaveNoneCannotBeRead(t *testing.T) {
	for expression, refused := range map[string]bool{
		"hostvars.d.ansible_hostname | default(0)":   true,
		"hostvars.d.ansible_facts.eth7 | default(0)": true,
		"hostvars.d.ansible_facts | length":          true,
		"hostvars.d.ansible_host | default(0)":       false,
		"hostvars.d.ansible_own_name | default(0)":   false,
	} {
		for _, leftOut := range []map[string]string{nil, {"d": "is held"}} {
			rig := project(t, "", []string{note(expression)})
			rig.Away = func(host string, impatient bool) bool { return host == "d" && impatient }
			verdict := run(t, rig, &evenWaves{size: 2, leftOut: leftOut})
			named := strings.Contains(rig.Failures(), "d gave no facts") ||
				strings.Contains(rig.Failures(), "none of d, which is held")
			if verdict.Failed != refused || named != refused {
				t.Errorf("%s ran %s, and said %q", expression, rig.Notes(), rig.Failures())
			}
		}
	}
}

func TestAGroupThatAHostWhichWasLeftOutWouldHaveJoinedCannotBeRead(t *testing.T) {
	rig := site(t, play+"  tasks: [{group_by: {key: g}}]\n"+play+"  tasks: [{"+note("groups.all | length")+"}, {"+note("groups.g")+"}]")
	run(t, rig, &evenWaves{size: 3, leftOut: map[string]string{"d": "is held"}})
	if rig.Notes() != "a:4 b:4 c:4" || !strings.Contains(rig.Failures(), "has not done so for d, which is held") {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}
