package promql

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
)

var placeholder = regexp.MustCompile(`\{\{\s*([^{}]*?)\s*\}\}`)

// Scope says to which hosts a selector is confined.
type Scope int

// A selector names no hosts, {{ hosts }} or {{ all_hosts }}.
const (
	Unnamed Scope = iota
	Wave
	AllWaves
)

// Hosts are what {{ hosts }} and {{ all_hosts }} stand for.
type Hosts struct{ Wave, All []string }

// Only stands for the same hosts in both.
func Only(names []string) Hosts { return Hosts{Wave: names, All: names} }

// In returns the hosts that a selector of this scope answers for.
func (h Hosts) In(scope Scope) []string {
	if scope == Wave {
		return h.Wave
	}
	return h.All
}

func checkPlaceholders(text string) error {
	for _, found := range placeholder.FindAllStringSubmatch(text, -1) {
		if found[1] != "hosts" && found[1] != "all_hosts" {
			return fmt.Errorf("a gate knows {{ hosts }} and {{ all_hosts }}, but not %s", found[0])
		}
	}
	return nil
}

func scopeOf(text string) Scope {
	found := placeholder.FindStringSubmatch(text)
	switch {
	case found == nil:
		return Unnamed
	case found[1] == "all_hosts":
		return AllWaves
	}
	return Wave
}

func (h Hosts) fill(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		return "(" + alternatives(h.In(scopeOf(found))) + ")"
	})
}

// fillMatchers returns matchers that can be printed, and no more: their patterns are not compiled.
func (h Hosts) fillMatchers(matchers []*labels.Matcher) []*labels.Matcher {
	filled := make([]*labels.Matcher, len(matchers))
	for i, matcher := range matchers {
		filled[i] = &labels.Matcher{Type: matcher.Type, Name: matcher.Name, Value: h.fill(matcher.Value)}
	}
	return filled
}

// alternatives matches just these names. The longest come first, so that web1 does not claim the series of web10.
func alternatives(names []string) string {
	if len(names) == 0 {
		return `[^\s\S]` // An empty pattern would match every series that lacks the label.
	}
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = regexp.QuoteMeta(name)
	}
	slices.SortStableFunc(escaped, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return strings.Join(escaped, "|")
}
