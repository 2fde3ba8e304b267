// Package shellwords splits and quotes command lines as Python's shlex does:
// quotes and backslashes count, and nothing else is special. The control plane
// must split a command as the node will, to know the pieces of a secret in it.
package shellwords

import (
	"errors"
	"strings"
)

// Split cuts a command line into words.
func Split(line string) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool
		quote  byte
	)
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			i++
			if i == len(line) {
				return nil, errors.New("the command ends in a backslash that escapes nothing")
			}
			if quote == '"' && line[i] != '"' && line[i] != '\\' {
				word = append(word, c)
			}
			word = append(word, line[i])
			inWord = true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t' || c == '\r' || c == '\n'):
			if inWord {
				words = append(words, string(word))
			}
			word, inWord = word[:0], false
		default:
			word = append(word, c)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, errors.New("the command has no closing quotation mark for its " + string(quote))
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}

// Join is the inverse of [Split], and its result is safe to give to a shell.
func Join(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Quote writes a text so that a shell reads it as one word.
func Quote(word string) string {
	if word != "" && !strings.ContainsFunc(word, needsQuotes) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
}

func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_@%+=:,./-", r)
}
