package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/proto/value"
)

// rearranging is the mode of a filter that only moves items about.
const rearranging = shallow | neutral

func listFilters() []spec {
	return []spec{
		{
			"list",
			"",
			rearranging,
			func(c *call) value.Value { return slices.Clone(c.unforced(c.in)) },
			"Makes a list of anything that has items.",
		},
		{"first", "", rearranging, func(c *call) value.Value { return c.end(0, "first") }, "Gives the first item."},
		{
			"last",
			"",
			rearranging,
			func(c *call) value.Value { return c.end(c.length(c.in)-1, "last") },
			"Gives the last item.",
		},
		{"join", "d? attribute?", shallow, join, "Joins items into text, with a separator."},
		{"reverse", "", shallow, reverse, "Turns a list or text round."},
		{"map", "* **", raw | neutral, mapFilter, "Applies a filter to each item, or reads an attribute of each."},
		{"select", "* **", rearranging, selection(true, false), "Keeps the items that pass a test."},
		{"reject", "* **", rearranging, selection(false, false), "Drops the items that pass a test."},
		{"selectattr", "* **", rearranging, selection(true, true), "Keeps the items whose attribute passes a test."},
		{"rejectattr", "* **", rearranging, selection(false, true), "Drops the items whose attribute passes a test."},
		{
			"sort",
			"reverse? case_sensitive? attribute?",
			rearranging,
			sortFilter,
			"Sorts items, by attributes if asked.",
		},
		{"min", "case_sensitive? attribute?", rearranging, extreme("<"), "Gives the smallest item."},
		{"max", "case_sensitive? attribute?", rearranging, extreme(">"), "Gives the largest item."},
		{"sum", "attribute? start?", rearranging, sum, "Adds up items."},
		{"groupby", "attribute default? case_sensitive?", rearranging, groupBy, "Groups items by an attribute."},
		{"flatten", "levels? skip_nulls?", rearranging, flatten, "Lifts the items of nested lists into one list."},
		{"batch", "linecount fill_with?", rearranging, batch, "Cuts a list into rows of a size."},
		{"slice", "slices fill_with?", rearranging, columns, "Cuts a list into a number of columns."},
	}
}

func (c *call) end(index int, which string) value.Value {
	if items := c.unforced(c.in); len(items) > 0 {
		return items[index]
	}
	return c.undefined("No " + which + " item, sequence was empty.")
}

// getter returns a function that reads an attribute of an item, or gives the item when there is no attribute.
func (s *state) getter(attribute, otherwise value.Value) func(value.Value) value.Value {
	if value.IsNull(attribute) {
		return s.force
	}
	path := attributePath(bare(attribute))
	return func(item value.Value) value.Value {
		v := s.attribute(s.force(item), path...)
		if isUndefined(v) && !value.IsNull(otherwise) {
			return otherwise
		}
		return v
	}
}

// sortKey is a getter whose results can be compared.
func (s *state) sortKey(attribute, otherwise value.Value, caseSensitive bool) func(value.Value) value.Value {
	get := s.getter(attribute, otherwise)
	return func(item value.Value) value.Value {
		key := s.data(get(item))
		if text, ok := value.AsText(key); ok && !caseSensitive {
			return value.Text(python.Lower(string(text)))
		}
		return key
	}
}

func join(c *call) value.Value {
	return value.Text(
		c.join(c.texts(mapItems(c.unforced(c.in), c.getter(c.args[1], nil))), c.str(c.or(0, value.Text("")))))
}

func (s *state) join(parts []string, separator string) string {
	size := float64(len(parts)) * float64(len(separator))
	for _, part := range parts {
		size += float64(len(part))
	}
	s.checkText(size)
	return strings.Join(parts, separator)
}

func reverse(c *call) value.Value {
	if isText(c.in) {
		return value.Text(python.Reverse(c.subject()))
	}
	items := slices.Clone(c.unforced(c.in))
	slices.Reverse(items)
	return items
}

// elements is the operand of map and select, for which none counts as empty.
func (c *call) elements() value.List {
	if !c.truth(c.in) {
		return nil
	}
	return c.unforced(c.in)
}

func mapFilter(c *call) value.Value {
	if len(c.rest) == 0 {
		c.only("attribute", "default")
		attribute, ok := c.more.Get("attribute")
		if !ok {
			return c.fail("map needs the name of a filter, or attribute=")
		}
		otherwise, _ := c.more.Get("default")
		return mapItems(c.elements(), c.getter(attribute, otherwise))
	}
	filter := c.function(syntax.Filter, c.str(c.rest[0]))
	return mapItems(c.elements(), func(item value.Value) value.Value {
		c.checkCancelled()
		return c.invoke(filter, c.force(item), c.rest[1:], c.more)
	})
}

