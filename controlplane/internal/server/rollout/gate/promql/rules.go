package promql

import (
	"slices"
	"time"
)

// Rule is a recording rule of Prometheus.
type Rule struct {
	Query    string
	Interval time.Duration
}

// Follow adds what the query reads through recording rules, which are given by the metric that they record.
// A rule stamps its result with the time of its evaluation, so old data and dead hosts would pass for fresh in it.
func (q *Query) Follow(rules map[string][]Rule) { q.follow(rules, nil) }

func (q *Query) follow(rules map[string][]Rule, within []string) {
	var hidden time.Duration
	var beneath []Selector
	for _, selector := range q.Selectors {
		metric := selector.Metric()
		if slices.Contains(within, metric) {
			continue // The rule reads its own result.
		}
		for _, rule := range rules[metric] {
			recorded, err := Parse(rule.Query)
			if err != nil {
				continue // Its result is still checked as that of a scrape is.
			}
			recorded.follow(rules, append(slices.Clone(within), metric))
			hidden = max(hidden, recorded.Lookback+rule.Interval)
			beneath = append(beneath, recorded.Selectors...)
			q.Indirect = true
		}
	}
	q.Lookback += hidden
	for _, selector := range beneath {
		same := func(other Selector) bool { return other.Text(Hosts{}) == selector.Text(Hosts{}) }
		if !slices.ContainsFunc(q.Selectors, same) {
			q.Selectors = append(q.Selectors, selector)
		}
	}
}
