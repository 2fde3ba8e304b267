package jinja

import (
	"cmp"
	"crypto/rand"
	"math/big"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

func setFilters() []spec {
	return []spec{
		{"unique", "case_sensitive? attribute?", rearranging, unique, "Drops repeated items."},
		{
			"union",
			"b",
			neutral,
			setOperation((*python.IntSet).Union, func(a, b bool) bool { return a || b }),
			"Gives the items that are in either list.",
		},
		{
			"intersect",
			"b",
			neutral,
			setOperation((*python.IntSet).Intersection, func(a, b bool) bool { return a && b }),
			"Gives the items that are in both lists.",
		},
		{
			"difference",
			"b",
			neutral,
			setOperation((*python.IntSet).Difference, func(a, b bool) bool { return a && !b }),
			"Gives the items that are not in another list.",
		},
		{
			"symmetric_difference",
			"b",
			neutral,
			setOperation((*python.IntSet).SymmetricDifference, func(a, b bool) bool { return a != b }),
			"Gives the items that are in just one of two lists.",
		},
		{"zip", "* **", rearranging, zip, "Pairs up the items of lists, to the end of the shortest."},
		{"zip_longest", "* **", rearranging, zipLongest, "Pairs up the items of lists, to the end of the longest."},
		{"product", "* **", rearranging, product, "Gives every way to take one item from each list."},
		{"permutations", "r?", rearranging, arrangements(true), "Gives every ordering of so many items."},
		{"combinations", "r", rearranging, arrangements(false), "Gives every choice of so many items."},
		{
			"random",
			"start? step? seed?",
			rearranging,
			random,
			"Picks an item or a number; the same one each time for a seed.",
		},
		{"shuffle", "seed?", rearranging, shuffle, "Puts items in a random order; the same one each time for a seed."},
	}
}

func unique(c *call) value.Value {
	key := c.sortKey(c.args[1], nil, c.flag(0, false))
	seen := &valueSet{}
	return slices.DeleteFunc(slices.Clone(c.unforced(c.in)), func(item value.Value) bool {
		c.checkCancelled()
		return !seen.add(key(item))
	})
}

// setOperation keeps the order of first appearance. Ansible's order changes from run to run, except for integers.
func setOperation(
	onIntegers func(a, b *python.IntSet) []int64, keep func(inFirst, inSecond bool) bool,
) func(*call) value.Value {
	return func(c *call) value.Value {
		first := c.unforced(c.in)
		second := c.unforced(c.args[0])
		if a, b := intSet(first), intSet(second); a != nil && b != nil {
			return mapItems(onIntegers(a, b), func(n int64) value.Value { return value.Int(n) })
		}
		a := newValueSet(first)
		b := newValueSet(second)
		seen := &valueSet{}
		return slices.DeleteFunc(slices.Concat(first, second), func(item value.Value) bool {
			c.checkCancelled()
			return !keep(a.has(item), b.has(item)) || !seen.add(item)
		})
	}
}

// intSet returns nil unless every item is an integer.
func intSet(items value.List) *python.IntSet {
	var numbers []int64
	for _, item := range items {
		n, ok := item.(value.Int)
		if !ok {
			return nil
		}
		numbers = append(numbers, int64(n))
	}
	return python.NewIntSet(numbers)
}

// operands returns the items of the operand and of each further argument.
func (c *call) operands() []value.List {
	lists := []value.List{c.unforced(c.in)}
	for _, other := range c.rest {
		lists = append(lists, c.unforced(other))
	}
	return lists
}

func byLength(a, b value.List) int { return len(a) - len(b) }

func zip(c *call) value.Value {
	c.only("strict")
	lists := c.operands()
	count := len(slices.MinFunc(lists, byLength))
	if c.more.Bool("strict") && count != len(slices.MaxFunc(lists, byLength)) {
		return c.fail("zip with strict=true needs lists of one length")
	}
	return rows(lists, count, nil)
}

func zipLongest(c *call) value.Value {
	c.only("fillvalue")
	fill, _ := c.more.Get("fillvalue")
	lists := c.operands()
	return rows(lists, len(slices.MaxFunc(lists, byLength)), c.force(fill))
}

func rows(lists []value.List, count int, fill value.Value) value.List {
	all := make(value.List, count)
	for i := range all {
		all[i] = tuple(mapItems(lists, func(list value.List) value.Value {
			if i < len(list) {
				return list[i]
			}
			return fill
		}))
	}
	return all
}

func product(c *call) value.Value {
	c.only("repeat")
	lists := c.operands()
	if given, ok := c.more.Get("repeat"); ok {
		times, isInteger := smallInt(given)
		if !isInteger || times < 0 || times > value.MaxDepth {
			return c.fail("product needs a repeat from 0 to %d", value.MaxDepth)
		}
		lists = slices.Repeat(lists, int(times))
	}
	all := value.List{tuple{}}
	for _, list := range lists {
		c.checkItems(float64(len(all)) * float64(len(list)))
		longer := make(value.List, 0, len(all)*len(list))
		for _, start := range all {
			for _, item := range list {
				longer = append(longer, append(slices.Clip(start.(tuple)), item))
			}
		}
		all = longer
	}
	return all
}

func arrangements(orderMatters bool) func(*call) value.Value {
	return func(c *call) value.Value {
		items := c.unforced(c.in)
		all := value.List{}
		size := c.integer(0, len(items))
		count := 1.0
		if size < 0 || size > len(items) {
			return all
		}
		for i := range size {
			count *= float64(len(items) - i)
			if !orderMatters {
				count /= float64(i + 1)
			}
		}
		c.checkItems(count * float64(size))
		var extend func(chosen []int, from int)
		extend = func(chosen []int, from int) {
			if len(chosen) == size {
				all = append(all, tuple(mapItems(chosen, func(i int) value.Value { return items[i] })))
				return
			}
			for i := from; i < len(items); i++ {
				if orderMatters && !slices.Contains(chosen, i) {
					extend(append(chosen, i), 0)
				} else if !orderMatters && len(items)-i >= size-len(chosen) {
					extend(append(chosen, i), i+1)
				}
			}
		}
		extend(nil, 0)
		return all
	}
}

// generator is seeded by an argument, or by chance.
func (c *call) generator(i int) *python.Random {
	if seed, ok := bigInt(c.args[i]); ok {
		return python.NewRandom(seed)
	}
	return python.NewRandom(python.TextSeed(c.text(i, rand.Text())))
}

func random(c *call) value.Value {
	end, isNumber := bigInt(c.in)
	if !isNumber {
		items := c.unforced(c.in)
		if len(items) == 0 || c.given(0) || c.given(1) {
			return c.fail("random needs a number, or a list that is not empty; start and step go only with a number")
		}
		return items[c.generator(2).Below(len(items))]
	}
	start := big.NewInt(int64(c.integer(0, 0)))
	step := big.NewInt(int64(cmp.Or(c.integer(1, 0), 1)))
	count, rest := new(big.Int).QuoRem(new(big.Int).Sub(end, start), step, new(big.Int))
	if rest.Sign() == step.Sign() {
		count.Add(count, big.NewInt(1))
	}
	if count.Sign() <= 0 {
		return c.fail("random has no number to choose in that range")
	}
	drawn := c.generator(2).BelowBig(count)
	return value.FromBig(drawn.Add(start, drawn.Mul(drawn, step)))
}

func shuffle(c *call) value.Value {
	if !isIterable(c.in) {
		return c.in
	}
	items := slices.Clone(c.unforced(c.in))
	generator := c.generator(0)
	for i := len(items) - 1; i > 0; i-- {
		j := generator.Below(i + 1)
		items[i], items[j] = items[j], items[i]
	}
	return items
}