func selection(keep, byAttribute bool) func(*call) value.Value {
	return func(c *call) value.Value {
		get, args := c.force, c.rest
		if byAttribute {
			if len(args) == 0 {
				return c.fail("%s needs the name of an attribute", c.builtin.name)
			}
			get = c.getter(args[0], nil)
			args = args[1:]
		}
		var test *builtin
		if len(args) > 0 {
			test = c.function(syntax.Test, c.str(args[0]))
		}
		kept := value.List{}
		for _, item := range c.elements() {
			c.checkCancelled()
			verdict := get(item)
			if test != nil {
				verdict = c.invoke(test, verdict, args[1:], c.more)
			}
			if c.truth(verdict) == keep {
				kept = append(kept, item)
			}
		}
		return kept
	}
}

// sorted returns items with their keys, in a stable order.
func (s *state) sorted(items value.List, key func(value.Value) value.Value, descending bool) []value.Entry {
	keyed := make([]value.Entry, len(items))
	for i, item := range items {
		keyed[i] = value.Entry{Key: key(item), Value: item}
	}
	slices.SortStableFunc(keyed, func(a, b value.Entry) int {
		if descending {
			a, b = b, a
		}
		return s.compare("<", a.Key, b.Key)
	})
	return keyed
}

func entryValue(e value.Entry) value.Value { return e.Value }

func sortFilter(c *call) value.Value {
	attributes := value.List{c.args[2]}
	if c.given(2) && isText(c.args[2]) {
		attributes = value.Texts(strings.Split(c.text(2, ""), ","))
	}
	var keys []func(value.Value) value.Value
	for _, attribute := range attributes {
		keys = append(keys, c.sortKey(attribute, nil, c.flag(1, false)))
	}
	return mapItems(c.sorted(c.unforced(c.in), func(item value.Value) value.Value {
		return mapItems(keys, func(key func(value.Value) value.Value) value.Value { return key(item) })
	}, c.flag(0, false)), entryValue)
}

func extreme(operator string) func(*call) value.Value {
	return func(c *call) value.Value {
		key := c.sortKey(c.args[1], nil, c.flag(0, false))
		best := c.undefined("No aggregated item, sequence was empty.")
		bestKey := value.Value(nil)
		for _, item := range c.unforced(c.in) {
			if k := key(item); bestKey == nil || c.holds(operator, k, bestKey) {
				best, bestKey = item, k
			}
		}
		return best
	}
}

func sum(c *call) value.Value {
	total := c.or(1, value.Int(0))
	get := c.getter(c.args[0], nil)
	// As in Python, the rounding errors of floats are made up for at the end.
	lost := 0.0
	for _, item := range c.unforced(c.in) {
		item = get(item)
		before, _ := total.(value.Float)
		total = c.arithmetic("+", total, item)
		if f, ok := item.(value.Float); ok && before != 0 {
			if after, _ := total.(value.Float); max(before, -before) >= max(f, -f) {
				lost += float64(before - after + f)
			} else {
				lost += float64(f - after + before)
			}
		}
	}
	if lost != 0 && !isNaN(value.Float(lost)) {
		return c.arithmetic("+", total, value.Float(lost))
	}
	return total
}

func groupBy(c *call) value.Value {
	get := c.getter(c.args[0], c.args[1])
	keyed := c.sorted(c.unforced(c.in), c.sortKey(c.args[0], c.args[1], c.flag(2, false)), false)
	groups := value.List{}
	for len(keyed) > 0 {
		size := 1
		for size < len(keyed) && sameData(keyed[size].Key, keyed[0].Key) {
			size++
		}
		groups = append(groups, grouping{get(keyed[0].Value), mapItems(keyed[:size], entryValue)})
		keyed = keyed[size:]
	}
	return groups
}

func flatten(c *call) value.Value {
	flat := value.List{}
	skipNulls := c.flag(1, true)
	w := walk{state: c.state}
	levels := c.integer(0, value.MaxDepth+1)
	var lift func(value.Value) (value.Value, bool)
	lift = func(item value.Value) (value.Value, bool) {
		item = c.force(item)
		inner, nested := sequence(item)
		switch {
		case nested && w.nesting <= levels:
			w.children(inner, lift)
		case !skipNulls || !countsAsNull(item):
			flat = append(flat, item)
		}
		return item, false
	}
	w.children(c.unforced(c.in), lift)
	return flat
}

func countsAsNull(v value.Value) bool {
	text, _ := value.AsText(v)
	return value.IsNull(v) || text == "None" || text == "null"
}

func (c *call) positive(i int) int {
	n := c.integer(i, 0)
	c.checkItems(float64(n))
	if n <= 0 {
		c.fail("%s needs a number above 0 for '%s'", c.builtin.name, c.builtin.params[i])
	}
	return n
}

func batch(c *call) value.Value {
	size := c.positive(0)
	rows := value.List{}
	for row := range slices.Chunk(c.unforced(c.in), size) {
		for c.given(1) && len(row) < size {
			row = append(row, c.args[1])
		}
		rows = append(rows, row)
	}
	return rows
}

func columns(c *call) value.Value {
	items := c.unforced(c.in)
	all := make(value.List, c.positive(0))
	size := len(items) / len(all)
	longer := len(items) % len(all)
	for i := range all {
		end := size
		if i < longer {
			end++
		}
		column := items[:end:end]
		if i >= longer && c.given(1) {
			column = append(column, c.args[1])
		}
		all[i], items = column, items[end:]
	}
	return all
}
