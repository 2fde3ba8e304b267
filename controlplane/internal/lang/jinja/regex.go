package jinja

import (
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

func regexFilters() []spec {
	return []spec{
		{
			"regex_replace",
			"pattern? replacement? ignorecase? multiline? count? mandatory_count?",
			deep,
			regexReplace,
			"Replaces what a regular expression matches.",
		},
		{
			"regex_search",
			"regex * **",
			deep,
			regexSearch,
			"Gives the first match of a regular expression, or chosen groups of it.",
		},
		{
			"regex_findall",
			"regex multiline? ignorecase?",
			deep,
			regexFindAll,
			"Gives every match of a regular expression.",
		},
		{"regex_escape", "re_type?", deep, regexEscape, "Escapes text for use in a regular expression."},
	}
}

func regexTests() []spec {
	const params = "pattern? ignorecase? multiline?"
	return []spec{
		{
			"match",
			params,
			deep,
			is(func(c *call) bool { return c.matches("match") }),
			"A regular expression matches at the start.",
		},
		{
			"search",
			params,
			deep,
			is(func(c *call) bool { return c.matches("search") }),
			"A regular expression matches somewhere.",
		},
		{
			"regex",
			params + " match_type?",
			deep,
			is(func(c *call) bool { return c.matches(c.choice(3, "search", "match", "fullmatch")) }),
			"A regular expression matches, in a chosen way.",
		},
	}
}

// pattern compiles the first argument.
func (c *call) pattern(ignoreCase, multiline bool) *pyregex.Regexp {
	var flags pyregex.Flags
	if ignoreCase {
		flags |= pyregex.IgnoreCase
	}
	if multiline {
		flags |= pyregex.Multiline
	}
	re, err := pyregex.Compile(c.text(0, ""), flags)
	c.check(err)
	return re
}

func (c *call) matches(how string) bool {
	re := c.pattern(c.flag(1, false), c.flag(2, false))
	find := re.Search
	switch how {
	case "match":
		find = re.Match
	case "fullmatch":
		find = re.FullMatch
	}
	m, err := find(c.subject())
	c.check(err)
	return m != nil
}

func regexReplace(c *call) value.Value {
	text, count, err := c.pattern(c.flag(2, false), c.flag(3, false)).
		Replace(c.subject(), c.text(1, ""), c.integer(4, 0))
	c.check(err)
	c.checkText(float64(len(text)))
	if wanted := c.integer(5, 0); wanted != 0 && wanted != count {
		return c.fail("'%s' should match %d times, but matches %d times", c.text(0, ""), wanted, count)
	}
	return value.Text(text)
}

func regexSearch(c *call) value.Value {
	c.only("ignorecase", "multiline")
	re := c.pattern(c.more.Bool("ignorecase"), c.more.Bool("multiline"))
	m, err := re.Search(c.subject())
	c.check(err)
	if m == nil {
		return value.Null{}
	} else if len(c.rest) == 0 {
		return value.Text(m.Group(0))
	}
	return mapItems(c.texts(c.rest), func(reference string) value.Value {
		name := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(reference, `\`), "g<"), ">")
		group, err := strconv.Atoi(name)
		if err != nil {
			group = re.GroupNumber(name)
		}
		if !strings.HasPrefix(reference, `\`) || group < 0 || group > re.Groups() {
			return c.failHint(`name a group as '\\1' or '\\g<name>'`, "the pattern has no group '%s'", reference)
		}
		if start, _ := m.Span(group); start < 0 {
			return value.Null{}
		}
		return value.Text(m.Group(group))
	})
}

func regexFindAll(c *call) value.Value {
	re := c.pattern(c.flag(2, false), c.flag(1, false))
	all, err := re.FindAll(c.subject())
	c.check(err)
	return mapItems(all, func(m *pyregex.Match) value.Value {
		if re.Groups() <= 1 {
			return value.Text(m.Group(re.Groups()))
		}
		groups := make(tuple, re.Groups())
		for i := range groups {
			groups[i] = value.Text(m.Group(i + 1))
		}
		return groups
	})
}

func regexEscape(c *call) value.Value {
	if c.choice(0, "python", "posix_basic") == "python" {
		return value.Text(pyregex.Escape(c.subject()))
	}
	return value.Text(strings.NewReplacer(`]`, `\]`, `[`, `\[`, `.`, `\.`, `^`, `\^`, `$`, `\$`, `*`, `\*`, `\`, `\\`).
		Replace(c.subject()))
}
