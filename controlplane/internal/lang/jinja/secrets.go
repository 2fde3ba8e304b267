package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

// shortestDerived is the least number of characters that gives a secret away.
const shortestDerived = 4

func secretFilters() []spec {
	return []spec{
		{
			"register_secret",
			"validation_action?",
			neutral,
			registerSecret,
			"Marks a value as a secret, to be masked in all output, and returns it.",
		},
		{
			"mask_secrets",
			"mask_placeholder?",
			neutral,
			maskSecrets,
			"Replaces every known secret in a value with a placeholder.",
		},
	}
}

func registerSecret(c *call) value.Value {
	action := c.choice(0, "error", "warn", "ignore")
	refuse := func(what string) {
		switch action {
		case "error":
			c.failHint("to let it pass, give validation_action='warn' or 'ignore'",
				"register_secret cannot register %s", what)
		case "warn":
			c.warn("register_secret did not register %s", what)
		}
	}
	leaves := scalars(c.plain(c.in))
	if len(leaves) == 0 {
		refuse("an empty value")
	}
	for _, leaf := range leaves {
		switch text := c.printed(leaf); {
		case leaf.Kind() == value.KindBool:
			refuse("a boolean")
		case strings.TrimSpace(text) == "":
			refuse("an empty value")
		case c.context.Secrets != nil:
			c.context.Secrets.Add(text)
		}
	}
	return c.in
}

func maskSecrets(c *call) value.Value {
	if c.context.Secrets == nil {
		return c.in
	}
	placeholder := c.text(0, "$REDACTED$")
	return rewrite(c.plain(c.in), func(text string) string { return c.context.Secrets.Replace(text, placeholder) })
}

// scalars returns what is at the ends of v, map keys excepted.
func scalars(v value.Value) value.List {
	items, isList := sequence(v)
	if m, isMap := v.(*value.Map); isMap {
		items = mapItems(m.Entries(), func(e value.Entry) value.Value { return e.Value })
	} else if !isList {
		return value.List{v}
	}
	var leaves value.List
	for _, item := range items {
		leaves = append(leaves, scalars(item)...)
	}
	return leaves
}

// spelled returns text, bytes or a number as text, and "" for anything else.
func spelled(v value.Value) string {
	switch v := v.(type) {
	case value.Bytes:
		return string(v)
	case markup:
		return string(v)
	case value.Text, Trusted, Vaulted, value.Int, value.BigInt, value.Float:
		return value.String(v)
	}
	return ""
}

// rewrite changes all the text in a piece of data, map keys and numbers included.
func rewrite(v value.Value, change func(string) string) value.Value {
	if items, ok := sequence(v); ok {
		return mapItems(items, func(item value.Value) value.Value { return rewrite(item, change) })
	}
	if m, ok := v.(*value.Map); ok {
		changed := value.NewMap(m.Len())
		for _, e := range m.Entries() {
			changed.Put(rewrite(e.Key, change), rewrite(e.Value, change))
		}
		return changed
	}
	before := spelled(v)
	switch after := change(before); {
	case after == before:
		return v
	case v.Kind() == value.KindBytes:
		return value.Bytes(after)
	default:
		return value.Text(after)
	}
}

func (s *state) hasSecrets() bool { return s.context.Secrets != nil && s.context.Secrets.Len() > 0 }

// deriveSecrets registers what an operation made of the secrets in its operand.
// Redo repeats the operation on another operand.
func (s *state) deriveSecrets(operand, result value.Value, redo func(value.Value) value.Value) {
	if !s.hasSecrets() || result.Kind() <= value.KindBool || isUndefined(result) {
		return
	}
	secrets := s.context.Secrets
	if text := strings.TrimSpace(spelled(operand)); text != "" && secrets.Has(text) {
		for _, leaf := range scalars(result) {
			// Text that still holds the secret is masked as it is.
			if made := spelled(leaf); !strings.Contains(made, text) {
				s.addDerived(made)
			}
		}
		return
	}
	var inside []string
	for _, leaf := range scalars(operand) {
		inside = append(inside, secrets.In(spelled(leaf))...)
	}
	slices.Sort(inside)
	for _, secret := range slices.Compact(inside) {
		s.deriveFromPart(secret, operand, scalars(result), redo)
	}
}

// deriveFromPart finds what became of one secret inside a larger operand, by
// repeating the operation with a stand-in: what differs came from the secret.
func (s *state) deriveFromPart(
	secret string, operand value.Value, made value.List, redo func(value.Value) value.Value,
) {
	standIn := strings.Map(neighbourCharacter, secret)
	others := attempt(redo,
		rewrite(operand, func(text string) string { return strings.ReplaceAll(text, secret, standIn) }))
	alone := ""
	if leaves := attempt(redo, value.Text(secret)); len(leaves) == 1 {
		alone = spelled(leaves[0])
	}
	for i, leaf := range made {
		text := spelled(leaf)
		other := ""
		if len(others) == len(made) {
			other = spelled(others[i])
		}
		switch {
		case text == other, strings.Contains(text, secret):
		case len(alone) >= len(secret) && strings.Contains(text, alone):
			s.addDerived(alone)
		default:
			s.addDerived(differingPart(text, other))
		}
	}
}

func (s *state) addDerived(text string) {
	if utf8.RuneCountInString(text) >= shortestDerived {
		s.context.Secrets.AddImplicit(text)
	}
}

// attempt returns the scalars of a result, or nothing when the operation fails.
func attempt(operation func(value.Value) value.Value, operand value.Value) (leaves value.List) {
	defer func() {
		switch problem := recover().(type) {
		case nil, failure, *undefined:
		default:
			panic(problem)
		}
	}()
	return scalars(operation(operand))
}

// neighbourCharacter swaps letters and digits for others of their sort, so that the text still parses alike.
func neighbourCharacter(r rune) rune {
	switch {
	case r >= '0' && r <= '9':
		return '1' + (r-'0')%9
	case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z':
		return (r - 1) ^ 1 + 1
	case r >= utf8.RuneSelf && !unicode.IsSpace(r):
		return r ^ 1
	}
	return r
}

// differingPart cuts from text the start and the end that it shares with other,
// but no single word in two: a digest may share a character by chance.
func differingPart(text, other string) string {
	a := []rune(text)
	b := []rune(other)
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for start > 0 && inWord(a[start-1]) {
		start--
	}
	for end > 0 && inWord(a[len(a)-end]) {
		end--
	}
	return string(a[start : len(a)-end])
}
