package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// itemsAhead caps the items in flight for one host, and allItemsAhead those of all hosts.
const itemsAhead, allItemsAhead = 256, 8192

// taskOutcomes is how a task ended on one host: the outcomes of a loop's items, if
// any, and last that of the task as a whole. It is nil if the run was over first.
type taskOutcomes []*task.Outcome

func (o taskOutcomes) whole() *task.Outcome { return o[len(o)-1] }

// each executes a task on hosts, as many at once as forks and throttle allow.
func (ps *pass) each(j *taskRun, members []*playHost) []taskOutcomes {
	all := make([]taskOutcomes, len(members))
	if len(members) == 0 {
		return all
	}
	first := members[0]
	ps.awaitReplay(j, first)
	j.banner.init(members)
	width := min(ps.run.engine.Options.Forks, len(members))
	if throttle := ps.throttle(j, first); throttle > 0 {
		width = min(width, throttle)
		if ps.free {
			gate, _ := ps.throttles.LoadOrStore(j.task, make(chan struct{}, throttle))
			defer acquireSlot(gate.(chan struct{}))()
		}
	}
	if ps.free && !ps.playRun.settings.pinned && first.caller == nil {
		defer acquireSlot(ps.slots)()
	}
	inParallel(len(members), width, func(i int) { all[i] = ps.execute(j, members[i]) })
	return all
}

// inParallel works on count things, on at most width at once. Each worker starts the next when it first gets to run,
// so work that never waits, such as tasks that were observed ahead, is done by a few.
func inParallel(count, width int, work func(int)) {
	var taken atomic.Int64
	var workers sync.WaitGroup
	var worker func(number int)
	worker = func(number int) {
		i := int(taken.Add(1)) - 1
		if number < width && i+1 < count {
			workers.Go(func() { worker(number + 1) })
		}
		for ; i < count; i = int(taken.Add(1)) - 1 {
			work(i)
		}
	}
	worker(1)
	workers.Wait()
}

func (ps *pass) throttle(j *taskRun, m *playHost) int {
	if j.task.Throttle == nil {
		return 0
	}
	limit, _ := ps.renderer(j, m, nil).Number(j.task.Throttle, 0)
	return int(limit)
}

func acquireSlot(slots chan struct{}) (release func()) {
	slots <- struct{}{}
	return func() { <-slots }
}

func (j *taskRun) loops(m *playHost) bool { return j.task.Loop != nil && m.skippedBy == "" }

// execute takes one host through one task: its items, and their attempts.
func (ps *pass) execute(j *taskRun, m *playHost) taskOutcomes {
	defer j.banner.release(m)
	own := task.Input{Store: m.host.store, TimeLeft: &task.TimeLeft{}}
	if !j.loops(m) {
		if o := ps.runItem(j, m, own); o != nil {
			return taskOutcomes{o}
		}
		return nil
	}
	began := time.Now()
	own.ID = ps.id(j, m, ":items")
	resolved, _ := ps.evaluate(j, m, own, event.Whole, (*task.Attempt).ResolveLoop)
	if resolved == nil {
		return nil
	}
	if resolved.Items == nil {
		return taskOutcomes{resolved}
	}

	items := ps.items(j, m, resolved, own.TimeLeft)
	if ps.run.aborted() || len(items) == 0 && j.frame.ctx.Err() != nil {
		return nil
	}
	own.ID = ps.id(j, m, "")
	whole, _ := ps.evaluate(j, m, own, event.Summary,
		func(a *task.Attempt) *task.Outcome { return a.Summarise(items, began) })
	if whole == nil {
		return nil
	}
	return append(items, whole)
}

