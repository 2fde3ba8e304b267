package promql

import (
	"net"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// Hide rewrites a query so that it reads no series of these hosts. Filtering its answer would not do, since a sum
// or label_replace loses the label that says whose a value is.
func Hide(text string, hosts []string) (string, error) {
	if len(hosts) == 0 {
		return text, nil
	}
	root, err := parseExpression(text)
	if err != nil {
		return "", err
	}
	pattern := "(" + alternatives(hosts) + ")(:[0-9]+)?"
	parser.Inspect(root, func(node parser.Node, _ []parser.Node) error {
		selector, isSelector := node.(*parser.VectorSelector)
		if !isSelector {
			return nil
		}
		// The pattern is long in a large fleet, and most selectors have no need of it.
		if slices.ContainsFunc(selector.LabelMatchers, func(m *labels.Matcher) bool { return namesOthers(m, hosts) }) {
			return nil
		}
		for _, label := range (Selector{}).HostLabels() {
			matcher := &labels.Matcher{Type: labels.MatchNotRegexp, Name: label, Value: pattern}
			selector.LabelMatchers = append(selector.LabelMatchers, matcher)
		}
		return nil
	})
	return root.String(), nil
}

// namesOthers reports whether a matcher lists the nodes that it selects, and none of these hosts is among them.
// Only the label node counts: an instance may be the address of any of them.
func namesOthers(matcher *labels.Matcher, hosts []string) bool {
	var listed []string
	switch {
	case matcher.Name != "node":
	case matcher.Type == labels.MatchEqual:
		listed = []string{matcher.Value}
	case matcher.Type == labels.MatchRegexp:
		listed = matcher.SetMatches()
	}
	isHidden := func(value string) bool {
		if host, _, err := net.SplitHostPort(value); err == nil {
			value = host
		}
		return value == "" || slices.Contains(hosts, value)
	}
	return len(listed) > 0 && !slices.ContainsFunc(listed, isHidden)
}
