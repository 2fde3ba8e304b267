package jinja

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

func mapFilters() []spec {
	return []spec{
		{"combine", "* **", neutral, combine, "Merges maps; later ones win."},
		{
			"dict2items",
			"key_name? value_name?",
			rearranging,
			dictToItems,
			"Turns a map into a list of keys with values.",
		},
		{
			"items2dict",
			"key_name? value_name?",
			rearranging,
			itemsToDict,
			"Turns a list of keys with values into a map.",
		},
		{"community.general.dict", "", rearranging, pairsToDict, "Turns a list of pairs into a map."},
		{"items", "", raw | neutral, itemsFilter, "Gives the key and value pairs of a map."},
		{
			"dictsort",
			"case_sensitive? by? reverse?",
			rearranging,
			dictSort,
			"Gives the pairs of a map, sorted by key or by value.",
		},
		{"extract", "container morekeys?", rearranging, extract, "Uses the value as a key into a list or a map."},
		{
			"subelements",
			"subelements skip_missing?",
			rearranging,
			subelements,
			"Pairs each item with each element of a list inside it.",
		},
		{
			"rekey_on_member",
			"key duplicates?",
			rearranging,
			rekey,
			"Makes a map of maps, keyed by one of their values.",
		},
	}
}

func combine(c *call) value.Value {
	c.only("recursive", "list_merge")
	m := merger{recursive: c.more.Bool("recursive"), lists: "replace"}
	if c.more.Has("list_merge") {
		m.lists = c.oneOf("list_merge", c.more.Text("list_merge"),
			[]string{"replace", "keep", "append", "prepend", "append_rp", "prepend_rp"})
	}
	var terms value.List
	for _, operand := range slices.Concat([]value.Value{c.in}, c.rest) {
		if inner, ok := sequence(operand); ok {
			terms = append(terms, inner...)
		} else {
			terms = append(terms, operand)
		}
	}
	// Merging from the right matters for the order of lists.
	var merged *value.Map
	for _, term := range slices.Backward(terms) {
		if !value.IsNull(term) {
			merged = m.maps(c.mapping(term), merged)
		}
	}
	return merged.Clone()
}

type merger struct {
	recursive bool
	lists     string
}

func (m merger) maps(low, high *value.Map) *value.Map {
	if low.Len() == 0 || sameData(low, high) {
		return high
	}
	merged := low.Clone()
	for _, e := range high.Entries() {
		old, _ := low.Lookup(e.Key)
		merged.Put(e.Key, m.values(old, e.Value))
	}
	return merged
}

func (m merger) values(low, high value.Value) value.Value {
	switch high := high.(type) {
	case *value.Map:
		if low, ok := low.(*value.Map); ok && m.recursive {
			return m.maps(low, high)
		}
	case value.List:
		low, ok := low.(value.List)
		if ok && strings.HasSuffix(m.lists, "_rp") {
			low = slices.DeleteFunc(slices.Clone(low), newValueSet(high).has)
		}
		switch {
		case ok && m.lists == "keep":
			return low
		case ok && strings.HasPrefix(m.lists, "append"):
			return slices.Concat(low, high)
		case ok && strings.HasPrefix(m.lists, "prepend"):
			return slices.Concat(high, low)
		}
	}
	return high
}

func dictToItems(c *call) value.Value {
	keyName := c.text(0, "key")
	valueName := c.text(1, "value")
	return mapItems(c.mapping(c.in).Entries(), func(e value.Entry) value.Value {
		return value.NewMap(2).Set(keyName, e.Key).Set(valueName, e.Value)
	})
}

func itemsToDict(c *call) value.Value {
	items, ok := sequence(c.in)
	if !ok {
		return c.fail("items2dict needs a list, not '%s'", typeName(c.in))
	}
	keyName := c.or(0, value.Text("key"))
	valueName := c.or(1, value.Text("value"))
	m := value.NewMap(len(items))
	for _, item := range items {
		item = defined(c.force(item))
		key, hasKey := c.child(item, keyName)
		if _, hasValue := c.child(item, valueName); !hasKey || !hasValue {
			return c.fail("items2dict needs the keys '%s' and '%s' in each item", c.str(keyName), c.str(valueName))
		}
		m.Put(c.key(c.force(key)), c.attribute(item, valueName))
	}
	return m
}

func itemsFilter(c *call) value.Value {
	if isUndefined(c.in) {
		return value.List{}
	}
	return c.pairs(c.in)
}

func dictSort(c *call) value.Value {
	position := value.Int(0)
	if c.choice(1, "key", "value") == "value" {
		position = 1
	}
	return mapItems(c.sorted(c.pairs(c.in), c.sortKey(position, nil, c.flag(0, false)), c.flag(2, false)), entryValue)
}

func extract(c *call) value.Value {
	keys := value.List{c.in}
	if _, isList := sequence(c.args[1]); isList {
		keys = append(keys, c.items(c.args[1])...)
	} else if c.given(1) {
		keys = append(keys, c.args[1])
	}
	return c.attribute(c.args[0], keys...)
}

// members returns the items of a list, or the values of a map.
func (s *state) members(v value.Value) value.List {
	if isMapping(v) {
		v = mapItems(s.mapping(v).Entries(), entryValue)
	}
	return s.items(v)
}

func subelements(c *call) value.Value {
	path := c.items(c.args[0])
	if isText(c.args[0]) {
		path = value.Texts(strings.Split(c.text(0, ""), "."))
	}
	pairs := value.List{}
	for _, element := range c.members(c.in) {
		found := c.attribute(defined(element), path...)
		if isUndefined(found) && c.flag(1, false) {
			continue
		}
		inner, ok := sequence(found)
		if !ok {
			return c.fail("subelements needs a list under %s in each item", value.Repr(c.data(c.args[0])))
		}
		for _, item := range inner {
			pairs = append(pairs, tuple{element, item})
		}
	}
	return pairs
}

func rekey(c *call) value.Value {
	overwrite := c.choice(1, "error", "overwrite") == "overwrite"
	m := &value.Map{}
	for _, item := range c.members(c.in) {
		member, found := c.mapping(item).Lookup(c.key(c.args[0]))
		if !found {
			return c.fail("rekey_on_member needs the key %s in each item", value.Repr(c.key(c.args[0])))
		}
		key := c.key(c.force(member))
		if _, taken := m.Lookup(key); taken && !overwrite {
			return c.failHint("to keep the last, give duplicates='overwrite'", "the key %s is not unique",
				value.Repr(key))
		}
		m.Put(key, item)
	}
	return m
}

func pairsToDict(c *call) value.Value {
	c.rest = []value.Value{c.in}
	return c.dict()
}