// items runs those that a loop has resolved to. Each sees what the ones before it have registered.
func (ps *pass) items(j *taskRun, m *playHost, resolved *task.Outcome, timeLeft *task.TimeLeft) (all taskOutcomes) {
	store := m.host.store.Overlay()
	var added []actions.AddedHost
	run := func(i int, slot *calls.Slot) *task.Outcome {
		return ps.runItem(j, m, task.Input{
			ID:         task.ID{Item: i + 1},
			Store:      store,
			Locals:     task.LoopVariables(resolved, i),
			Slot:       slot,
			AddedHosts: added,
			TimeLeft:   timeLeft,
			Loop:       resolved,
		})
	}
	take := func(o *task.Outcome) (more bool) {
		if o == nil {
			return false
		}
		all = append(all, o)
		if o.Last || o.Status == event.Unreachable && !o.Ignored {
			return false
		}
		if o.Effects.Hosts != nil { // Such items are never sent ahead, so nothing else reads it now.
			added = append(added, o.Effects.Hosts...)
		}
		m.host.prediction.Add(o)
		if !o.Failed() && o.FactsHost == "" {
			ps.learn(store, o)
		} else if !o.Failed() { // The later items see what is meant for a delegate too.
			store.Put(vars.Set, o.Set, ps.run.engine.Rule)
		}
		store.Put(vars.Set, o.Registered, vars.Replace)
		return true
	}
	eligible := len(resolved.Items) > 0 && ps.sendsAhead(j, task.LoopVariables(resolved, 0))
	for i := range resolved.Items {
		var slot *calls.Slot
		if eligible {
			slot = calls.NewSlot(nil)
		}
		o := run(i, slot)
		if !take(o) {
			break
		}
		eligible = eligible && o.Facts.Len() == 0
		// One item has shown that the node answers, and that the module leaves no facts for the next.
		if eligible && slot.Followed() && !o.Failed() && (o.SkippedBy == "" || j.task.Entry.LeavesNoFacts) {
			hosts := min(ps.run.engine.Options.Forks, len(ps.members))
			window := max(1, min(itemsAhead, allItemsAhead/hosts))
			calls.Pipeline[*task.Outcome]{
				Window: window,
				Run:    run,
				Take:   take,
			}.Do(i+1, len(resolved.Items))
			break
		}
	}
	return all
}

// sendsAhead reports whether nothing in a task, or in the run, ties an item to the result of the one before.
func (ps *pass) sendsAhead(j *taskRun, loopVariables *value.Map) bool {
	t := j.task
	options := &ps.run.engine.Options
	switch {
	case t.Until != nil || t.Retries != nil || t.Timeout != nil || t.Debugger != "":
		return false
	case t.Loop.Pause != nil || t.Loop.BreakWhen != nil || t.SecretResults != nil || t.Projections != nil:
		return false
	case ps.run.engine.Journal != nil || options.WhyRun || options.Stream || options.Timeout > 0 || j.frame.probing:
		return false
	}
	return task.EndsWithItsCall(t) && ps.judgesByResultAlone(t, loopVariables)
}

// judgesByResultAlone is false if changed_when or failed_when could see what later items have done.
func (ps *pass) judgesByResultAlone(t *playbook.Task, loopVariables *value.Map) bool {
	// Any other variable may be a template that holds a lookup.
	isOther := func(ref jinja.Ref) bool { return ref.Name != t.Register && !loopVariables.Has(ref.Name) }
	return !slices.ContainsFunc(slices.Concat(t.ChangedWhen, t.FailedWhen), func(condition *jinja.Expr) bool {
		uses, err := condition.Uses()
		return err != nil || ps.run.env.Jinja.LooksOutside(uses) || slices.ContainsFunc(uses.Variables, isOther)
	})
}

func partOf(item int) event.Part {
	if item > 0 {
		return event.Item
	}
	return event.Whole
}

