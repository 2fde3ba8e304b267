package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// execute takes one host through one task: its items, and their attempts.
func (b *batch) execute(j *job, m *member) ending {
	defer j.banner.release(m)
	if j.task.Loop == nil || m.skippedBy != "" {
		if o := b.attempts(j, m, m.store, nil, 0); o != nil {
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

	var e ending
	store := m.store.Overlay()
	for i := range resolved.Items {
		o := b.attempts(j, m, store, loopVariables(resolved.Params, resolved.Items, i), i+1)
		if o == nil {
			break
		}
		if e = append(e, o); o.Last || o.Status == event.Unreachable && !o.Ignored {
			break
		}
		m.prediction.add(o)
		if !o.failed() && o.FactsHost == "" {
			b.learn(store, o)
		}
		store.Put(vars.Set, o.Registered, vars.Replace)
	}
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

// attempts runs one item until it needs no retry.
func (b *batch) attempts(j *job, m *member, store *vars.Store, locals *value.Map, item int) *Outcome {
	var previous *Outcome
	var changes *edits
	for attempt, phase := 1, ""; ; attempt++ {
		t := &turn{batch: b, job: j, task: j.task, member: m, ctx: j.frame.ctx, store: store, edits: changes}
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
	return t.settle(t.ctx, id, func() *Outcome {
		t.id, t.outcome, t.noLog = id, &Outcome{}, t.hidden()
		if t.detail.began.IsZero() {
			t.detail.began = time.Now()
		}
		if evaluate(); t.outcome.Items == nil && t.broken.Load() == nil {
			t.report(t.outcome, part)
		}
		return t.outcome
	})
}

// resolveLoop renders the items, and in Params the settings that name its variables.
func (t *turn) resolveLoop() {
	items, err := t.loopItems()
	if errors.Is(err, jinja.ErrUndefined) {
		// `when: x is defined` protects a loop over x.
		if condition, _ := firstFalse(t.context(), t.task.When); condition != nil {
			t.skipFor(condition)
			t.register()
			return
		}
	}
	if err == nil {
		t.outcome.Params, err = t.loopControl()
	}
	if err != nil {
		t.fail(err)
		t.doubtGuess()
		t.register()
		t.forgive()
		return
	}
	t.outcome.Items = append(value.List{}, items...)
}

func (t *turn) loopItems() (value.List, error) {
	loop := t.task.Loop
	if loop.Lookup != "" {
		return t.lookupItems(loop)
	}
	v, err := t.resolve(&loop.Items)
	items, isList := v.(value.List)
	if err == nil && !isList {
		return nil, source.Errorf(loop.Items.Pos, "loop needs a list, not %s", v.Kind()).WithHint("use dict2items for a map, and query in place of lookup")
	}
	return items, err
}

func (t *turn) lookupItems(loop *playbook.Loop) (value.List, error) {
	c := t.context()
	c.Host = t.World.Templates(t.task.Search.Preferring(t.filesDirectory()))
	written := loop.Items.Value
	if loop.Lookup == "first_found" {
		written = withoutUndefined(c, written)
	}
	v, err := c.Resolve(written)
	if err != nil {
		return nil, source.At(loop.Items.Pos, err)
	}
	terms, isList := v.(value.List)
	if !isList {
		terms = value.List{v}
	}
	items, err := c.Host.Lookup(c, loop.Lookup, terms, nil)
	if err != nil {
		return nil, source.At(loop.Items.Pos, err)
	}
	return items, nil
}

// filesDirectory is where with_first_found looks first: where the task itself would.
func (t *turn) filesDirectory() string {
	switch {
	case t.task.Loop.Lookup != "first_found" || t.task.Entry == nil:
	case t.task.Entry.Name == "template":
		return "templates"
	case t.task.Entry.Name == "include_vars":
		return "vars"
	}
	return ""
}

// withoutUndefined renders the candidates of first_found, dropping those that name an undefined variable.
func withoutUndefined(c *jinja.Context, v value.Value) value.Value {
	switch v := v.(type) {
	case value.List:
		kept := value.List{}
		for _, item := range v {
			item = withoutUndefined(c, item)
			if rendered, err := c.Resolve(item); err == nil {
				kept = append(kept, rendered)
			} else if !errors.Is(err, jinja.ErrUndefined) {
				kept = append(kept, item)
			}
		}
		return kept
	case *value.Map:
		kept := value.NewMap(v.Len())
		for _, e := range v.Entries() {
			kept.Put(e.Key, withoutUndefined(c, e.Value))
		}
		return kept
	}
	return v
}

func (t *turn) loopControl() (*value.Map, error) {
	loop := t.task.Loop
	name, nameErr := t.text(loop.Var)
	index, indexErr := t.text(loop.IndexVar)
	extended, extendedErr := t.flag(loop.Extended, false)
	all, allErr := t.flag(loop.AllItems, true)
	return value.NewMap(4).Set("loop_var", value.Text(cmp.Or(name, "item"))).Set("index_var", value.Text(index)).
		Set("extended", value.Bool(extended)).Set("allitems", value.Bool(all)), cmp.Or(nameErr, indexErr, extendedErr, allErr)
}

func loopVariables(control *value.Map, items value.List, i int) *value.Map {
	name := control.Text("loop_var")
	locals := value.NewMap(2).Set(name, items[i]).Set("ansible_loop_var", value.Text(name))
	if index := control.Text("index_var"); index != "" {
		locals.Set(index, value.Int(i)).Set("ansible_index_var", value.Text(index))
	}
	if !control.Bool("extended") {
		return locals
	}
	n := len(items)
	loop := value.NewMap(10).Set("index", value.Int(i+1)).Set("index0", value.Int(i)).Set("first", value.Bool(i == 0)).
		Set("last", value.Bool(i == n-1)).Set("length", value.Int(n)).Set("revindex", value.Int(n-i)).Set("revindex0", value.Int(n-i-1))
	if control.Bool("allitems") {
		loop.Set("allitems", items)
	}
	if i < n-1 {
		loop.Set("nextitem", items[i+1])
	}
	if i > 0 {
		loop.Set("previtem", items[i-1])
	}
	return locals.Set("ansible_loop", loop)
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
