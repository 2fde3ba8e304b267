package engine_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/enginetest"
	"github.com/musterfleet/muster/proto/value"
)

// retry runs tasks with first set, and then on d alone with it unset. It returns the second run.
func retry(t *testing.T, tasks ...string) *enginetest.Rig {
	t.Helper()
	first, waves := project(t, noFacts, tasks), &evenWaves{size: 2}
	first.Engine.Extra = value.NewMap(1).Set("first", value.Bool(true))
	first.Engine.Secrets.Add("swordfish")
	run(t, first, waves)

	second := project(t, noFacts, tasks)
	second.Engine.Extra = value.NewMap(1).Set("first", value.Bool(false))
	second.Engine.RanOnce = engine.RanOnce{}
	for _, report := range waves.reports {
		maps.Copy(second.Engine.RanOnce, report.RanOnce)
	}
	run(t, second, &evenWaves{size: 2, leftOut: map[string]string{"a": "is done", "b": "is done", "c": "is done"}})
	return second
}

func TestARetryRepeatsOnlyTheRunOnceTasksThatFailedOrObserve(t *testing.T) {
	const once = ", run_once: true, register: r}"
	for want, tasks := range map[string][]string{
		"d:migrate/True": {"{note: migrate" + once, note("r.stdout }}/{{ r is changed")},
		"d:again":        {`{note: {text: again, fail: "{{ first }}"}` + once},
		"d:probe":        {"{note: probe, changed_when: false" + once},
		"d:2 d:12":       {`{note: {text: "{{ item }}", fail: "{{ first and item == 2 }}"}, loop: [1, 2]` + once, note("r.results | map(attribute='stdout') | join")},
		"d:new":          {`{note: "{{ item }}", loop: "{{ ['old' if first else 'new'] }}"` + once},
		"d:late":         {"{note: late, when: not first" + once},
		"d:True/same":    {`{set_fact: {id: "{{ first }}"}` + once, note("id }}/{{ 'same'")},
		"d:built-True":   {`{note: "{{ first }}", changed_when: false` + once, "{note: build, run_once: true}", note("'built-' ~ r.stdout")},
		"d:after":        {"{note: build, run_once: true}", "{note: after, changed_when: false" + once},
		"d:True":         {"{note: swordfish" + once, note("r is changed")},
	} {
		if rig := retry(t, tasks...); rig.Notes() != want || rig.Failures() != "" {
			t.Errorf("want %s, but it ran %s, and said %q", want, rig.Notes(), rig.Failures())
		}
	}
}

func TestARetryCannotReadASecretOfARunOnceTask(t *testing.T) {
	rig := retry(t, "{note: swordfish, run_once: true, register: r}", note("r.stdout | default(0)"))
	if rig.Notes() != "" || !strings.Contains(rig.Failures(), "was not kept since it held a secret") {
		t.Errorf("it ran %s, and said %q", rig.Notes(), rig.Failures())
	}
}
