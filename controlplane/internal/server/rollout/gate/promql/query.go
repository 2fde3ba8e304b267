// Package promql reads the query of a gate with Prometheus's parser, and says which series it rests on.
package promql

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/promql/parser/posrange"
)

// Query is PromQL whose strings may hold {{ hosts }} and {{ all_hosts }}.
type Query struct {
	text string
	// Selectors are those that must have data from after a change.
	Selectors []Selector
	// Lookback is how far into the past the query reads, leaving out what it reads there on purpose.
	Lookback time.Duration
	// Indirect is set if it reads through a subquery or a recording rule, whose ranges cannot be cut.
	Indirect bool
	// Cumulative is set if a value grows with its range, as that of increase does.
	Cumulative bool
	// Filters is set if its outermost operator is a comparison, and, or or unless.
	Filters bool
	// Aggregates is set if it joins series in a way that loses the labels that usually name a host.
	Aggregates bool
	// NamesWave is set if a selector is confined to {{ hosts }}.
	NamesWave bool

	// picks holds the places in the text of the present values in which the query would pass over a NaN.
	picks []posrange.PositionRange
	// offset is that of the selectors that stand for the present. Those with a greater one refer to the past.
	offset time.Duration
}

func parseExpression(text string) (parser.Expr, error) {
	// Whether an experimental function may be used is for the server that is asked to say.
	options := parser.Options{EnableExperimentalFunctions: true, EnableBinopFillModifiers: true}
	return parser.NewParser(options).ParseExpr(text)
}

// Parse finds the faults that need no Prometheus to find.
func Parse(text string) (*Query, error) {
	if err := checkPlaceholders(text); err != nil {
		return nil, err
	}
	root, err := parseExpression(text)
	if err != nil {
		return nil, err
	}
	if root.Type() != parser.ValueTypeVector && root.Type() != parser.ValueTypeScalar {
		return nil, errors.New("the query must give an instant vector or a scalar")
	}
	uses, err := findUses(root)
	if err != nil {
		return nil, err
	}
	query := &Query{text: text, offset: presentOffset(uses), Aggregates: losesHosts(root)}
	if binary, ok := root.(*parser.BinaryExpr); ok {
		query.Filters = binary.Op.IsSetOperator() || binary.Op.IsComparisonOperator()
	}
	present := slices.DeleteFunc(slices.Clone(uses), query.refersToPast)
	if len(present) == 0 && len(uses) > 0 {
		return nil, errors.New("the query reads only a fixed time, so no change could show in it")
	}
	for _, one := range present {
		query.add(one, present)
	}
	return query, nil
}

func (q *Query) refersToPast(u use) bool { return u.fixed || u.Offset > q.offset }

func (q *Query) add(u use, all []use) {
	q.Lookback = max(q.Lookback, u.Offset+u.Range+u.subqueries)
	q.Indirect = q.Indirect || u.subqueries > 0
	q.Cumulative = q.Cumulative || isCumulative(u.function)
	q.NamesWave = q.NamesWave || u.Scope == Wave
	// A series such as that of status 500 rightly ends with a restart. A wider selector vouches for its host.
	narrower := slices.ContainsFunc(all, func(other use) bool { return !other.optional && other.widens(u.Selector) })
	if !u.optional && !narrower {
		q.Selectors = append(q.Selectors, u.Selector)
	}
	if !u.optional {
		q.picks = append(q.picks, u.picks...)
	}
}

func losesHosts(root parser.Expr) (loses bool) {
	isHostLabel := func(name string) bool { return slices.Contains(Selector{}.HostLabels(), name) }
	parser.Inspect(root, func(node parser.Node, _ []parser.Node) error {
		if aggregate, ok := node.(*parser.AggregateExpr); ok && !aggregate.Without {
			loses = loses || !slices.ContainsFunc(aggregate.Grouping, isHostLabel)
		}
		return nil
	})
	return loses
}

// presentOffset is the least offset, and that of the selectors that name hosts if there are any.
func presentOffset(uses []use) time.Duration {
	var all, named []time.Duration
	for _, one := range uses {
		if one.fixed {
			continue
		}
		all = append(all, one.Offset)
		if one.Scope != Unnamed {
			named = append(named, one.Offset)
		}
	}
	switch {
	case len(named) > 0:
		return slices.Min(named)
	case len(all) > 0:
		return slices.Min(all)
	}
	return 0
}

// Render fills in the hosts. Unless limit is 0, it cuts the ranges so that none reaches further back than that.
func (q *Query) Render(hosts Hosts, limit time.Duration) string { return q.fill(hosts, limit).String() }

