// Package logfilter matches what people type against a rollout's log. It forgives case in any alphabet, the amount of
// space, and the role before a task's name.
package logfilter

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// roleSeparator stands between a role and its task, as in "nginx : Install".
const roleSeparator = ":"

// Filter is what was typed in one field. The zero value lets everything through.
type Filter struct {
	exact *regexp.Regexp
	like  string
}

// Host matches the whole of a host's name.
func Host(typed string) Filter {
	return newFilter(typed, `^%s$`)
}

// Task matches the whole of a task's name, with or without its role.
func Task(typed string) Filter {
	spaced := strings.ReplaceAll(typed, roleSeparator, " "+roleSeparator+" ")
	return newFilter(spaced, `^\s*(?:.+? : )?%s\s*$`)
}

// Search matches any part of a text.
func Search(typed string) Filter {
	return newFilter(typed, `%s`)
}

// newFilter takes the frame of a regular expression, in which %s stands for what was typed.
func newFilter(typed, frame string) Filter {
	typed = norm.NFC.String(strings.ReplaceAll(typed, "\x00", " "))
	words := strings.Fields(typed)
	if len(words) == 0 {
		return Filter{}
	}
	var exact, like strings.Builder
	for i, word := range words {
		if i > 0 {
			like.WriteString("%")
			exact.WriteString(space(words[i-1], word))
		}
		for _, char := range word {
			exact.WriteString(exactCharacter(char))
			like.WriteString(likeCharacter(char))
		}
	}
	return Filter{
		exact: regexp.MustCompile(`(?i)` + fmt.Sprintf(frame, exact.String())),
		like:  "%" + like.String() + "%",
	}
}

// space may be left out around a colon.
func space(before, after string) string {
	if before == roleSeparator || after == roleSeparator {
		return `[\s\pZ]*`
	}
	return `[\s\pZ]+`
}

// exactCharacter also takes a letter whose accent is a character of its own.
func exactCharacter(char rune) string {
	whole := string(char)
	if apart := norm.NFD.String(whole); apart != whole {
		return "(?:" + regexp.QuoteMeta(whole) + "|" + regexp.QuoteMeta(apart) + ")"
	}
	return regexp.QuoteMeta(whole)
}

// likeCharacter leaves open all but ASCII, since that is all that SQLite knows the cases of.
func likeCharacter(char rune) string {
	switch {
	case char >= utf8.RuneSelf:
		return "%"
	case strings.ContainsRune(`\%_`, char):
		return `\` + string(char)
	}
	return string(unicode.ToLower(char))
}

// IsEmpty reports whether nothing but space was typed.
func (f Filter) IsEmpty() bool { return f.exact == nil }

// Like is a pattern for `lower(column) LIKE pattern ESCAPE '\'`, with which the database passes over most rows.
// Those that it returns must still pass [Filter.Matches]. It is empty for an empty filter.
func (f Filter) Like() string { return f.like }

// Matches reports whether a text passes.
func (f Filter) Matches(text string) bool { return f.IsEmpty() || f.exact.MatchString(text) }

// Find returns the start and the end of the first matches in a text.
func (f Filter) Find(text string, most int) [][]int {
	if f.IsEmpty() {
		return nil
	}
	return f.exact.FindAllStringIndex(text, most)
}
