package promql

import (
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// Selector is a set of series that a query reads.
type Selector struct {
	Scope Scope
	// Range is 0 where the query reads only the latest sample.
	Range, Offset time.Duration
	// NeedsTwo is set if a series gives no value unless its range holds two samples, as under rate.
	NeedsTwo bool

	matchers    []*labels.Matcher
	hostMatcher *labels.Matcher
}

// Text is the selector alone, without its range and offset.
func (s Selector) Text(hosts Hosts) string {
	var parts []string
	for _, matcher := range hosts.fillMatchers(s.matchers) {
		parts = append(parts, matcher.String())
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// Window is the range, cut so that it reaches back no further than limit, unless that is 0.
func (s Selector) Window(limit time.Duration) time.Duration {
	if limit == 0 {
		return s.Range
	}
	return min(s.Range, max(time.Millisecond, (limit-s.Offset).Truncate(time.Millisecond)))
}

// Metric is empty if the selector may match several.
func (s Selector) Metric() string {
	for _, matcher := range s.matchers {
		if matcher.Name == model.MetricNameLabel && matcher.Type == labels.MatchEqual {
			return matcher.Value
		}
	}
	return ""
}

// With narrows the selector to the series in which a label has this value.
func (s Selector) With(label, value string) Selector {
	matcher := &labels.Matcher{Type: labels.MatchEqual, Name: label, Value: value}
	s.matchers = append(slices.Clone(s.matchers), matcher)
	return s
}

// Like narrows the selector to the series of the same host and job as this one.
func (s Selector) Like(series model.Metric) Selector {
	for _, label := range append(s.HostLabels(), model.JobLabel) {
		s = s.With(label, string(series[model.LabelName(label)]))
	}
	return s
}

// Up selects the series that Prometheus writes for each scrape of a target, also when it fails.
func (s Selector) Up() Selector {
	s.matchers = nil
	return s.With(model.MetricNameLabel, "up")
}

// Targets is [Selector.Up] for the hosts that the selector names, and for its job if it names one.
func (s Selector) Targets() Selector {
	targets := s.Up()
	for _, matcher := range s.matchers {
		if matcher == s.hostMatcher || matcher.Name == model.JobLabel {
			targets.matchers = append(targets.matchers, matcher)
		}
	}
	return targets
}

// widens reports whether s selects all that other does of one metric, and more.
func (s Selector) widens(other Selector) bool {
	if s.Metric() == "" || s.Scope != other.Scope || len(s.matchers) >= len(other.matchers) {
		return false
	}
	for _, matcher := range s.matchers {
		same := func(m *labels.Matcher) bool { return m.String() == matcher.String() }
		if !slices.ContainsFunc(other.matchers, same) {
			return false
		}
	}
	return true
}

// HostLabels are the labels that may say whose a series is. Where the query does not tell, they are the usual ones.
func (s Selector) HostLabels() []string {
	if s.hostMatcher != nil {
		return []string{s.hostMatcher.Name}
	}
	return []string{"node", "instance", "host", "hostname"}
}

// Owner returns a function that says to which of these hosts a series belongs, or "" for none.
func (s Selector) Owner(hosts []string) func(model.Metric) string {
	known := make(map[string]bool, len(hosts))
	for _, host := range hosts {
		known[host] = true
	}
	pattern := sync.OnceValue(func() *regexp.Regexp { return s.capturing(hosts) })
	return func(series model.Metric) string {
		for _, label := range s.HostLabels() {
			value := string(series[model.LabelName(label)])
			if known[value] {
				return value
			}
			if host, _, err := net.SplitHostPort(value); err == nil && known[host] {
				return host
			}
			if host := captured(pattern(), value); host != "" {
				return host
			}
		}
		return ""
	}
}

const hostGroup = "muster_host"

// capturing is the selector's pattern for hosts, with a group around their names. It is nil if there is none.
func (s Selector) capturing(hosts []string) *regexp.Regexp {
	if s.hostMatcher == nil {
		return nil
	}
	text := placeholder.ReplaceAllLiteralString(s.hostMatcher.Value, "(?P<"+hostGroup+">"+alternatives(hosts)+")")
	pattern, _ := regexp.Compile("^(?s:" + text + ")$") // Prometheus refuses a pattern that does not compile.
	return pattern
}

func captured(pattern *regexp.Regexp, value string) string {
	if pattern == nil {
		return ""
	}
	for i, text := range pattern.FindStringSubmatch(value) {
		if text != "" && pattern.SubexpNames()[i] == hostGroup {
			return text
		}
	}
	return ""
}