// attempts runs one item until it needs no retry. Of the input's id, only the item counts.
func (ps *pass) attempts(j *taskRun, m *playHost, input task.Input) *task.Outcome {
	item := input.ID.Item
	var previous *task.Outcome
	phase := ""
	for number := 1; ; number++ {
		input.ID = ps.id(j, m, phase)
		input.ID.Item = item
		input.ID.Attempt = number
		input.Ahead = ps.observingAhead(j, m, input)
		o, attempt := ps.evaluate(j, m, input, partOf(item), (*task.Attempt).Run)
		m.note(j, o)
		if o == nil && !ps.run.aborted() { // Interrupted between attempts, if not before the first.
			return previous
		}
		if o != nil && ps.wantsDebugger(j, m, o) {
			if input.Edits == nil {
				input.Edits = &task.Edits{}
			}
			if ps.run.operator.debug(j, m, task.Debugger{Attempt: attempt, Edits: input.Edits}) {
				number = 0
				phase += ":redo"
				continue
			}
		}
		if o == nil || !o.Again {
			return o
		}
		previous = o
		input.Store = input.Store.Overlay()
		input.Store.Put(vars.Set, o.Registered, vars.Replace)
	}
}

// evaluate returns an outcome from the journal, or else makes the attempt, reports it and journals it.
// The report goes first: a crash between the two then repeats it, instead of losing why a host failed.
func (ps *pass) evaluate(
	j *taskRun, m *playHost, input task.Input, part event.Part, do func(*task.Attempt) *task.Outcome,
) (*task.Outcome, *task.Attempt) {
	r := ps.run
	recorded := r.outcomes.recorded(input.ID)
	resumed := recorded == nil && r.outcomes.begun(input.ID)
	if j.task.Async != nil && j.task.Poll != nil && (resumed || recorded != nil && recorded.Called) {
		r.env.Calls.NoteEarlierJob()
	}
	if recorded != nil {
		return recorded, nil
	}
	ctx := j.frame.ctx
	if part == event.Summary {
		// The items that ran before an interrupt must still be counted, and notify.
		ctx = context.WithoutCancel(ctx)
	}
	// A custom resource is one task to the scheduler, and a summary begins nothing.
	if m.caller == nil && part != event.Summary {
		r.scheduler.BeginTask(Attempt{Host: m.host.name, Task: j, Resumed: resumed}, func() { j.banner.release(m) })
		defer r.scheduler.EndTask(m.host.name)
	}
	if r.aborted() || ctx.Err() != nil && !resumed {
		return nil, nil
	}

	attempt := task.NewAttempt(ctx, r.env, ps.site(j, m), input)
	o := do(attempt)
	if err := attempt.Broken(); err != nil {
		r.abort(err)
	}
	if o.Items == nil && !r.aborted() {
		attempt.Report(part)
	}
	// A rescue reads the result of a failure, and so does the custom resource whose step it is.
	failureIsRead := o.Failed() && (j.frame.rescuable || m.caller != nil || j.frame.probing)
	if part != event.Item && !failureIsRead && j.task.Kind != playbook.Meta && !ps.wantsDebugger(j, m, o) {
		o.Result = nil // Nothing reads it beyond its report and what it has registered.
	}
	o = r.outcomes.record(input.ID, o)
	if o == nil {
		return nil, attempt
	}
	attempt.Finish()
	// The steps of a custom resource are not replayed once it has ended, so its own outcome must hold their reads too.
	if m.caller == nil {
		ps.playRun.lockstep.noteJournaled(o.Reads)
	}
	return o, attempt
}

// journaledPart reports whether an earlier process had begun the task on a host.
func (ps *pass) journaledPart(j *taskRun, m *playHost) bool {
	outcomes := ps.run.outcomes
	if j.loops(m) {
		return outcomes.recorded(ps.id(j, m, ":items")) != nil
	}
	id := ps.id(j, m, "")
	id.Attempt = 1
	return outcomes.recorded(id) != nil || outcomes.begun(id)
}

// journaledWhole reports whether an earlier process had finished the task on a host.
func (ps *pass) journaledWhole(j *taskRun, m *playHost) bool {
	outcomes := ps.run.outcomes
	id := ps.id(j, m, "")
	if j.loops(m) {
		resolved := outcomes.recorded(ps.id(j, m, ":items"))
		return resolved != nil && (resolved.Items == nil || outcomes.recorded(id) != nil)
	}
	for id.Attempt = 1; ; id.Attempt++ {
		o := outcomes.recorded(id)
		if o == nil || !o.Again {
			return o != nil
		}
	}
}
