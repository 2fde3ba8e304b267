// Package suggest finds the name that a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"
)

// longestWord keeps the quadratic comparison away from text that is no name.
const longestWord = 100

// usualWord is the length below which a comparison allocates nothing.
const usualWord = 48

// Closest returns the candidate nearest to word, if one is near enough to be a
// likely slip. Among equals, the first in alphabetical order wins.
func Closest(word string, candidates []string) (string, bool) {
	if len(word) > longestWord {
		return "", false
	}
	best := ""
	bestDistance := max(1, min(3, (len(word)+1)/3)) + 1
	lowered := strings.ToLower(word)
	for _, candidate := range candidates {
		if candidate == word {
			continue
		}
		d := distance(lowered, strings.ToLower(candidate), bestDistance)
		if d < bestDistance || d == bestDistance && best != "" && candidate < best {
			best, bestDistance = candidate, d
		}
	}
	return best, best != ""
}

// Hint returns `did you mean "x"?`, or nothing when no candidate is close.
func Hint(word string, candidates []string) string {
	if best, ok := Closest(word, candidates); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return ""
}

// distance counts insertions, deletions, substitutions and swaps of neighbours. It gives up with limit+1 once
// there must be more than limit: a host has thousands of variables, and nearly all are far from any word.
func distance(a, b string, limit int) int {
	if len(a) > len(b)+limit || len(b) > len(a)+limit {
		return limit + 1
	}
	width := len(b) + 1
	rows := slices.Grow(make([]int, 0, 3*usualWord), 3*width)[:3*width]
	older, previous, current := rows[:width], rows[width:2*width], rows[2*width:]
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			cost := 1
			if a[i-1] == b[j-1] {
				cost = 0
			}
			current[j] = min(previous[j]+1, current[j-1]+1, previous[j-1]+cost)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		if slices.Min(current) > limit {
			return limit + 1
		}
		older, previous, current = previous, current, older
	}
	return min(previous[len(b)], limit+1)
}