// HiddenNaNs returns queries for the hosts that have nothing but NaN under a comparison, or an aggregate such as max,
// which passes over that. A NaN beside numbers of the same host, as for a route without requests, is left alone.
func (q *Query) HiddenNaNs(hosts Hosts, limit time.Duration) (queries []string) {
	var names []string
	for _, selector := range q.Selectors {
		names = append(names, selector.HostLabels()...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	parser.Inspect(q.fill(hosts, limit), func(node parser.Node, _ []parser.Node) error {
		pick, ok := node.(parser.Expr)
		if ok && pick.Type() == parser.ValueTypeVector && slices.Contains(q.picks, pick.PositionRange()) {
			byHost := &parser.AggregateExpr{Op: parser.MAX, Expr: pick, Grouping: names}
			queries = append(queries, fmt.Sprintf("%[1]s != %[1]s", byHost))
		}
		return nil
	})
	return queries
}

func (q *Query) fill(hosts Hosts, limit time.Duration) parser.Expr {
	// Parse has accepted the same text.
	root, _ := parseExpression(q.text)
	uses, _ := findUses(root)
	for _, one := range uses {
		if limit > 0 && one.matrix != nil && !q.refersToPast(one) {
			one.matrix.Range = one.Window(limit)
		}
	}
	parser.Inspect(root, func(node parser.Node, _ []parser.Node) error {
		switch node := node.(type) {
		case *parser.VectorSelector:
			node.LabelMatchers = hosts.fillMatchers(node.LabelMatchers)
		case *parser.StringLiteral:
			node.Val = hosts.fill(node.Val)
		}
		return nil
	})
	return root
}

// use is a selector in its place in a query.
type use struct {
	Selector
	matrix     *parser.MatrixSelector
	function   string
	subqueries time.Duration
	// picks is as in [Query], for those around it.
	picks []posrange.PositionRange
	// fixed is set by @ with a time, and optional where the query itself asks whether series are absent.
	fixed, optional bool
}

func findUses(root parser.Expr) (uses []use, err error) {
	parser.Inspect(root, func(node parser.Node, path []parser.Node) error {
		if selector, ok := node.(*parser.VectorSelector); ok {
			var found use
			found, err = readUse(selector, path)
			uses = append(uses, found)
		}
		return err
	})
	return uses, err
}

func readUse(selector *parser.VectorSelector, path []parser.Node) (use, error) {
	u := use{fixed: selector.Timestamp != nil, optional: selector.Name == "ALERTS"}
	u.matchers = selector.LabelMatchers
	u.Offset = selector.OriginalOffset
	computed := selector.OriginalOffsetExpr != nil
	var child parser.Node = selector
	for _, ancestor := range slices.Backward(path) {
		switch node := ancestor.(type) {
		case *parser.MatrixSelector:
			u.matrix = node
			u.Range = node.Range
			computed = computed || node.RangeExpr != nil
		case *parser.SubqueryExpr:
			u.subqueries += node.Range
			u.Offset += node.OriginalOffset
			u.fixed = u.fixed || node.Timestamp != nil
			computed = computed || node.RangeExpr != nil || node.OriginalOffsetExpr != nil
		case *parser.Call:
			if u.function == "" && u.matrix != nil {
				u.function = node.Func.Name
			}
			u.optional = u.optional || node.Func.Name == "absent" || node.Func.Name == "absent_over_time"
		case *parser.AggregateExpr:
			if passesOverNaN(node.Op) {
				u.picks = append(u.picks, child.PositionRange())
			}
		case *parser.BinaryExpr:
			if node.Op.IsComparisonOperator() {
				u.picks = append(u.picks, child.PositionRange())
			}
			u.optional = u.optional || node.Op == parser.LUNLESS && node.RHS == child
		}
		child = ancestor
	}
	if computed {
		return u, errors.New("write each range and offset as a plain duration, such as 5m")
	}
	u.Offset = max(0, u.Offset)
	u.NeedsTwo = needsTwoSamples(u.function)
	for _, matcher := range u.matchers {
		scope := scopeOf(matcher.Value)
		switch {
		case scope == Unnamed || matcher.Type == labels.MatchNotRegexp:
		case matcher.Type == labels.MatchRegexp:
			u.Scope = scope
			u.hostMatcher = matcher
		default:
			return u, fmt.Errorf("the hosts are a regular expression, so write %s=~%q", matcher.Name, matcher.Value)
		}
	}
	return u, nil
}

func passesOverNaN(aggregate parser.ItemType) bool {
	picks := []parser.ItemType{parser.MAX, parser.MIN, parser.TOPK, parser.BOTTOMK, parser.QUANTILE}
	return slices.Contains(picks, aggregate)
}

func needsTwoSamples(function string) bool {
	return slices.Contains([]string{"rate", "irate", "increase", "delta", "idelta", "deriv", "predict_linear"},
		function)
}

func isCumulative(function string) bool {
	cumulative := []string{"increase", "delta", "changes", "resets", "sum_over_time", "count_over_time"}
	return slices.Contains(cumulative, function)
}
