// Package nodepattern decides which nodes a team owns.
//
// It reads the host patterns of playbooks, with terms for labels added. Unlike those, it judges each node alone, so
// that no node changes hands because another has joined. It knows no facts, since a node could forge them.
package nodepattern

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Longest is the limit on the length of a pattern.
const Longest = 4096

var (
	termForm        = regexp.MustCompile(`^[&!]?([\w.*?\[\]!-]+|[A-Za-z_]\w*=[^\s\\]*)$`)
	notInGroupNames = regexp.MustCompile(`\W`)
)

// Node is what an admin has said of a node.
type Node struct {
	Name   string
	Groups []string
	Labels map[string]string
}

// Pattern is the union of its plain terms, within each term that starts with &, less each that starts with !.
type Pattern struct {
	oneOf, allOf, noneOf []term
}

type term struct {
	// label is empty for a term that matches a name or a group.
	label string
	glob  string
}

// Parse reads terms that are divided by commas or colons.
func Parse(text string) (Pattern, error) {
	if len(text) > Longest {
		return Pattern{}, fmt.Errorf("it is longer than the limit of %d bytes", Longest)
	}
	var p Pattern
	for written := range strings.SplitSeq(strings.ReplaceAll(text, ":", ","), ",") {
		written = strings.TrimSpace(written)
		if written == "" {
			continue
		}
		t, err := parseTerm(written)
		if err != nil {
			return Pattern{}, err
		}
		switch written[0] {
		case '&':
			p.allOf = append(p.allOf, t)
		case '!':
			p.noneOf = append(p.noneOf, t)
		default:
			p.oneOf = append(p.oneOf, t)
		}
	}
	if len(p.oneOf)+len(p.allOf)+len(p.noneOf) == 0 {
		return Pattern{}, errors.New("it is empty; name nodes, groups or labels, as in web*,db,env=staging")
	}
	return p, nil
}

func parseTerm(written string) (term, error) {
	// A space means "or" in a playbook and "and" in a search, and the wrong guess would give nodes away.
	if len(strings.Fields(written)) > 1 {
		return term{}, fmt.Errorf("%.64q has a space; write a,b for the nodes in either, and a,&b for those in both",
			written)
	}
	bare := written
	if written[0] == '&' || written[0] == '!' {
		bare = written[1:]
	}
	t := term{glob: bare}
	if label, glob, isLabel := strings.Cut(bare, "="); isLabel {
		t = term{label: label, glob: glob}
	}
	// A search reads these as a node's name and its group.
	if t.label == "name" || t.label == "group" {
		return term{}, fmt.Errorf("%.64q would match a label; write %.64[2]s for the %[3]s, or %[3]s_%.64[2]s for the label",
			written, t.glob, t.label)
	}
	t.glob = strings.ReplaceAll(withoutSlashes(t.glob), "[!", "[^")
	_, err := path.Match(t.glob, "")
	if err != nil || !termForm.MatchString(written) || bare == "" || bare[0] == '!' {
		return term{}, fmt.Errorf("%.64q is not a name, a group or LABEL=VALUE; each may hold * ? and [a-z]", written)
	}
	return t, nil
}

// withoutSlashes lets a star match the slashes in a label's value.
func withoutSlashes(text string) string { return strings.ReplaceAll(text, "/", "\x00") }

// Matches reports whether the pattern selects a node.
func (p Pattern) Matches(node Node) bool {
	matches := func(t term) bool { return t.matches(node) }
	misses := func(t term) bool { return !t.matches(node) }
	chosen := len(p.oneOf) == 0 || slices.ContainsFunc(p.oneOf, matches)
	return chosen && !slices.ContainsFunc(p.allOf, misses) && !slices.ContainsFunc(p.noneOf, matches)
}

func (t term) matches(node Node) bool {
	fits := func(text string) bool {
		matched, _ := path.Match(t.glob, withoutSlashes(text)) // Parse has checked the glob.
		return matched
	}
	if t.label != "" {
		text, has := node.Labels[t.label]
		return has && fits(text)
	}
	if t.glob == "all" || t.glob == "enrolled" || fits(node.Name) || slices.ContainsFunc(node.Groups, fits) {
		return true
	}
	// An inventory makes a group of each label. A glob does not reach these, or web* would take in weblog=off.
	for label, text := range node.Labels {
		if t.glob == LabelGroup(label, text) {
			return true
		}
	}
	return false
}

// LabelGroup is the group that an inventory makes of a label.
func LabelGroup(label, text string) string {
	return notInGroupNames.ReplaceAllString(label+"_"+text, "_")
}
