package task

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// ResolveLoop renders the items, and in Params the settings that name the loop's
// variables. An outcome without items is that of the whole task.
func (a *Attempt) ResolveLoop() *Outcome {
	o := a.notes.outcome
	items, err := a.render.loopItems()
	if errors.Is(err, jinja.ErrUndefined) {
		// `when: x is defined` protects a loop over x.
		if unmet, _ := firstFalse(a.render.Context(), a.site.Task.When); unmet != nil {
			a.notes.skipFor(unmet)
			a.judge().register()
			return o
		}
	}
	if err == nil {
		items, err = a.render.renderKeys(items)
	}
	if err == nil {
		o.Params, err = a.render.loopControl()
	}
	if err == nil && a.render.mayHaveWritten.Load() {
		err = a.env.Project.KeepFiles()
	}
	if err != nil {
		a.notes.fail(err)
		a.markUnpredictable()
		a.judge().register()
		a.judge().applyIgnoreErrors()
		return o
	}
	o.Items = append(value.List{}, items...)
	return o
}

// renderKeys renders the templates that were keys of a map, and that a loop has made values of, as dict2items does.
func (r *Renderer) renderKeys(items value.List) (value.List, error) {
	woken, found := jinja.WakeKeys(items)
	if !found {
		return items, nil
	}
	rendered, err := r.itemsResolver()(r.Context(), woken)
	items, _ = rendered.(value.List)
	return items, err
}

func (r *Renderer) loopItems() (value.List, error) {
	loop := r.site.Task.Loop
	if loop.Lookup != "" {
		return r.lookupItems(loop)
	}
	v, err := r.resolveWith(&loop.Items, r.itemsResolver())
	items, isList := v.(value.List)
	if err == nil && !isList {
		wrong := source.Errorf(loop.Items.Pos, "loop needs a list, not %s", v.Kind())
		return nil, wrong.WithHint("use dict2items for a map, and query in place of lookup")
	}
	return items, err
}

func (r *Renderer) lookupItems(loop *playbook.Loop) (value.List, error) {
	task := r.site.Task
	c := r.Context()
	written := loop.Items.Value
	if loop.Lookup == "first_found" {
		if task.Entry != nil {
			c.Host = r.lookups(task.Search.Preferring(task.Entry.SearchDirectory))
		}
		written = withoutUndefined(c, written)
	}
	v, err := r.itemsResolver()(c, written)
	if err != nil {
		return nil, source.At(loop.Items.Pos, err)
	}
	terms, isList := v.(value.List)
	if !isList {
		terms = value.List{v}
	}
	if err := checkOpened(loop, terms); err != nil {
		return nil, source.At(loop.Items.Pos, err)
	}
	items, err := c.Host.Lookup(c, loop.Lookup, terms, nil)
	if err != nil {
		return nil, source.At(loop.Items.Pos, err)
	}
	return items, nil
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

func (r *Renderer) loopControl() (*value.Map, error) {
	loop := r.site.Task.Loop
	name, nameErr := r.Text(loop.Var)
	index, indexErr := r.Text(loop.IndexVar)
	extended, extendedErr := r.Flag(loop.Extended, false)
	all, allErr := r.Flag(loop.AllItems, true)
	control := value.NewMap(4)
	control.Set("loop_var", value.Text(cmp.Or(name, "item")))
	control.Set("index_var", value.Text(index))
	control.Set("extended", value.Bool(extended))
	control.Set("allitems", value.Bool(all))
	return control, cmp.Or(nameErr, indexErr, extendedErr, allErr)
}

// LoopVariables returns the variables of one item of a loop that has been resolved.
func LoopVariables(resolved *Outcome, i int) *value.Map {
	control := resolved.Params
	items := resolved.Items
	name := control.Text("loop_var")
	locals := value.NewMap(2).Set(name, items[i]).Set("ansible_loop_var", value.Text(name))
	if index := control.Text("index_var"); index != "" {
		locals.Set(index, value.Int(i))
		locals.Set("ansible_index_var", value.Text(index))
	}
	if !control.Bool("extended") {
		return locals
	}
	n := len(items)
	loop := value.NewMap(10)
	loop.Set("index", value.Int(i+1))
	loop.Set("index0", value.Int(i))
	loop.Set("first", value.Bool(i == 0))
	loop.Set("last", value.Bool(i == n-1))
	loop.Set("length", value.Int(n))
	loop.Set("revindex", value.Int(n-i))
	loop.Set("revindex0", value.Int(n-i-1))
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

// Summarise makes the outcome of a whole loop from those of its items.
func (a *Attempt) Summarise(items []*Outcome, began time.Time) *Outcome {
	a.notes.began = began
	o := a.notes.outcome
	o.Status = event.Skipped
	o.Ignored = true
	results := make(value.List, len(items))
	for i, item := range items {
		results[i] = item.Result
		o.addItem(item)
	}
	o.Result = value.NewMap(5)
	o.Result.Set("results", results)
	o.Result.Set("changed", value.Bool(o.Changed))
	o.Result.Set("skipped", value.Bool(o.Status == event.Skipped))
	message := "All items completed"
	switch {
	case o.Failed():
		message = "One or more items failed"
		o.Notify = nil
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
	o.Ignored = o.Ignored && o.Failed()
	if o.Status != event.Skipped {
		o.SkippedBy = ""
	}
	a.judge().registerLoop(items)
	return o
}

func (o *Outcome) addItem(item *Outcome) {
	o.Changed = o.Changed || item.Changed
	o.Unpredictable = o.Unpredictable || item.Unpredictable
	o.Premature = o.Premature || item.Premature
	o.Paths = append(o.Paths, item.Paths...)
	o.SkippedBy = cmp.Or(o.SkippedBy, item.SkippedBy)
	switch {
	case item.Failed():
		o.Status = max(o.Status, item.Status)
		o.Ignored = o.Ignored && item.Ignored
	case item.Status != event.Skipped && !o.Failed():
		o.Status = event.OK
	}
	for _, notified := range item.Notify {
		if !slices.Contains(o.Notify, notified) {
			o.Notify = append(o.Notify, notified)
		}
	}
}

// registerLoop is register for a whole loop. A projection that has no meaning
// for the summary gives the list of its values for the items.
func (j judge) registerLoop(items []*Outcome) {
	o := j.notes.outcome
	task := j.decision.task
	o.Registered = &value.Map{}
	if task.Register != "" {
		o.Registered.Set(task.Register, o.Result)
	}
	for _, projection := range task.Projections {
		v, err := j.context().Eval(projection.Expr)
		if err != nil {
			each := value.List{}
			for _, item := range items {
				if v, ok := item.Registered.Get(projection.Name); ok {
					each = append(each, v)
				}
			}
			v = each
		}
		o.Registered.Set(projection.Name, v)
	}
}
