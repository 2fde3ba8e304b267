// Package jmespath evaluates JMESPath expressions over values. The Go library
// for it works on unordered maps and on floats, so the same query would render
// a different file from run to run.
package jmespath

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// maxTokens bounds an expression, and with it the depth of recursion.
const maxTokens = 2000

// query is a compiled expression.
type query func(value.Value) value.Value

// problem is the panic that carries an error to [Search].
type problem struct{ error }

func fail(format string, args ...any) { panic(problem{fmt.Errorf(format, args...)}) }

// Search applies an expression to plain data.
func Search(expression string, data value.Value) (result value.Value, err error) {
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case problem:
			err = caught.error
		default:
			panic(caught)
		}
	}()
	p := &parser{tokens: tokenize(expression)}
	q := p.expression(0)
	p.expect(end)
	return q(data), nil
}

// The kinds of token that are not spelled by their own text.
const name, number, constant, end = "a name", "a number", "a literal", "the end"

type token struct {
	kind  string
	value value.Value
}

func tokenize(text string) (tokens []token) {
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		t, size := nextToken(text)
		tokens = append(tokens, t)
		text = text[size:]
		if len(tokens) > maxTokens {
			fail("the expression is longer than the limit of %d tokens", maxTokens)
		}
	}
	return append(tokens, token{kind: end}, token{kind: end})
}

func nextToken(text string) (token, int) {
	size := len(text) - len(strings.TrimLeftFunc(text[1:], isWordCharacter))
	if n, err := strconv.Atoi(text[:size]); err == nil {
		return token{number, value.Int(n)}, size
	}
	switch {
	case isWordCharacter(rune(text[0])):
		return token{name, value.Text(text[:size])}, size
	case strings.IndexByte("'\"`", text[0]) >= 0:
		return quoted(text)
	case len(text) > 1 && slices.Contains([]string{"[]", "[?", "||", "&&", "==", "!=", "<=", ">="}, text[:2]):
		return token{kind: text[:2]}, 2
	}
	return token{kind: text[:1]}, 1
}

func isWordCharacter(r rune) bool {
	return r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z'
}

func quoted(text string) (token, int) {
	size := 1
	for ; size < len(text) && text[size] != text[0]; size++ {
		if text[size] == '\\' {
			size++
		}
	}
	size++
	if size > len(text) {
		fail("a quote in the expression is never closed")
	}
	content := strings.ReplaceAll(text[1:size-1], `\`+text[:1], text[:1])
	switch text[0] {
	case '"':
		if err := json.Unmarshal([]byte(text[:size]), &content); err != nil {
			fail("a quoted name is not a JSON string")
		}
		return token{name, value.Text(content)}, size
	case '`':
		// Text without quotes is an old form that roles still use.
		if v, err := value.ParseJSON([]byte(content)); err == nil {
			return token{constant, v}, size
		}
		content = strings.TrimLeft(content, " ")
	}
	return token{constant, value.Text(content)}, size
}
