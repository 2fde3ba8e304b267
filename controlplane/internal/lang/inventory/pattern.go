package inventory

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/musterfleet/muster/proto/value/pyregex"
	"github.com/musterfleet/muster/proto/value/suggest"
)

var (
	subscript = regexp.MustCompile(`^(.+)\[(?:(-?\d+)|(\d+)[:-](\d*))\]$`)
	globPart  = regexp.MustCompile(`(?s)\[!?\]?[^\]]*\]|.`)
)

// Hosts returns the hosts that a pattern selects: the union of its plain terms,
// within each term that starts with &, less each that starts with !. A term is
// a name, a glob or ~ and a regular expression, and may end in [i] or [i:j].
func (inv *Inventory) Hosts(pattern string) ([]*Host, error) {
	hosts, warnings, err := inv.match(splitPattern(pattern))
	for _, warning := range warnings {
		switch inv.loader.Mismatch {
		case "error":
			return nil, errors.New(warning)
		case "ignore":
		default:
			inv.loader.Warn(warning)
		}
	}
	return hosts, err
}

// Matching is [Inventory.Hosts] for a question, to which no host is as good an answer as any.
func (inv *Inventory) Matching(pattern string) ([]*Host, error) {
	hosts, _, err := inv.match(splitPattern(pattern))
	return hosts, err
}

func (inv *Inventory) match(terms []string) (hosts []*Host, warnings []string, err error) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	narrows := func(term string) bool { return term[0] == '&' || term[0] == '!' }
	if len(terms) > 0 && !slices.ContainsFunc(terms, func(term string) bool { return !narrows(term) }) {
		terms = append(terms, inv.all.name)
	}
	var union hostSet
	var filters []func(*Host) bool
	for _, term := range terms {
		name := term
		if narrows(term) {
			name = term[1:]
		}
		matched, known, err := inv.matchTerm(name)
		if err != nil {
			return nil, nil, err
		}
		if !known {
			warnings = append(warnings, inv.unmatched(name))
		}
		if !narrows(term) {
			union.add(matched...)
			continue
		}
		var set hostSet
		set.add(matched...)
		filters = append(filters, func(h *Host) bool { return set.has[h] == (term[0] == '!') })
	}
	hosts = union.order
	for _, drop := range filters {
		hosts = slices.DeleteFunc(hosts, drop)
	}
	return hosts, warnings, nil
}

// Names lists the hosts and groups that a pattern spells out.
func Names(pattern string) []string { return slices.DeleteFunc(bareTerms(pattern), isWildcard) }

func isWildcard(name string) bool {
	return strings.HasPrefix(name, "~") || strings.ContainsAny(name, "*?[")
}

// bareTerms lists those of a pattern without their signs and subscripts.
func bareTerms(pattern string) []string {
	names := splitPattern(pattern)
	for i, term := range names {
		term = strings.TrimLeft(term, "&!")
		if parts := subscript.FindStringSubmatch(term); parts != nil && term[0] != '~' {
			term = parts[1]
		}
		names[i] = term
	}
	return names
}

// Mentions reports whether the members of a group bear on what a pattern selects.
func Mentions(pattern, group string) bool {
	return slices.ContainsFunc(bareTerms(pattern), func(name string) bool {
		if !isWildcard(name) {
			return name == group
		}
		matches, err := compileName(name)
		if err != nil {
			return false
		}
		matched, _ := matches(group)
		return matched
	})
}

func (inv *Inventory) unmatched(term string) string {
	names := make([]string, 0, len(inv.groupOrder))
	for _, g := range inv.groupOrder {
		names = append(names, g.name)
	}
	warning := "Could not match supplied host pattern, ignoring: " + term
	if near, ok := suggest.Closest(term, names); ok {
		return fmt.Sprintf("%s (did you mean %q?)", warning, near)
	}
	return warning
}

