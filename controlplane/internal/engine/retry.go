package engine

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// This file keeps a retry from repeating a run_once task that has succeeded.

// longestKept bounds each value that is kept of such a task's result.
const longestKept = 256 << 10

// RanOnce holds the outcomes of run_once tasks, or of their items, under names that last from run to run.
type RanOnce map[string]*task.Outcome

// mayOutlastRun reports whether a retry may take a task's outcome instead of running it.
func (ps *pass) mayOutlastRun(j *taskRun) bool {
	engine := &ps.run.engine
	return j.shared && engine.Scheduler != nil && !engine.Options.Check
}

// changesOnce reports whether a retry must not repeat a task.
func (ps *pass) changesOnce(j *taskRun) bool {
	return ps.mayOutlastRun(j) && j.task.IsResource() && !j.task.NeverChanges()
}

// runItem runs one item, or a task without a loop, unless an earlier run has done so for all hosts.
func (ps *pass) runItem(j *taskRun, m *playHost, input task.Input) *task.Outcome {
	if !ps.mayOutlastRun(j) {
		return ps.attempts(j, m, input)
	}
	name := keptName(j, input)
	if earlier := ps.run.engine.RanOnce[name]; earlier != nil {
		return ps.adopt(j, m, input, earlier)
	}
	o := ps.attempts(j, m, input)
	if o != nil && !o.Failed() && !o.Again && o.Status != event.Skipped {
		ps.keepForRetry(j, name, o)
	}
	return o
}

// keptName includes the item, since a loop may have others by the time of a retry.
func keptName(j *taskRun, input task.Input) string {
	return fmt.Sprintf("%+q %d %x", j.frame.path, input.ID.Item, sha256.Sum256([]byte(value.Repr(input.Locals))))
}

// keepForRetry keeps a change, and the answers that it may rest on, such as the name of the release that it built.
// Any other answer is asked for again, as is one that cannot be kept whole.
func (ps *pass) keepForRetry(j *taskRun, name string, o *task.Outcome) {
	r := ps.run
	keepable := func(m *value.Map) bool { return m == nil || sameValue(m, keptOf(m, r.env.Secrets)) }
	switch {
	case ps.changesOnce(j):
		ps.playRun.ranOnce[name] = o
		maps.Copy(ps.playRun.ranOnce, r.answeredOnce)
		clear(r.answeredOnce)
	case o.Facts.Len() > 0 || !keepable(o.Set) || !keepable(o.Registered):
	case j.task.Entry != nil && j.task.Entry.SetsArguments:
		ps.playRun.ranOnce[name] = o
	case o.Called && o.Registered.Len() > 0:
		r.answeredOnce[name] = o
	}
}

func (ps *pass) adopt(j *taskRun, m *playHost, input task.Input, earlier *task.Outcome) *task.Outcome {
	item := input.ID.Item
	input.ID = ps.id(j, m, "")
	input.ID.Item = item
	input.ID.Attempt = 1
	o, _ := ps.evaluate(j, m, input, partOf(item), func(a *task.Attempt) *task.Outcome { return a.Adopt(earlier) })
	return o
}

// kept returns what a retry needs of each. It has no notifications, since a handler that did not run is owed anyway.
func (all RanOnce) kept(secrets *mask.Set) RanOnce {
	kept := RanOnce{}
	for name, o := range all {
		kept[name] = &task.Outcome{
			Status:     o.Status,
			Changed:    o.Changed,
			Last:       o.Last,
			Result:     keptOf(o.Result, secrets),
			Registered: keptOf(o.Registered, secrets),
			Set:        keptOf(o.Set, secrets),
			Facts:      keptOf(o.Facts, secrets),
			FactsHost:  o.FactsHost,
		}
	}
	return kept
}

// keptOf leaves out the values that hold a secret, which must end with its run, and those that are too long.
func keptOf(m *value.Map, secrets *mask.Set) *value.Map {
	if m == nil {
		return nil
	}
	isSecret := func(key string) bool { return len(secrets.In(key)) > 0 }
	kept := value.NewMap(m.Len())
	for _, e := range m.Entries() {
		inner, isMap := e.Value.(*value.Map)
		switch {
		case isMap && !slices.ContainsFunc(inner.Names(), isSecret):
			kept.Put(e.Key, keptOf(inner, secrets))
		case len(value.Repr(e.Value)) > longestKept:
			kept.Put(e.Key, notKept("was too long"))
		case !sameValue(e.Value, secrets.Value(e.Value).Get()):
			kept.Put(e.Key, notKept("held a secret"))
		default:
			kept.Put(e.Key, e.Value)
		}
	}
	return kept
}

func notKept(reason string) jinja.Unknowable {
	return jinja.Unknowable{
		Message: "this comes from a task that ran once before this retry, and was not kept since it " + reason,
		Hint:    "start a new rollout, which runs that task again",
		Exists:  true,
	}
}
