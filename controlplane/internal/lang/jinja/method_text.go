package jinja

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

func textMethods() []spec {
	const searching = "sub start? end?"
	return []spec{
		{names: "lower", run: onText(python.Lower)},
		{names: "casefold", run: onText(python.Fold)},
		{names: "upper", run: onText(python.Upper)},
		{names: "capitalize", run: onText(python.Capitalize)},
		{names: "title", run: onText(python.Title)},
		{names: "swapcase", run: onText(python.SwapCase)},
		{names: "strip", params: "chars?", run: strip(strings.TrimFunc)},
		{names: "lstrip", params: "chars?", run: strip(strings.TrimLeftFunc)},
		{names: "rstrip", params: "chars?", run: strip(strings.TrimRightFunc)},
		{names: "removeprefix", params: "prefix", run: removeAffix(strings.TrimPrefix)},
		{names: "removesuffix", params: "suffix", run: removeAffix(strings.TrimSuffix)},
		{names: "replace", params: "old new count?", run: replace},
		{names: "split", params: "sep? maxsplit?", run: split(python.Split)},
		{names: "rsplit", params: "sep? maxsplit?", run: split(python.RSplit)},
		{
			names:  "splitlines",
			params: "keepends?",
			run:    func(c *call) value.Value { return value.Texts(python.SplitLines(c.subject(), c.flag(0, false))) },
		},
		{names: "partition rpartition", params: "sep", run: partition},
		{names: "join", params: "iterable", mode: neutral, run: joinMethod},
		{names: "startswith", params: searching, mode: neutral, run: hasAffix(strings.HasPrefix)},
		{names: "endswith", params: searching, mode: neutral, run: hasAffix(strings.HasSuffix)},
		{names: "find index", params: searching, mode: neutral, run: find(strings.Index)},
		{names: "rfind rindex", params: searching, mode: neutral, run: find(strings.LastIndex)},
		{
			names:  "count",
			params: searching,
			mode:   neutral,
			run:    func(c *call) value.Value { return value.Int(strings.Count(c.window(), c.mustBeText(c.args[0]))) },
		},
		{names: "ljust", params: "width fillchar?", run: justify('<')},
		{names: "rjust", params: "width fillchar?", run: justify('>')},
		{names: "center", params: "width fillchar?", run: justify('c')},
		{names: "zfill", params: "width", run: zeroFill},
		{names: "expandtabs", params: "tabsize?", run: expandTabs},
		{names: "format", params: "* **", run: func(c *call) value.Value {
			return keepIfSame(c.in, (&formatter{c, c.more, 0}).format(c.subject(), true))
		}},
		{names: "format_map", params: "mapping", run: func(c *call) value.Value {
			return value.Text((&formatter{c, c.mapping(c.args[0]), 0}).format(c.subject(), true))
		}},
		{
			names:  "encode",
			params: "encoding? errors?",
			run:    func(c *call) value.Value { return value.Bytes(c.encode(c.mustBeText(c.in), c.text(0, "utf-8"))) },
		},
		{
			names:  "decode",
			params: "encoding? errors?",
			run:    func(c *call) value.Value { return value.Text(c.decode(c.mustBeText(c.in), c.text(0, "utf-8"))) },
		},
		{names: "hex", run: hexOfBytes},
		{names: "maketrans", params: "x y? z?", run: makeTranslation},
		{names: "translate", params: "table", run: translate},
		{names: "isdigit isdecimal", run: consistsOf(unicode.IsDigit)},
		{names: "isnumeric", run: consistsOf(unicode.IsNumber)},
		{names: "isalpha", run: consistsOf(unicode.IsLetter)},
		{names: "isalnum", run: consistsOf(func(r rune) bool { return r != '_' && isWordCharacter(r) })},
		{names: "isspace", run: consistsOf(python.IsSpace)},
		{names: "isascii", run: is(func(c *call) bool { return python.IsASCII(c.subject()) })},
		{
			names: "isprintable",
			run:   is(func(c *call) bool { return strings.TrimFunc(c.subject(), unicode.IsPrint) == "" }),
		},
		{names: "isidentifier", run: is(isIdentifier)},
		{names: "islower", run: inCase(python.Lower)},
		{names: "isupper", run: inCase(python.Upper)},
		{names: "istitle", run: inCase(python.Title)},
	}
}

func removeAffix(trim func(string, string) string) func(*call) value.Value {
	return func(c *call) value.Value { return value.Text(trim(c.subject(), c.mustBeText(c.args[0]))) }
}

func partition(c *call) value.Value {
	separator := c.mustBeText(c.args[0])
	fromRight := c.builtin.name == "rpartition"
	cut := python.Split
	if fromRight {
		cut = python.RSplit
	}
	switch parts := cut(c.subject(), separator, 1); {
	case separator == "":
		return c.fail("empty separator")
	case len(parts) == 2:
		return tuple(value.Texts([]string{parts[0], separator, parts[1]}))
	case fromRight:
		return tuple{value.Text(""), value.Text(""), c.in}
	}
	return tuple{c.in, value.Text(""), value.Text("")}
}