// splitPattern cuts at commas, and at colons and spaces that are no part of an address or a subscript.
func splitPattern(pattern string) []string {
	var terms []string
	listed := strings.Contains(pattern, ",")
	for part := range strings.SplitSeq(pattern, ",") {
		part = strings.TrimSpace(part)
		name := strings.TrimLeft(part, "&!")
		at, _ := parseAddress(name)
		if at.port != 0 || isIP(name) || listed && strings.HasPrefix(name, "~") {
			terms = append(terms, part)
			continue
		}
		terms = append(
			terms,
			splitOutsideBrackets(part, func(r rune) bool { return r == ':' || unicode.IsSpace(r) })...)
	}
	return terms
}

// matchTerm also says whether the term names anything, be it only an empty group.
func (inv *Inventory) matchTerm(term string) (hosts []*Host, known bool, err error) {
	if h := inv.hosts[term]; h != nil {
		return []*Host{h}, true, nil
	}
	parts := subscript.FindStringSubmatch(term)
	if parts == nil || term[0] == '~' {
		return inv.matchName(term)
	}
	hosts, known, err = inv.matchName(parts[1])
	if len(hosts) == 0 {
		return nil, known, err
	}
	// A number that is too large becomes the largest, which is past the end all the same.
	if parts[2] != "" {
		i, _ := strconv.Atoi(parts[2])
		if i < -len(hosts) || i >= len(hosts) {
			return nil, true, fmt.Errorf("the host pattern %q matches nothing: %q has %d hosts, counted from 0", term,
				parts[1], len(hosts))
		}
		return []*Host{hosts[(i+len(hosts))%len(hosts)]}, true, nil
	}
	first, _ := strconv.Atoi(parts[3])
	end := len(hosts)
	if last, err := strconv.Atoi(parts[4]); err == nil && last < end {
		end = last + 1
	}
	return hosts[min(first, end):end], true, nil
}

func (inv *Inventory) matchName(name string) (hosts []*Host, known bool, err error) {
	if !isWildcard(name) {
		if g := inv.groups[name]; g != nil {
			return inv.members(g), true, nil
		}
		if h := inv.find(name); h != nil {
			return []*Host{h}, true, nil
		}
		return nil, false, nil
	}

	matches, err := compileName(name)
	var found hostSet
	for i := 0; err == nil && i < len(inv.groupOrder); i++ {
		var ok bool
		ok, err = matches(inv.groupOrder[i].name)
		if ok {
			known = true
			found.add(inv.members(inv.groupOrder[i])...)
		}
	}
	for i := 0; err == nil && i < len(inv.hostOrder); i++ {
		var ok bool
		ok, err = matches(inv.hostOrder[i].Name)
		if ok {
			known = true
			found.add(inv.hostOrder[i])
		}
	}
	if err != nil {
		return nil, false, fmt.Errorf("the host pattern %q is not valid: %w", name, err)
	}
	return found.order, known, nil
}

func compileName(name string) (func(string) (bool, error), error) {
	if expression, ok := strings.CutPrefix(name, "~"); ok {
		re, err := pyregex.Compile(expression, 0)
		return func(candidate string) (bool, error) {
			match, err := re.Match(candidate)
			return match != nil, err
		}, err
	}
	re, err := regexp.Compile("^(?s:" + globPart.ReplaceAllStringFunc(name, globToRegexp) + ")$")
	return func(candidate string) (bool, error) { return re.MatchString(candidate), nil }, err
}

func globToRegexp(part string) string {
	switch {
	case part == "*":
		return ".*"
	case part == "?":
		return "."
	case part[0] != '[' || len(part) < 3 || part == "[!]":
		return regexp.QuoteMeta(part)
	}
	class := part[1 : len(part)-1]
	if rest, negated := strings.CutPrefix(class, "!"); negated {
		return "[^" + regexp.QuoteMeta(rest) + "]"
	}
	return "[" + regexp.QuoteMeta(class) + "]"
}
