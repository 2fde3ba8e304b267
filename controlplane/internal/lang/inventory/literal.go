package inventory

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

// longestInteger is Python's own limit on digits.
const longestInteger = 4300

var (
	integerLiteral = regexp.MustCompile(`^(?i:0x(_?[\da-f])+|0o(_?[0-7])+|0b(_?[01])+|[1-9](_?\d)*|0(_?0)*)$`)
	floatLiteral   = regexp.MustCompile(
		`^(?i:(\d(_?\d)*\.(\d(_?\d)*)?|\.\d(_?\d)*)(e[-+]?\d(_?\d)*)?|\d(_?\d)*e[-+]?\d(_?\d)*)$`)
)

// literalOrText reads text as a Python literal, and leaves it as text if it is none.
// Tuples and sets become lists.
func literalOrText(text string) value.Value {
	p := literalParser{rest: text}
	items, comma, ok := p.items("")
	if !ok || len(items) == 0 {
		return value.Text(text)
	}
	if comma {
		return items
	}
	return items[0]
}

type literalParser struct {
	rest  string
	depth int
}

// take skips spaces and then token, if that is next. An empty token is the end of the text.
func (p *literalParser) take(token string) bool {
	p.rest = strings.TrimLeft(p.rest, " \t")
	if token == "" {
		return p.rest == "" || p.rest[0] == '#'
	}
	rest, found := strings.CutPrefix(p.rest, token)
	p.rest = rest
	return found
}

// items reads values up to closer, and says whether there was any comma.
func (p *literalParser) items(closer string) (items value.List, comma, ok bool) {
	items = value.List{}
	for !p.take(closer) {
		item, ok := p.value()
		if !ok {
			return nil, false, false
		}
		items = append(items, item)
		if !p.take(",") {
			return items, comma, p.take(closer)
		}
		comma = true
	}
	return items, comma, true
}

func (p *literalParser) value() (value.Value, bool) {
	p.depth++
	if p.depth > value.MaxDepth {
		return nil, false
	}
	defer func() { p.depth-- }()
	switch {
	case p.take("["):
		items, _, ok := p.items("]")
		return items, ok
	case p.take("("):
		items, comma, ok := p.items(")")
		if len(items) == 1 && !comma {
			return items[0], ok
		}
		return items, ok
	case p.take("{"):
		return p.braces()
	case p.take("True"):
		return value.Bool(true), true
	case p.take("False"):
		return value.Bool(false), true
	case p.take("None"):
		return value.Null{}, true
	case p.take("-"):
		return p.number("-")
	case p.take("+"):
		return p.number("")
	case p.quoteAt() >= 0:
		return p.texts()
	}
	return p.number("")
}

// braces reads a dictionary or a set.
func (p *literalParser) braces() (value.Value, bool) {
	entries, isSet := &value.Map{}, false
	for !p.take("}") {
		key, ok := p.value()
		if !ok || key.Kind() == value.KindList || key.Kind() == value.KindMap {
			return nil, false
		}
		item := key
		paired := p.take(":")
		if entries.Len() > 0 && paired == isSet {
			return nil, false
		}
		isSet = !paired
		if paired {
			item, ok = p.value()
			if !ok {
				return nil, false
			}
		}
		entries.Put(key, item)
		if !p.take(",") && !strings.HasPrefix(p.rest, "}") {
			return nil, false
		}
	}
	if !isSet {
		return entries, true
	}
	var members value.List
	for _, e := range entries.Entries() {
		members = append(members, e.Key)
	}
	return members, true
}

func (p *literalParser) number(sign string) (value.Value, bool) {
	p.take("")
	end := strings.IndexAny(p.rest, " \t,:#)]}")
	if end < 0 {
		end = len(p.rest)
	}
	token := p.rest[:end]
	p.rest = p.rest[end:]
	if token == "" || token[0] > '9' || len(token) > longestInteger {
		return nil, false
	}
	digits := sign + strings.ReplaceAll(token, "_", "")
	if integerLiteral.MatchString(token) {
		n, _ := new(big.Int).SetString(digits, 0)
		return value.FromBig(n), true
	}
	f, _ := strconv.ParseFloat(digits, 64) // Out of range gives an infinity, as in Python.
	return value.Float(f), floatLiteral.MatchString(token)
}

// quoteAt returns the length of the prefix before the quote that is next, or -1.
func (p *literalParser) quoteAt() int {
	p.take("")
	i := strings.IndexAny(p.rest[:min(3, len(p.rest))], `'"`)
	if i < 0 {
		return -1
	}
	switch strings.ToLower(p.rest[:i]) {
	case "", "r", "u", "b", "br", "rb":
		return i
	}
	return -1
}

// texts reads strings that follow each other as one.
func (p *literalParser) texts() (value.Value, bool) {
	var out []byte
	for i := p.quoteAt(); i >= 0; i = p.quoteAt() {
		raw := strings.ContainsAny(p.rest[:i], "rR")
		quote := p.rest[i : i+1]
		if triple := strings.Repeat(quote, 3); strings.HasPrefix(p.rest[i:], triple) {
			quote = triple
		}
		rest := p.rest[i+len(quote):]
		for !strings.HasPrefix(rest, quote) {
			switch {
			case rest == "" || rest == `\`:
				return nil, false
			case rest[0] != '\\':
				out = append(out, rest[0])
				rest = rest[1:]
			case raw:
				out = append(out, rest[:2]...)
				rest = rest[2:]
			default:
				r, size := unescape(rest)
				if size == 0 {
					return nil, false
				}
				out = utf8.AppendRune(out, r)
				rest = rest[size:]
			}
		}
		p.rest = rest[len(quote):]
	}
	return value.Text(out), true
}

// unescape reads the escape that starts text. Its size is zero if it is malformed.
func unescape(text string) (r rune, size int) {
	octal := text[1:min(4, len(text))]
	octal = octal[:len(octal)-len(strings.TrimLeft(octal, "01234567"))]
	switch {
	case octal != "":
		n, _ := strconv.ParseInt(octal, 8, 32)
		return rune(n), 1 + len(octal)
	case text[1] == '\'' || text[1] == '"':
		return rune(text[1]), 2
	case !strings.ContainsRune(`\abfnrtvxuU`, rune(text[1])):
		return '\\', 1
	}
	r, _, rest, err := strconv.UnquoteChar(text, 0)
	if err != nil {
		return 0, 0
	}
	return r, len(text) - len(rest)
}
