package nodequery

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
)

// The words for state=.
const (
	Connected    = "connected"
	Disconnected = "disconnected"
	Held         = "held"
	Revoked      = "revoked"
)

var states = []string{Connected, Disconnected, Held, Revoked}

// Node is what a query sees of a node, besides its facts.
type Node struct {
	Name, Address  string
	Groups, States []string
	Labels         map[string]string
}

// Verdict is how far a query can tell without all of a node's facts.
type Verdict int

// The verdicts.
const (
	Fails Verdict = iota
	Holds
	NeedsFacts
)

// Screen judges a node by the [Facts.Brief] of its facts, or by none, since they are many times larger than the rest.
func (q Query) Screen(n Node, brief Brief) Verdict {
	large, small := brief.split()
	verdict := Holds
	for _, t := range q.terms {
		found, open := t.findInNode(n)
		if open {
			found = t.findInFacts(small)
			open = !found && large.maySatisfy(t)
		}
		if open {
			verdict = NeedsFacts
		} else if found == t.negated {
			return Fails
		}
	}
	return verdict
}

// Matches reports whether all terms hold.
func (q Query) Matches(n Node, facts Facts) bool {
	for _, t := range q.terms {
		found, open := t.findInNode(n)
		if open {
			found = t.findInFacts(facts)
		}
		if found == t.negated {
			return false
		}
	}
	return true
}

// findInNode sets open if only the facts can tell.
func (t term) findInNode(n Node) (found, open bool) {
	switch t.key {
	case "":
		found = slices.ContainsFunc(t.values, n.hasWord)
		return found, !found
	case "name":
		return t.accepts(n.Name), false
	case "address":
		return t.accepts(n.Address), false
	case "group":
		return slices.ContainsFunc(n.Groups, t.accepts) || slices.ContainsFunc(t.values, n.inMadeGroup), false
	case "state":
		return slices.ContainsFunc(n.States, t.accepts), false
	}
	if strings.HasPrefix(t.key, "fact.") {
		return false, true
	}
	// A label comes from an admin, so a fact, which comes from the node, does not outvote it.
	wanted, onlyLabel := strings.CutPrefix(t.key, "label.")
	labelled := false
	for name, text := range n.Labels {
		if strings.EqualFold(name, wanted) {
			labelled = true
			found = found || t.accepts(text)
		}
	}
	return found, !labelled && !onlyLabel
}

// inMadeGroup looks among the groups that an inventory adds. A star does not reach these, or e* would find every node.
func (n Node) inMadeGroup(name pattern) bool {
	if len(name.parts) > 1 {
		return false
	}
	for label, text := range n.Labels {
		if name.matchesText(nodepattern.LabelGroup(label, text)) {
			return true
		}
	}
	return name.matchesText("all") || name.matchesText("enrolled")
}

func (t term) accepts(text string) bool {
	return slices.ContainsFunc(t.values, func(p pattern) bool { return p.matchesText(text) })
}

func (n Node) hasWord(word pattern) bool {
	if word.isIn(n.Name) || word.names([]byte(n.Address)) || slices.ContainsFunc(n.Groups, word.beginsWordOf) {
		return true
	}
	for _, text := range n.Labels {
		if word.beginsWordOf(text) {
			return true
		}
	}
	return false
}

func (t term) findInFacts(facts Facts) bool {
	if t.key == "" {
		return facts.anyValue(func(text []byte) bool {
			for i := range t.values {
				if t.values[i].names(text) {
					return true
				}
			}
			return false
		})
	}
	return facts.anyAt(t.path(), func(text []byte) bool {
		return slices.ContainsFunc(t.values, func(p pattern) bool { return p.matches(text) })
	})
}
