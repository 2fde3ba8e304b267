package jinja

import (
	"encoding/hex"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/proto/value"
)

func hexOfBytes(c *call) value.Value {
	if _, isBytes := c.in.(value.Bytes); !isBytes {
		return c.failHint("call encode() first", "only bytes have the method hex")
	}
	return value.Text(hex.EncodeToString([]byte(c.bytes())))
}

// makeTranslation is str.maketrans: a map from code points to what takes their place.
func makeTranslation(c *call) value.Value {
	table := &value.Map{}
	if !c.given(1) {
		for _, entry := range c.mapping(c.args[0]).Entries() {
			key := entry.Key
			if text, isText := value.AsText(key); isText {
				characters := []rune(string(text))
				if len(characters) != 1 {
					return c.fail("the keys of a translation must be single characters")
				}
				key = value.Int(characters[0])
			}
			table.Put(key, entry.Value)
		}
		return table
	}
	from := []rune(c.mustBeText(c.args[0]))
	to := []rune(c.mustBeText(c.args[1]))
	if len(from) != len(to) {
		return c.fail("the first two arguments of maketrans must be equally long")
	}
	for i, r := range from {
		table.Put(value.Int(r), value.Int(to[i]))
	}
	for _, r := range c.text(2, "") {
		table.Put(value.Int(r), value.Null{})
	}
	return table
}

func translate(c *call) value.Value {
	table := c.mapping(c.args[0])
	var out strings.Builder
	for _, r := range c.subject() {
		to, found := table.Lookup(value.Int(r))
		switch point, isPoint := to.(value.Int); {
		case !found:
			out.WriteRune(r)
		case isPoint && (point < 0 || point > unicode.MaxRune):
			return c.fail("%d is not the number of a character", point)
		case isPoint:
			out.WriteRune(rune(point))
		case !value.IsNull(to):
			out.WriteString(c.mustBeText(to))
			c.checkText(float64(out.Len()))
		}
	}
	return value.Text(out.String())
}
