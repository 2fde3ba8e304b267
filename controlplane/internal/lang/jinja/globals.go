package jinja

import (
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

func globals() []spec {
	return []spec{
		{names: "range", params: "start stop? step?", run: makeRange},
		{names: "dict", params: "* **", mode: shallow, run: func(c *call) value.Value { return c.dict() }},
		{names: "namespace", params: "* **", mode: raw, run: func(c *call) value.Value {
			return &namespace{fields: c.own(c.dict()).(*value.Map)}
		}},
		{
			names:  "cycler",
			params: "first *",
			mode:   shallow,
			run:    func(c *call) value.Value { return &cycler{items: slices.Concat(c.args, c.rest)} },
		},
		{names: "joiner", params: "sep?", run: makeJoiner},
		{names: "lipsum", params: "n? html? min? max?", run: lipsum},
		{names: "now", params: "utc? fmt?", run: now},
		{names: "undef", params: "hint?", run: func(c *call) value.Value {
			return c.undefined(c.text(0, "Mandatory variable has not been overridden"))
		}},
		{names: "lookup", params: "* **", mode: raw, run: func(c *call) value.Value { return c.lookup(false) }},
		{names: "query q", params: "* **", mode: raw, run: func(c *call) value.Value { return c.lookup(true) }},
	}
}

func makeRange(c *call) value.Value {
	start := 0
	stop := c.integer(0, 0)
	step := c.integer(2, 1)
	if c.given(1) {
		start = stop
		stop = c.integer(1, 0)
	}
	if step == 0 {
		return c.fail("the step of a range cannot be zero")
	}
	count := max(0, math.Ceil((float64(stop)-float64(start))/float64(step)))
	c.checkItems(count)
	list := make(value.List, int(count))
	for i := range list {
		list[i] = value.Int(start + i*step)
	}
	return list
}

// dict builds a map of a mapping or a list of pairs, and of the named arguments.
func (c *call) dict() *value.Map {
	m := &value.Map{}
	switch {
	case len(c.rest) > 1:
		c.fail("%s takes at most 1 argument without a name", c.builtin.name)
	case len(c.rest) == 1 && isMapping(c.rest[0]):
		m.Update(c.mapping(c.rest[0]))
	case len(c.rest) == 1:
		for i, item := range c.items(c.rest[0]) {
			pair := c.unforced(item)
			if len(pair) != 2 {
				c.fail("dictionary update sequence element #%d has length %d; 2 is required", i, len(pair))
			}
			m.Put(c.key(c.force(pair[0])), pair[1])
		}
	}
	return m.Update(c.more)
}

func makeJoiner(c *call) value.Value {
	next := ""
	separator := c.text(0, ", ")
	return function(func(*state, []value.Value) value.Value {
		text := next
		next = separator
		return value.Text(text)
	})
}

func (c *call) lookup(wantList bool) value.Value {
	if len(c.rest) == 0 {
		return c.fail("%s needs the name of a lookup", c.builtin.name)
	}
	name := c.str(c.rest[0])
	terms := value.Value(value.List(c.rest[1:]))
	options := c.more.Clone()
	if ansiblename.Short(name) == "first_found" {
		terms = c.withoutUndefined(terms, 0)
		options = c.withoutUndefined(options, 0).(*value.Map)
	}
	options = c.plain(options).(*value.Map).Clone()
	wantList = wantList || options.Bool("wantlist")
	onError := "strict"
	if options.Has("errors") {
		onError = c.oneOf("errors", options.Text("errors"), []string{"strict", "warn", "ignore"})
	}
	options.Delete("wantlist")
	options.Delete("errors")

	found, err := c.host().Lookup(c.outside(), name, c.plain(terms).(value.List), options)
	c.checkCancelled()
	if onError == "strict" || errors.Is(err, ErrUndefined) || IsUnknowable(err) {
		c.check(err)
	} else if err != nil && onError == "warn" {
		c.warn("the lookup '%s' failed: %v", name, err)
	}
	switch {
	case err != nil && !wantList:
		return value.Null{}
	case err != nil, len(found) == 0:
		return value.List{}
	case wantList:
		return found
	case len(found) == 1:
		return found[0]
	case slices.ContainsFunc(found, func(v value.Value) bool { return v == nil || !isText(v) }):
		return found
	}
	return value.Text(strings.Join(c.texts(found), ","))
}

func (s *state) texts(items value.List) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = s.str(item)
	}
	return texts
}

// withoutUndefined drops the undefined items of lists and maps.
func (s *state) withoutUndefined(v value.Value, depth int) value.Value {
	w := walk{state: s, nesting: depth}
	v, _ = w.children(bare(v), func(item value.Value) (value.Value, bool) {
		item = s.force(item)
		if isUndefined(item) {
			return nil, true
		}
		return s.withoutUndefined(item, depth+1), true
	})
	return v
}
