package jinja

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/proto/value"
)

// sizePrefixes are the powers of 1024 or 1000, from the first.
const sizePrefixes = "KMGTPEZY"

func numberFilters() []spec {
	return []spec{
		{"int", "default? base?", deep, intFilter, "Converts to an integer, or gives a default."},
		{"float", "default?", deep, floatFilter, "Converts to a float, or gives a default."},
		{"abs", "", deep, absolute, "Drops the sign of a number."},
		{"round", "precision? method?", deep, round, "Rounds a number to the nearest, up or down."},
		{
			"pow",
			"y",
			deep,
			func(c *call) value.Value { return c.power(c.number(c.args[0])) },
			"Raises a number to a power.",
		},
		{
			"root",
			"base?",
			deep,
			func(c *call) value.Value { return c.power(1 / c.number(c.or(0, value.Int(2)))) },
			"Gives the square root, or another.",
		},
		{"log", "base?", deep, logarithm, "Gives the natural logarithm, or another."},
		{"human_readable", "isbits? unit?", deep, humanReadable, "Spells a number of bytes or bits with a unit."},
		{"human_to_bytes", "default_unit? isbits?", deep, humanToBytes, "Reads a size with a unit, such as 1.5 GB."},
		{"filesizeformat", "binary?", deep, fileSize, "Spells a file size in decimal or binary units."},
	}
}

// readFloat is Python's float.
func readFloat(v value.Value) (float64, bool) {
	if v.Kind() == value.KindText || v.Kind() == value.KindBytes {
		return python.ParseFloat(spelled(v))
	}
	return toFloat(v)
}

func intFilter(c *call) value.Value {
	if v := c.in; v.Kind() == value.KindInt {
		return v
	} else if isText(v) {
		if n := python.ParseInt(c.subject(), c.integer(1, 10)); n != nil {
			return n
		}
	}
	if f, ok := readFloat(c.in); ok {
		return cmp.Or(python.Truncate(f), c.or(0, value.Int(0)))
	}
	return c.or(0, value.Int(0))
}

func floatFilter(c *call) value.Value {
	if f, ok := readFloat(c.in); ok {
		return value.Float(f)
	}
	return c.or(0, value.Float(0))
}

func absolute(c *call) value.Value {
	if span, ok := c.in.(duration); ok {
		return max(span, -span)
	}
	if math.Signbit(c.number(c.in)) {
		return c.signed("-", c.in)
	}
	return c.signed("+", c.in)
}

func round(c *call) value.Value {
	f := c.number(c.in)
	digits := c.integer(0, 0)
	switch method, scale := c.choice(1, "common", "ceil", "floor"), math.Pow10(digits); {
	case method == "ceil":
		return value.Float(math.Ceil(f*scale)/scale + 0)
	case method == "floor":
		return value.Float(math.Floor(f*scale) / scale)
	case c.in.Kind() == value.KindFloat:
		return value.Float(python.Round(f, digits))
	case digits < 0:
		return python.Truncate(python.Round(f, digits))
	}
	return c.signed("+", c.in)
}

func (c *call) power(exponent float64) value.Value {
	return value.Float(c.floatArithmetic("**", c.number(c.in), exponent))
}

func logarithm(c *call) value.Value {
	x := c.number(c.in)
	base := c.number(c.or(0, value.Float(math.E)))
	if inRange := min(x, base) > 0 && max(x, base) <= math.MaxFloat64; !inRange || base == 1 {
		return c.fail("log needs a number and a base above 0, and a base other than 1")
	}
	return value.Float(python.Log(x, base))
}

func humanReadable(c *call) value.Value {
	size := c.number(c.in)
	unit := c.text(1, "")
	suffix := "Bytes"
	if c.flag(0, false) {
		suffix = "bits"
	}
	for power := len(sizePrefixes); power > 0; power-- {
		prefix := sizePrefixes[power-1 : power]
		scale := math.Ldexp(1, 10*power)
		if unit == "" && size >= scale || strings.EqualFold(unit, prefix) {
			return value.Text(fmt.Sprintf("%.2f %s%c", size/scale, prefix, suffix[0]))
		}
	}
	return value.Text(fmt.Sprintf("%.2f %s", size, suffix))
}

func humanToBytes(c *call) value.Value {
	text := strings.TrimSpace(c.subject())
	rest := strings.TrimLeft(text, "0123456789.")
	size, ok := python.ParseFloat(text[:len(text)-len(rest)])
	unit := cmp.Or(strings.TrimSpace(rest), c.text(0, ""), "B")
	power := strings.Index("B"+sizePrefixes, strings.ToUpper(unit[:1]))
	letter, word := "B", "byte"
	if c.flag(1, false) {
		letter, word = "b", "bit"
	}
	names := []string{"", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"}
	if !ok || math.IsInf(size, 0) || power < 0 ||
		len(unit) > 1 && unit[1:] != letter && !strings.EqualFold(unit, names[power]+word) {
		return c.failHint("write a number and a unit, such as 10M or 10 M"+letter, "human_to_bytes cannot read '%s'",
			c.subject())
	}
	return python.Truncate(math.RoundToEven(math.Ldexp(size, 10*power)))
}

func fileSize(c *call) value.Value {
	size, ok := readFloat(c.in)
	if !ok {
		size = c.number(c.in)
	}
	base := 1000.0
	prefixes := "k" + sizePrefixes[1:]
	suffix := "B"
	if c.flag(0, false) {
		base = 1024
		prefixes = sizePrefixes
		suffix = "iB"
	}
	if size == 1 {
		return value.Text("1 Byte")
	} else if size < base {
		return value.Text(fmt.Sprintf("%d Bytes", int64(size)))
	}
	power := 0
	for power < len(prefixes)-1 && size >= math.Pow(base, float64(power+2)) {
		power++
	}
	return value.Text(fmt.Sprintf("%.1f %c%s", size/math.Pow(base, float64(power+1)), prefixes[power], suffix))
}
