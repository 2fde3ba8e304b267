// Package gate asks Prometheus whether a wave looks healthy.
package gate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/proto/lazy"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	mostValues    = 20
	longestQuery  = 16 << 10
	queryPatience = 20 * time.Second
)

var (
	condition   = lazy.Regexp(`(?s)^(.*\S)\s*(<=|>=|==|!=|<|>)\s*([-+.\w]+)\s*$`)
	placeholder = lazy.Regexp(`\{\{\s*([^{}]*?)\s*\}\}`)
	// enclosed matches a string, or innermost brackets.
	enclosed = lazy.Regexp(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'|\([^()"']*\)|\{[^{}"']*\}`)
	joined   = lazy.Regexp(`(?i)\b(and|or|unless)\b|[<>]|[=!]=`)
)

// Parse reads a condition such as `max(errors{node=~"{{ hosts }}"}) < 0.01`.
func Parse(text string) (*apiv1.Gate, error) {
	if parts := condition().FindStringSubmatch(text); parts != nil {
		if threshold, err := strconv.ParseFloat(parts[3], 64); err == nil {
			gate := &apiv1.Gate{Query: strings.TrimSpace(parts[1]), Comparison: parts[2], Threshold: threshold}
			return gate, Check(gate)
		}
	}
	return nil, fmt.Errorf("the gate %q must end in a comparison with a number, as in 'max(error_ratio) < 0.01'", text)
}

// Check finds the faults that need no Prometheus to find.
func Check(gate *apiv1.Gate) error {
	query := gate.GetQuery()
	switch _, known := compare(gate, 0); {
	case strings.TrimSpace(query) == "" || len(query) > longestQuery:
		return fmt.Errorf("a gate needs a query, of at most %d bytes", longestQuery)
	case !known || math.IsNaN(gate.GetThreshold()):
		return fmt.Errorf("the gate %q must compare with <, <=, >, >=, == or != and a number", query)
	case joined().MatchString(outermost(query)):
		// A comparison inside would filter out the very series that should fail the gate.
		return fmt.Errorf("the gate %q holds several conditions; give each a gate of its own, or put the query in brackets", Describe(gate))
	}
	for _, found := range placeholder().FindAllStringSubmatch(query, -1) {
		if found[1] != "hosts" && found[1] != "all_hosts" {
			return fmt.Errorf("a gate knows {{ hosts }} and {{ all_hosts }}, but not %s", found[0])
		}
	}
	return nil
}

func outermost(query string) string {
	for {
		shorter := enclosed().ReplaceAllString(query, " ")
		if shorter == query {
			return query
		}
		query = shorter
	}
}

// Describe is the inverse of [Parse].
func Describe(gate *apiv1.Gate) string {
	return fmt.Sprintf("%s %s %g", gate.GetQuery(), gate.GetComparison(), gate.GetThreshold())
}

// Seen says what a sample found.
func Seen(sample *apiv1.GateSample) string {
	if len(sample.GetValues()) == 0 {
		return cmp.Or(sample.GetError(), "no data")
	}
	var values []string
	for _, v := range sample.GetValues() {
		values = append(values, strings.TrimSpace(fmt.Sprintf("%s %g", v.GetLabels(), v.GetValue())))
	}
	return strings.Join(values, ", ")
}

func compare(gate *apiv1.Gate, v float64) (holds, known bool) {
	t := gate.GetThreshold()
	holds, known = map[string]bool{"<": v < t, "<=": v <= t, ">": v > t, ">=": v >= t, "==": v == t, "!=": v != t}[gate.GetComparison()]
	return holds && !math.IsNaN(v), known
}

// Sampler queries one Prometheus.
type Sampler struct{ api prometheus.API }

// NewSampler takes the URL of a Prometheus, with a user and a password in it if it needs them.
func NewSampler(address string) (*Sampler, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("the address of Prometheus must be a URL, such as %s", "http://127.0.0.1:9090")
	}
	client, err := api.NewClient(api.Config{Address: address})
	return &Sampler{prometheus.NewAPI(client)}, err
}

// Sample evaluates a gate for the hosts of a wave, and those of all waves so far.
func (s *Sampler) Sample(ctx context.Context, gate *apiv1.Gate, hosts, allHosts []string) *apiv1.GateSample {
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	query := placeholder().ReplaceAllStringFunc(gate.GetQuery(), func(found string) string {
		if strings.Contains(found, "all_hosts") {
			return alternatives(allHosts)
		}
		return alternatives(hosts)
	})
	sample := &apiv1.GateSample{Time: timestamppb.Now()}
	// With no time given, Prometheus goes by its own clock.
	answer, _, _, err := s.api.Query(ctx, query, time.Time{})
	if err != nil {
		sample.Error = strings.ToValidUTF8(fmt.Sprintf("%.500s", err), "?")
		return sample
	}
	var series model.Vector
	switch answer := answer.(type) {
	case model.Vector:
		series = answer
	case *model.Scalar:
		series = model.Vector{{Value: answer.Value}}
	default:
		sample.Error = "the query must give an instant vector or a scalar"
		return sample
	}
	var good, bad []*apiv1.GateValue
	for _, one := range series {
		v := &apiv1.GateValue{Value: float64(one.Value)}
		if len(one.Metric) > 0 {
			v.Labels = one.Metric.String()
		}
		if one.Histogram != nil {
			v.Value = math.NaN()
		}
		if holds, _ := compare(gate, v.GetValue()); holds {
			good = append(good, v)
		} else {
			bad = append(bad, v)
		}
	}
	sample.Passed, sample.Values = len(good) > 0 && len(bad) == 0, slices.Concat(bad, good)[:min(len(series), mostValues)]
	return sample
}

// alternatives matches just these names, inside a PromQL string in double quotes.
func alternatives(names []string) string {
	if len(names) == 0 {
		return `[^\\s\\S]` // An empty pattern would match every series that lacks the label.
	}
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = regexp.QuoteMeta(name)
	}
	quoted := strconv.Quote("(" + strings.Join(escaped, "|") + ")")
	return quoted[1 : len(quoted)-1]
}
