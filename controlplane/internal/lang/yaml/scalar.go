package yaml

import (
	"encoding/base64"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// longestNumber keeps the quadratic conversion of digits away from huge scalars.
const longestNumber = 4300

// The forms of number in YAML 1.1.
var (
	integerForm = regexp.MustCompile(`^[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$`)
	floatForm   = regexp.MustCompile(
		`^(([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
)

// resolve gives a scalar its type, from its tag or, when it is plain, from its text.
func (n *Node) resolve(tag string, plain bool) error {
	switch tag {
	case "":
		if plain {
			n.typed = resolvePlain(n.Text)
		}
		return nil
	case "!", "!!str", "!!merge", "!!python/unicode":
		return nil
	case "!vault", "!vault-encrypted":
		n.vault = true
		return nil
	case "!!null":
		n.typed = value.Null{}
	case "!!bool":
		if flag, ok := resolvePlain(strings.ToLower(n.Text)).(value.Bool); ok {
			n.typed = flag
		}
	case "!!int":
		n.typed = parseInteger(n.Text)
	case "!!float":
		n.typed = parseFloat(n.Text)
	case "!!timestamp":
		n.typed = ParseTimestamp(n.Text)
	case "!!binary":
		if data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.Text), "")); err == nil {
			n.typed = value.Bytes(data)
		}
	default:
		return unknownTag(n.Pos, tag)
	}
	if n.typed == nil {
		return source.Errorf(n.Pos, "the value does not fit its tag %s", tag)
	}
	return nil
}

// resolvePlain returns what an unquoted scalar means, or nil when it is text.
func resolvePlain(text string) value.Value {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return value.Null{}
	case "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return value.Bool(true)
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return value.Bool(false)
	}
	switch {
	case strings.IndexByte("0123456789+-.", text[0]) < 0, strings.Count(text, ".") > 1:
		return nil
	case integerForm.MatchString(text):
		return parseInteger(text)
	case floatForm.MatchString(text):
		return parseFloat(text)
	}
	return ParseTimestamp(text)
}

func cutSign(text string) (digits string, negative bool) {
	digits, negative = strings.CutPrefix(strings.ReplaceAll(text, "_", ""), "-")
	return strings.TrimPrefix(digits, "+"), negative
}

func parseInteger(text string) value.Value {
	if len(text) > longestNumber {
		return nil
	}
	digits, negative := cutSign(text)
	base := 0
	total := new(big.Int)
	for part := range strings.SplitSeq(digits, ":") {
		n, ok := new(big.Int).SetString(part, base)
		if !ok {
			return nil
		}
		total.Add(total.Mul(total, big.NewInt(60)), n)
		base = 10
	}
	if negative {
		total.Neg(total)
	}
	return value.FromBig(total)
}

func parseFloat(text string) value.Value {
	digits, negative := cutSign(strings.ToLower(text))
	if digits == ".inf" || digits == ".nan" {
		digits = digits[1:]
	}
	total := 0.0
	for part := range strings.SplitSeq(digits, ":") {
		f, err := strconv.ParseFloat(part, 64)
		if err != nil && !math.IsInf(f, 0) {
			return nil
		}
		total = total*60 + f
	}
	if negative {
		total = -total
	}
	return value.Float(total)
}
