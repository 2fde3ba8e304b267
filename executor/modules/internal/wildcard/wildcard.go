// Package wildcard matches shell patterns in which * and ? also match a slash.
package wildcard

import (
	"fmt"
	"regexp"
	"strings"
)

var piece = regexp.MustCompile(`(?s)\[!?\]?[^\]]*\]|.`)

// Compile returns an expression for names that match any of the patterns. The
// expressions before and after say what may stand around the match.
func Compile(before string, patterns []string, after string) (*regexp.Regexp, error) {
	alternatives := make([]string, len(patterns))
	for i, pattern := range patterns {
		alternatives[i] = piece.ReplaceAllStringFunc(strings.ToValidUTF8(pattern, "?"), translate)
	}
	compiled, err := regexp.Compile("(?s)^" + before + "(?:" + strings.Join(alternatives, "|") + ")" + after + "$")
	if err != nil {
		return nil, fmt.Errorf("one of the patterns %q has a range that runs backwards", patterns)
	}
	return compiled, nil
}

func translate(piece string) string {
	switch {
	case piece == "*":
		return ".*"
	case piece == "?":
		return "."
	case piece[0] != '[' || piece == "[" || piece == "[]" || piece == "[!]":
		return regexp.QuoteMeta(piece)
	}
	members, negated := strings.CutPrefix(piece[1:len(piece)-1], "!")
	members = regexp.QuoteMeta(members)
	if negated {
		return "[^" + members + "]"
	}
	return "[" + members + "]"
}
