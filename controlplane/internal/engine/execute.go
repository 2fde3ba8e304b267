package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// execute takes one host through one task: its items, and their attempts.
func (b *batch) execute(j *job, m *member) ending {
	defer j.banner.release(m)
	if j.task.Loop == nil || m.skippedBy != "" {
		if o := b.attempts(j, m, m.store, nil, 0, nil); o != nil {
			return ending{o}
		}
		return nil
	}
	began := time.Now()
	t := b.newTurn(j, m)
	resolved := t.conclude(j.id(m, ":items"), event.Whole, t.resolveLoop)
	if resolved == nil {
		return nil
	} else if resolved.Items == nil {
		return ending{resolved}
	}

	e := b.items(j, m, resolved)
	if b.broken.Load() != nil || len(e) == 0 && t.ctx.Err() != nil {
		return nil
	}
	t = b.newTurn(j, m)
	// The items that ran before an interrupt must still be counted, and notify.
	t.ctx, t.detail.began = context.WithoutCancel(t.ctx), began
	if whole := t.conclude(j.id(m, ""), event.Summary, func() { t.summarise(e) }); whole != nil {
		return append(e, whole)
	}
	return nil
}

// items runs those that a loop has resolved to. Each sees what the ones before it have registered.
func (b *batch) items(j *job, m *member, resolved *Outcome) (e ending) {
	store := m.store.Overlay()
	run := func(i int, p *place) *Outcome {
		return b.attempts(j, m, store, loopVariables(resolved.Params, resolved.Items, i), i+1, p)
	}
	take := func(o *Outcome) (more bool) {
		if o == nil {
			return false
		} else if e = append(e, o); o.Last || o.Status == event.Unreachable && !o.Ignored {
			return false
		}
		m.prediction.add(o)
		if !o.failed() && o.FactsHost == "" {
			b.learn(store, o)
		}
		store.Put(vars.Set, o.Registered, vars.Replace)
		return true
	}
	eligible := b.sendsAhead(j)
	for i := range resolved.Items {
		var p *place
		if eligible {
			p = newPlace(nil)
		}
		o := run(i, p)
		if !take(o) {
			break
		}
		// One item has shown that the node answers, and that the module leaves no facts for the next.
		if eligible = eligible && o.Facts.Len() == 0; eligible && p.call != "" && !o.failed() && (o.SkippedBy == "" || !leavesFacts(j.task.Entry)) {
			b.ahead(i+1, len(resolved.Items), run, take)
			break
		}
	}
	return e
}

// attempts runs one item until it needs no retry.
func (b *batch) attempts(j *job, m *member, store *vars.Store, locals *value.Map, item int, p *place) *Outcome {
	var previous *Outcome
	var changes *edits
	for attempt, phase := 1, ""; ; attempt++ {
		t := &turn{batch: b, job: j, task: j.task, member: m, ctx: j.frame.ctx, store: store, edits: changes, place: p}
		t.setLocals(locals)
		id, part := j.id(m, phase), event.Whole
		if id.Item, id.Attempt = item, attempt; item > 0 {
			part = event.Item
		}
		o := t.conclude(id, part, t.attempt)
		if o != nil && t.wantsDebugger(o) {
			if changes = cmp.Or(changes, &edits{}); t.debug(o, changes) {
				attempt, phase = 0, phase+":redo"
				continue
			}
		}
		if o == nil && previous != nil && b.broken.Load() == nil { // Interrupted between attempts.
			return previous
		} else if o == nil || !o.Again {
			return o
		}
		previous, store = o, store.Overlay()
		store.Put(vars.Set, o.Registered, vars.Replace)
	}
}

// conclude settles the turn's outcome, and reports it unless it came from the journal.
// The report goes first: a crash between the two then repeats it, instead of losing why a host failed.
func (t *turn) conclude(id ID, part event.Part, evaluate func()) *Outcome {
	id.Run = t.RunID
	o := t.settle(t.ctx, id, func() *Outcome {
		t.id, t.outcome, t.noLog = id, &Outcome{}, t.hidden()
		if t.detail.began.IsZero() {
			t.detail.began = time.Now()
		}
		if evaluate(); t.outcome.Items == nil && t.broken.Load() == nil {
			t.report(t.outcome, part)
		}
		if part != event.Item && !t.readsResultLater() {
			t.outcome.Result = nil
		}
		return t.outcome
	})
	if o != nil && t.unrecorded != nil {
		t.unrecorded.node.Acknowledge(t.unrecorded.callID)
	}
	return o
}

// readsResultLater reports whether a task's result has a use beyond its report and what it has registered.
func (t *turn) readsResultLater() bool {
	return t.outcome.failed() || t.task.Kind == playbook.Meta || t.wantsDebugger(t.outcome)
}

// summarise makes the outcome of a whole loop from those of its items.
func (t *turn) summarise(items ending) {
	o := t.outcome
	o.Status, o.Ignored = event.Skipped, true
	results := make(value.List, len(items))
	for i, item := range items {
		results[i], o.Changed, o.Blind = item.Result, o.Changed || item.Changed, o.Blind || item.Blind
		o.Paths = append(o.Paths, item.Paths...)
		switch {
		case item.failed():
			o.Status, o.Ignored = max(o.Status, item.Status), o.Ignored && item.Ignored
		case item.Status != event.Skipped && !o.failed():
			o.Status = event.OK
		}
		o.SkippedBy = cmp.Or(o.SkippedBy, item.SkippedBy)
		for _, notified := range item.Notify {
			if !slices.Contains(o.Notify, notified) {
				o.Notify = append(o.Notify, notified)
			}
		}
	}
	message := "All items completed"
	o.Result = value.NewMap(5).Set("results", results).Set("changed", value.Bool(o.Changed)).Set("skipped", value.Bool(o.Status == event.Skipped))
	switch {
	case o.failed():
		message, o.Notify = "One or more items failed", nil
		o.Result.Set(o.Status.String(), value.Bool(true))
	case len(items) == 0:
		o.Result.Set("skipped_reason", value.Text("No items in the list"))
	case o.Status == event.Skipped:
		message = "All items skipped"
	case o.Changed:
		o.Status = event.Changed
	}
	if len(items) > 0 {
		o.Result.Set("msg", value.Text(message))
	}
	if o.Ignored = o.Ignored && o.failed(); o.Status != event.Skipped {
		o.SkippedBy = ""
	}
	t.registerLoop(items)
}
