// Package python does what templates expect of Python's own library: its string
// handling, formatting, random numbers, dates and paths. It knows nothing of templates.
package python

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// IsSpace is str.isspace for one character.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// IsASCII is str.isascii.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// IsCased reports whether r has an upper and a lower case.
func IsCased(r rune) bool { return unicode.IsUpper(r) || unicode.IsLower(r) || unicode.IsTitle(r) }

// Upper is str.upper, which may change the length: ß becomes SS.
func Upper(s string) string {
	if IsASCII(s) {
		return strings.ToUpper(s)
	}
	return cases.Upper(language.Und).String(s)
}

// Lower is str.lower.
func Lower(s string) string {
	if IsASCII(s) {
		return strings.ToLower(s)
	}
	return cases.Lower(language.Und).String(s)
}

// Fold is str.casefold.
func Fold(s string) string { return cases.Fold().String(s) }

// Capitalize is str.capitalize.
func Capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return cases.Title(language.Und).String(s[:size]) + Lower(s[size:])
}

// Title is str.title: a word is a run of cased letters.
func Title(s string) string {
	return MapRuns(s, IsCased, Capitalize)
}

// MapRuns changes each run of characters for which inside holds.
func MapRuns(s string, inside func(rune) bool, change func(string) string) string {
	var out strings.Builder
	for s != "" {
		word := strings.TrimLeftFunc(s, func(r rune) bool { return !inside(r) })
		rest := strings.TrimLeftFunc(word, inside)
		out.WriteString(s[:len(s)-len(word)])
		out.WriteString(change(word[:len(word)-len(rest)]))
		s = rest
	}
	return out.String()
}

// SwapCase is str.swapcase.
func SwapCase(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsUpper(r) {
			out.WriteString(Lower(string(r)))
		} else {
			out.WriteString(Upper(string(r)))
		}
	}
	return out.String()
}

// Split is str.split. An empty separator means runs of white space, and a negative limit none.
func Split(s, separator string, limit int) []string {
	if limit < 0 || limit > len(s) {
		limit = len(s)
	}
	if separator != "" {
		return strings.SplitN(s, separator, limit+1)
	}
	var parts []string
	for s = strings.TrimLeftFunc(s, IsSpace); s != ""; s = strings.TrimLeftFunc(s, IsSpace) {
		end := strings.IndexFunc(s, IsSpace)
		if end < 0 || len(parts) == limit {
			end = len(s)
		}
		parts = append(parts, s[:end])
		s = s[end:]
	}
	return parts
}

// RSplit is [Split] from the right.
func RSplit(s, separator string, limit int) []string {
	parts := Split(Reverse(s), Reverse(separator), limit)
	for i, part := range parts {
		parts[i] = Reverse(part)
	}
	slices.Reverse(parts)
	return parts
}

// Reverse turns s round, character by character.
func Reverse(s string) string {
	characters := strings.Split(s, "")
	slices.Reverse(characters)
	return strings.Join(characters, "")
}

// SplitLines is str.splitlines.
func SplitLines(s string, keepEnds bool) []string {
	var lines []string
	for s != "" {
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, s)
		}
		_, size := utf8.DecodeRuneInString(s[end:])
		if strings.HasPrefix(s[end:], "\r\n") {
			size = 2
		}
		next := end + size
		if keepEnds {
			end = next
		}
		lines = append(lines, s[:end])
		s = s[next:]
	}
	return lines
}

// Pad fills s up to width. Align is <, > or ^ as in a format, or c for str.center, which rounds differently.
func Pad(s string, width int, fill string, align byte) string {
	missing := max(0, width-utf8.RuneCountInString(s))
	left := 0
	switch align {
	case '>':
		left = missing
	case '^':
		left = missing / 2
	case 'c':
		left = missing/2 + missing&width&1
	}
	return strings.Repeat(fill, left) + s + strings.Repeat(fill, missing-left)
}

// ExpandTabs is str.expandtabs.
func ExpandTabs(s string, size int) string {
	var out strings.Builder
	column := 0
	for _, r := range s {
		switch {
		case r != '\t':
			out.WriteRune(r)
			column++
			if r == '\n' || r == '\r' {
				column = 0
			}
		case size > 0:
			out.WriteString(strings.Repeat(" ", size-column%size))
			column = 0
		}
	}
	return out.String()
}

// ShellQuote is shlex.quote.
func ShellQuote(s string) string {
	if s != "" && strings.Trim(s, Alphanumerics+"_@%+=:,./-") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'"
}

// Alphanumerics are the ASCII letters and digits.
const Alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
