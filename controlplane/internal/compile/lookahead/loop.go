package lookahead

import (
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// mostTurns bounds the items of a loop, and the ways to one include, that are told apart.
const mostTurns = 500

// turns returns the loop's variables for each item. A loop that is not known has one turn, whose item is not.
func (v *view) turns() []*value.Map {
	loop := v.task.Loop
	if loop == nil {
		return []*value.Map{nil}
	}
	items, known := v.items()
	if !known || len(items) == 0 || len(items) > mostTurns {
		return []*value.Map{v.turn(onlyInRun{}, onlyInRun{})}
	}
	turns := make([]*value.Map, len(items))
	for i, item := range items {
		turns[i] = v.turn(item, value.Int(i))
	}
	return turns
}

func (v *view) turn(item, index value.Value) *value.Map {
	loop := v.task.Loop
	name, literal := loop.Var.Literal()
	if !literal {
		name = "item"
	}
	turn := value.NewMap(2).Set(name, item)
	if name, literal := loop.IndexVar.Literal(); literal {
		turn.Set(name, index)
	}
	return turn
}

func (v *view) items() (items value.List, known bool) {
	loop := v.task.Loop
	result, err := v.evaluate(func(c *jinja.Context) (value.Value, error) {
		rendered, err := c.Resolve(loop.Items.Value)
		if err != nil || loop.Lookup == "" {
			return rendered, err
		}
		terms, isList := rendered.(value.List)
		if !isList {
			terms = value.List{rendered}
		}
		if loop.Lookup == "first_found" && v.task.Entry != nil {
			c.Host = v.walker.harmlessLookups(v.task.Search.Preferring(v.task.Entry.SearchDirectory))
		}
		return c.Host.Lookup(c, loop.Lookup, terms, nil)
	})
	if err == nil {
		items, known = result.(value.List)
		return items, known
	}
	// The items of a literal list may be known in the parts that matter.
	items, known = loop.Items.Value.(value.List)
	return items, known && loop.Lookup == ""
}