func joinMethod(c *call) value.Value {
	var parts []string
	for _, item := range c.unforced(c.args[0]) {
		parts = append(parts, c.mustBeText(item))
	}
	return value.Text(c.join(parts, c.subject()))
}

// window is the operand between the arguments start and end.
func (c *call) window() string {
	if !c.given(1) && !c.given(2) {
		return c.mustBeText(c.in)
	}
	return spelled(c.slice(c.in, [3]value.Value{c.args[1], c.args[2]}))
}

func hasAffix(has func(string, string) bool) func(*call) value.Value {
	return is(func(c *call) bool {
		affixes, several := c.args[0].(tuple)
		if !several {
			affixes = tuple{c.args[0]}
		}
		for _, affix := range affixes {
			if has(c.window(), c.mustBeText(affix)) {
				return true
			}
		}
		return false
	})
}

func find(search func(string, string) int) func(*call) value.Value {
	return func(c *call) value.Value {
		window := c.window()
		start := c.integer(1, 0)
		if start < 0 {
			start = max(0, start+c.length(c.in))
		}
		if at := search(window, c.mustBeText(c.args[0])); at >= 0 && (start == 0 || start <= c.length(c.in)) {
			return value.Int(start + utf8.RuneCountInString(window[:at]))
		} else if strings.HasSuffix(c.builtin.name, "index") {
			return c.fail("substring not found")
		}
		return value.Int(-1)
	}
}

func justify(align byte) func(*call) value.Value {
	return func(c *call) value.Value {
		fill := c.text(1, " ")
		if utf8.RuneCountInString(fill) != 1 {
			return c.fail("the fill character must be exactly one character long")
		}
		return c.padded(c.integer(0, 0), fill, align)
	}
}

func zeroFill(c *call) value.Value {
	sign := ""
	digits := c.subject()
	if strings.HasPrefix(digits, "-") || strings.HasPrefix(digits, "+") {
		sign, digits = digits[:1], digits[1:]
	}
	return value.Text(sign + c.repeat("0", c.integer(0, 0)-c.length(c.in)) + digits)
}

func expandTabs(c *call) value.Value {
	size := c.integer(0, 8)
	c.checkText(float64(size) * float64(strings.Count(c.subject(), "\t")))
	return value.Text(python.ExpandTabs(c.subject(), size))
}

func consistsOf(class func(rune) bool) func(*call) value.Value {
	return is(func(c *call) bool { return c.subject() != "" && strings.TrimFunc(c.subject(), class) == "" })
}

func isIdentifier(c *call) bool {
	first, size := utf8.DecodeRuneInString(c.subject())
	return size > 0 && !unicode.IsNumber(first) && strings.TrimFunc(c.subject(), isWordCharacter) == ""
}

func inCase(convert func(string) string) func(*call) value.Value {
	return is(func(c *call) bool {
		text := c.subject()
		return strings.ContainsFunc(text, python.IsCased) && convert(text) == text
	})
}

// formatter is str.format.
type formatter struct {
	*call
	named *value.Map
	next  int
}

func (f *formatter) format(text string, outermost bool) string {
	var out strings.Builder
	for {
		at := strings.IndexAny(text, "{}")
		if at < 0 {
			return out.String() + text
		}
		out.WriteString(text[:at])
		text = text[at:]
		if len(text) > 1 && text[1] == text[0] {
			out.WriteByte(text[0])
			text = text[2:]
			continue
		}
		depth := 0
		end := strings.IndexFunc(text, func(r rune) bool {
			depth += strings.Count(string(r), "{") - strings.Count(string(r), "}")
			return depth <= 0
		})
		if end <= 0 || !outermost && strings.Contains(text[1:end], "{") {
			f.failHint("double a brace to keep it", "a brace in the format has no partner, or nests too deeply")
		}
		out.WriteString(f.field(text[1:end]))
		f.checkText(float64(out.Len()))
		text = text[end+1:]
	}
}

func (f *formatter) field(field string) string {
	name, spec, _ := strings.Cut(field, ":")
	name, conversion, _ := strings.Cut(name, "!")
	path := attributePath(value.Text(strings.NewReplacer("[", ".", "]", "").Replace(name)))
	if path[0] == value.Text("") {
		path[0] = value.Int(f.next)
		f.next++
	}
	v, found := f.named.Lookup(path[0])
	if !found {
		v, found = f.child(tuple(f.rest), path[0])
		if !found {
			f.fail("format has no argument for the field %s", value.Repr(path[0]))
		}
	}
	v = f.data(f.attribute(v, path[1:]...))
	switch conversion {
	case "":
	case "s":
		v = value.Text(value.String(v))
	case "r":
		v = value.Text(value.Repr(v))
	default:
		f.fail("unknown conversion %s in the format", strconv.Quote("!"+conversion))
	}
	spec = f.format(spec, false)
	if t, ok := v.(yaml.Timestamp); ok && spec != "" {
		return python.Strftime(spec, t.Time, t.Zoned)
	}
	text, err := python.FormatValue(v, spec)
	f.check(err)
	return text
}
