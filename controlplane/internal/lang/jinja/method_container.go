package jinja

import (
	"slices"

	"github.com/musterfleet/muster/proto/value"
)

func listMethods() []spec {
	return []spec{
		{
			names:  "index",
			params: "value",
			mode:   shallow,
			run:    func(c *call) value.Value { return value.Int(c.mustFind(c.unforced(c.in))) },
		},
		{names: "count", params: "value", mode: shallow, run: countItems},
		{names: "copy", mode: shallow, run: func(c *call) value.Value { return slices.Clone(c.unforced(c.in)) }},
		{
			names:  "append",
			params: "object",
			mode:   shallow,
			run:    changeList(func(c *call, list value.List) value.List { return append(list, c.own(c.args[0])) }),
		},
		{names: "extend", params: "iterable", mode: shallow, run: changeList(func(c *call, list value.List) value.List {
			return append(list, mapItems(c.unforced(c.args[0]), c.own)...)
		})},
		{
			names:  "insert",
			params: "index object",
			mode:   shallow,
			run: changeList(func(c *call, list value.List) value.List {
				at := max(0, min(c.position(len(list), 0), len(list)))
				return slices.Insert(slices.Clone(list), at, c.own(c.args[1]))
			}),
		},
		{
			names:  "remove",
			params: "value",
			mode:   shallow,
			run:    changeList(func(c *call, list value.List) value.List { return without(list, c.mustFind(list)) }),
		},
		{names: "clear", mode: shallow, run: changeList(func(*call, value.List) value.List { return nil })},
		{
			names: "reverse",
			mode:  shallow,
			run:   changeList(func(c *call, _ value.List) value.List { return reverse(c).(value.List) }),
		},
		{names: "sort", params: "reverse?", mode: shallow, run: changeList(func(c *call, list value.List) value.List {
			return mapItems(c.sorted(list, c.data, c.flag(0, false)), entryValue)
		})},
		{
			names:  "__setitem__",
			params: "index value",
			mode:   shallow,
			run: changeList(func(c *call, list value.List) value.List {
				list[c.existing(list)] = c.own(c.args[1])
				return list
			}),
		},
		{names: "pop __delitem__", params: "index?", mode: shallow, run: popItem},
	}
}

func mapMethods() []spec {
	return []spec{
		{names: "keys iterkeys", mode: shallow, run: func(c *call) value.Value { return c.unforced(c.in) }},
		{
			names: "values itervalues",
			mode:  shallow,
			run:   func(c *call) value.Value { return mapItems(c.mapping(c.in).Entries(), entryValue) },
		},
		{names: "items iteritems", mode: shallow, run: func(c *call) value.Value { return c.pairs(c.in) }},
		{names: "get", params: "key default?", mode: raw, run: getKey},
		{
			names:  "has_key",
			params: "key",
			mode:   shallow,
			run:    is(func(c *call) bool { return c.contains(c.in, c.args[0]) }),
		},
		{names: "copy", mode: shallow, run: func(c *call) value.Value { return c.mapping(c.in).Clone() }},
		{names: "update", params: "* **", mode: shallow, run: changeMap(func(c *call, m *value.Map) value.Value {
			m.Update(c.own(c.dict()).(*value.Map))
			return nil
		})},
		{
			names:  "__setitem__",
			params: "key value",
			mode:   shallow,
			run: changeMap(func(c *call, m *value.Map) value.Value {
				m.Put(c.key(c.args[0]), c.own(c.args[1]))
				return nil
			}),
		},
		{names: "clear", mode: shallow, run: changeMap(func(_ *call, m *value.Map) value.Value {
			*m = value.Map{}
			return nil
		})},
		{names: "setdefault", params: "key default?", mode: shallow, run: changeMap(setDefault)},
		{names: "pop __delitem__", params: "key default?", mode: shallow, run: changeMap(popKey)},
		{names: "popitem", mode: shallow, run: changeMap(popLast)},
	}
}

// receiver returns the operand in a form that may be changed.
func (c *call) receiver() value.Value {
	if c.owned == nil {
		c.failHint("call the method by its name, as in x."+c.builtin.name+"(…)", "%s cannot change its value here",
			c.builtin.name)
	}
	return c.own(c.in)
}

// changeList makes a method of a function that returns the new content. A loop
// may be reading the old content, so the function must not move items in it.
func changeList(change func(*call, value.List) value.List) func(*call) value.Value {
	return func(c *call) value.Value {
		list, ok := c.receiver().(*value.List)
		if !ok {
			return c.fail("a tuple cannot be changed")
		}
		*list = change(c, *list)
		c.checkItems(float64(len(*list)))
		return value.Null{}
	}
}

func changeMap(change func(*call, *value.Map) value.Value) func(*call) value.Value {
	return func(c *call) value.Value {
		m, ok := c.receiver().(*value.Map)
		if !ok {
			return c.fail("the variables of a host cannot be changed in a template")
		}
		return change(c, m)
	}
}

func without(list value.List, at int) value.List { return slices.Concat(list[:at], list[at+1:]) }

func (c *call) mustFind(list value.List) int {
	at := c.indexOf(list, c.args[0])
	if at < 0 {
		c.fail("%s is not in list", value.Repr(c.data(c.args[0])))
	}
	return at
}

func countItems(c *call) value.Value {
	return value.Int(
		len(slices.DeleteFunc(c.items(c.in), func(item value.Value) bool { return !c.equal(item, c.args[0]) })))
}

// position reads the first argument as an index, which counts from the end when negative.
func (c *call) position(length, otherwise int) int {
	at := c.integer(0, otherwise)
	if at < 0 {
		return at + length
	}
	return at
}

func (c *call) existing(list value.List) int {
	at := c.position(len(list), -1)
	if at < 0 || at >= len(list) {
		c.fail("%s index out of range", c.builtin.name)
	}
	return at
}

func popItem(c *call) (item value.Value) {
	changeList(func(c *call, list value.List) value.List {
		at := c.existing(list)
		item = list[at]
		return without(list, at)
	})(c)
	return item
}

func getKey(c *call) value.Value {
	if key := c.key(c.args[0]); c.contains(c.in, key) {
		return c.attribute(c.in, key)
	}
	return c.args[1]
}

func setDefault(c *call, m *value.Map) value.Value {
	key := c.key(c.args[0])
	v, found := m.Lookup(key)
	if !found {
		v = c.own(c.or(1, value.Null{}))
		m.Put(key, v)
	}
	return v
}

func popKey(c *call, m *value.Map) value.Value {
	key := c.key(c.args[0])
	if v, found := m.Lookup(key); found {
		m.Remove(key)
		return v
	} else if c.args[1] == nil {
		return c.fail("there is no key %s to remove", value.Repr(key))
	}
	return c.args[1]
}

func popLast(c *call, m *value.Map) value.Value {
	if m.Len() == 0 {
		return c.fail("popitem needs a dictionary that is not empty")
	}
	last := m.Entries()[m.Len()-1]
	m.Remove(last.Key)
	return tuple{last.Key, last.Value}
}
