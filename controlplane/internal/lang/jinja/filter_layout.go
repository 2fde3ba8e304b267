package jinja

import (
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

func layoutFilters() []spec {
	return []spec{
		{"indent", "width? first? blank?", deep, indent, "Indents every line but the first."},
		{"comment", "style? **", deep, comment, "Turns text into a comment, in one of several styles."},
		{
			"center",
			"width?",
			deep,
			func(c *call) value.Value { return c.padded(c.integer(0, 80), " ", 'c') },
			"Centres text in a field.",
		},
		{"truncate", "length? killwords? end? leeway?", deep, truncate, "Shortens text to a length."},
		{
			"wordwrap",
			"width? break_long_words? wrapstring? break_on_hyphens?",
			deep,
			wordWrap,
			"Breaks text into lines of a width.",
		},
	}
}

func (c *call) padded(width int, fill string, align byte) value.Value {
	c.checkText(float64(width) * float64(len(fill)))
	return value.Text(python.Pad(c.subject(), width, fill, align))
}

func indent(c *call) value.Value {
	margin := c.text(0, "")
	if !c.given(0) || !isText(c.args[0]) {
		margin = c.repeat(" ", c.integer(0, 4))
	}
	first := c.flag(1, false)
	blank := c.flag(2, false)
	lines := python.SplitLines(c.mustBeText(c.in)+"\n", false)
	c.checkText(float64(len(lines)) * float64(len(margin)))
	for i, line := range lines {
		if i == 0 && first || i > 0 && (blank || line != "") {
			lines[i] = margin + line
		}
	}
	return value.Text(strings.Join(lines, "\n"))
}

func comment(c *call) value.Value {
	c.only("newline", "beginning", "prefix", "prefix_count", "decoration", "postfix", "postfix_count", "end")
	style := map[string][3]string{
		"plain": {"", "# ", ""}, "erlang": {"", "% ", ""}, "c": {"", "// ", ""},
		"cblock": {"/*", " * ", " */"}, "xml": {"<!--", " - ", "-->"},
	}[c.choice(0, "plain", "c", "cblock", "erlang", "xml")]
	option := func(name, otherwise string) string {
		if c.more.Has(name) {
			return c.more.Text(name)
		}
		return otherwise
	}
	times := func(name, text string) string {
		count, _ := python.ParseInt(option(name, "1"), 10).(value.Int)
		return c.repeat(text, int(count))
	}
	newline := option("newline", "\n")
	decoration := option("decoration", style[1])
	rule := strings.TrimRightFunc(decoration, python.IsSpace)

	var out strings.Builder
	if beginning := option("beginning", style[0]); beginning != "" {
		out.WriteString(beginning + newline)
	}
	if prefix := option("prefix", rule); prefix == newline {
		out.WriteString(times("prefix_count", newline))
	} else if prefix != "" {
		out.WriteString(times("prefix_count", prefix+newline))
	}
	body := decoration + strings.ReplaceAll(c.mustBeText(c.in), newline, newline+decoration)
	out.WriteString(strings.ReplaceAll(body, decoration+newline, rule+newline))
	out.WriteString(times("postfix_count", newline+option("postfix", rule)))
	if end := option("end", style[2]); end != "" {
		out.WriteString(newline + end)
	}
	return value.Text(out.String())
}

func truncate(c *call) value.Value {
	text := []rune(c.mustBeText(c.in))
	length := c.integer(0, 255)
	end := c.text(2, "...")
	room := length - len([]rune(end))
	leeway := c.integer(3, 5)
	if room < 0 || leeway < 0 {
		return c.fail("truncate needs a length that holds its ending, and a leeway of 0 or more")
	}
	if len(text)-leeway <= length {
		return c.in
	}
	kept := string(text[:room])
	if space := strings.LastIndexByte(kept, ' '); space >= 0 && !c.flag(1, false) {
		kept = kept[:space]
	}
	return value.Text(kept + end)
}

func wordWrap(c *call) value.Value {
	wrapper := python.Wrapper{Width: c.integer(0, 79), BreakLongWords: c.flag(1, true), BreakHyphens: c.flag(3, true)}
	if wrapper.Width <= 0 {
		return c.fail("wordwrap needs a width above 0")
	}
	newline := c.text(2, c.tmpl.Syntax().options().Newline)
	paragraphs := python.SplitLines(c.mustBeText(c.in), false)
	for i, paragraph := range paragraphs {
		paragraphs[i] = c.join(wrapper.Wrap(paragraph), newline)
	}
	return value.Text(c.join(paragraphs, newline))
}
