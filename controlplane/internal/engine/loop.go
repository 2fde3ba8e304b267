package engine

import (
	"cmp"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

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
