// Package nodequery is the language in which people search for nodes. A query is a list of terms that must all hold:
//
//	debian 6.1.0 rack=r1,r2 !group=db default_ipv4.address=10.1.*
//
// It does no I/O, and sees only what a viewer may.
package nodequery

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits of a query.
const (
	MaxLength = 1000
	maxValues = 50
)

// Query is a parsed search. The zero value matches every node.
type Query struct{ terms []term }

// term is a word, or a key with the values that it may have.
type term struct {
	negated bool
	// key is empty for a word.
	key    string
	values []pattern
}

// symbol is one character of a term. One that stood in quotes has no meaning of its own.
type symbol struct {
	char   rune
	quoted bool
}

// emptyQuotes marks where quotes began, so that "" is a value.
const emptyQuotes = -1

// closingQuotes has what may end each quote. Phones and chat programs turn straight ones into curly ones.
var closingQuotes = map[rune]string{'"': `"`, '\'': `'`, '“': "”", '”': "”", '„': "“”", '‘': "’"}

type token []symbol

// Parse reads a query. Its errors say what to write instead.
func Parse(text string) (Query, error) {
	if utf8.RuneCountInString(text) > MaxLength {
		return Query{}, errors.New("a query has at most 1,000 characters")
	}
	if !utf8.ValidString(text) {
		return Query{}, errors.New("the query is not UTF-8 text")
	}
	tokens, err := split(text)
	if err != nil {
		return Query{}, err
	}
	var query Query
	values := 0
	for _, one := range tokens {
		parsed, err := parseTerm(one)
		if err != nil {
			return Query{}, fmt.Errorf("the query cannot have %.60q: %w", one.String(), err)
		}
		query.terms = append(query.terms, parsed)
		values += len(parsed.values)
	}
	if values > maxValues {
		return Query{}, fmt.Errorf("a query has at most %d words and values", maxValues)
	}
	return query, nil
}

// split cuts a query at the spaces that are outside quotes.
func split(text string) ([]token, error) {
	var tokens []token
	var current token
	var quote rune
	for _, char := range text + " " {
		switch {
		case quote != 0 && strings.ContainsRune(closingQuotes[quote], char):
			quote = 0
		case quote != 0:
			current = append(current, symbol{char: char, quoted: true})
		case closingQuotes[char] != "":
			quote = char
			current = append(current, symbol{char: emptyQuotes, quoted: true})
		case !unicode.IsSpace(char):
			current = append(current, symbol{char: char})
		case len(current) > 0:
			tokens = append(tokens, current)
			current = nil
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("the query opens a quote with %c, and does not close it", quote)
	}
	return tokens, nil
}

func (t token) String() string {
	var text strings.Builder
	for _, s := range t {
		if s.char != emptyQuotes {
			text.WriteRune(s.char)
		}
	}
	return text.String()
}

// index finds the first of some characters that is outside quotes.
func (t token) index(chars string) int {
	return slices.IndexFunc(t, func(s symbol) bool { return !s.quoted && strings.ContainsRune(chars, s.char) })
}

func (t token) splitAt(separator string) (parts []token) {
	for at := t.index(separator); at >= 0; at = t.index(separator) {
		parts = append(parts, t[:at])
		t = t[at+1:]
	}
	return append(parts, t)
}

func parseTerm(t token) (parsed term, err error) {
	if err := refuseOtherLanguages(t); err != nil {
		return term{}, err
	}
	if t.index("!-") == 0 {
		parsed.negated = true
		t = t[1:]
	}
	if at := t.index("="); at >= 0 {
		key := t[:at]
		t = t[at+1:]
		if at > 0 && key.index("!") == at-1 {
			parsed.negated = !parsed.negated
			key = key[:at-1]
		}
		parsed.key = strings.ToLower(key.String())
		if err := checkKey(key); err != nil {
			return term{}, err
		}
	}
	if t.index("=~!") == 0 {
		return term{}, errors.New("the only operators are = and !=, and * stands for any text")
	}
	for _, alternative := range t.splitAt(",") {
		if len(alternative) == 0 {
			return term{}, errors.New(`a value is missing; write no space around = ! or a comma, and "" for empty text`)
		}
		parsed.values = append(parsed.values, newPattern(alternative))
	}
	return parsed, parsed.checkState()
}

// refuseOtherLanguages keeps what somebody meant as an operator from being searched for as a word.
func refuseOtherLanguages(t token) error {
	const hint = "terms must all hold, a comma gives alternatives, and ! negates; put it in quotes to search for it"
	isQuoted := slices.ContainsFunc(t, func(s symbol) bool { return s.quoted })
	if !isQuoted && slices.Contains([]string{"and", "or", "not"}, strings.ToLower(t.String())) {
		return errors.New(hint)
	}
	if at := t.index("<>()[]|&"); at >= 0 {
		return fmt.Errorf("%c is no operator here; %s", t[at].char, hint)
	}
	return nil
}

func checkKey(key token) error {
	if slices.Contains(strings.Split(key.String(), "."), "") || key.index("*,!~") >= 0 {
		return errors.New("before = stands a label or the path of a fact, with no space, such as rack=r1 or lsb.id=Debian")
	}
	return nil
}

func (t term) checkState() error {
	if t.key != "state" {
		return nil
	}
	for _, value := range t.values {
		if !slices.ContainsFunc(states, value.matchesText) {
			return fmt.Errorf("a state is one of %s; for a label of that name, write label.state", strings.Join(states, ", "))
		}
	}
	return nil
}
