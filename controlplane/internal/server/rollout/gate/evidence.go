package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
)

// source is where series come from. Two jobs on one host are scraped apart, and may die apart.
type source struct{ host, job string }

// evidenceSource is a host, or else a metric that belongs to no host, that owes a gate fresh data.
type evidenceSource struct {
	name     string
	selector promql.Selector
	// labels are those of one of its series, as far as they tell its source.
	labels model.Metric
	// fresh is set if its latest sample, which is age old, is from after the change.
	fresh bool
	age   time.Duration
}

// evidence says who has reported since a change.
type evidence struct {
	witnesses []evidenceSource
	// awaited are worth a wait, but their silence fails nothing: hosts that never had a series, above all.
	awaited []string
}

// hosts holds those that have a series, or have had one.
func (e evidence) hosts() map[string]bool {
	seen := map[string]bool{}
	for _, one := range e.witnesses {
		seen[one.name] = true
	}
	return seen
}

// silent returns those that have no sample since the change, or none for too long. The latter happens where series
// are pushed, since nothing then marks their end.
func (e evidence) silent(silence time.Duration) []evidenceSource {
	return slices.DeleteFunc(slices.Clone(e.witnesses), func(w evidenceSource) bool {
		return w.fresh && w.age <= silence
	})
}

func (e evidence) missing(silence time.Duration) (names []string) {
	for _, one := range e.silent(silence) {
		names = append(names, one.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// gatherEvidence looks beneath the query, at its selectors: an aggregate or a range would hide a host that has died.
func (in *evaluation) gatherEvidence(ctx context.Context) (found evidence, err error) {
	selectors, err := in.splitByMetric(ctx)
	if err != nil {
		return found, err
	}
	for _, selector := range selectors {
		if err := in.examine(ctx, selector, &found); err != nil {
			return found, err
		}
	}
	if in.query.NamesWave {
		found.awaited = append(found.awaited, without(in.change.Hosts.Wave, found.hosts())...)
	}
	return found, in.measureScrapes(ctx, found)
}

func without(hosts []string, these map[string]bool) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return these[host] })
}

// splitByMetric gives each metric a selector of its own. Functions drop the name, and the series would then collide.
func (in *evaluation) splitByMetric(ctx context.Context) (split []promql.Selector, err error) {
	for _, selector := range in.query.Selectors {
		if selector.Metric() != "" {
			split = append(split, selector)
			continue
		}
		query := fmt.Sprintf("count by (__name__) (%s)", selector.Text(in.change.Hosts))
		metrics, err := in.sampler.vector(ctx, query, in.clock.notAfter(in.change.Began))
		if err != nil {
			return nil, err
		}
		for _, one := range metrics {
			split = append(split, selector.With(model.MetricNameLabel, string(one.Metric[model.MetricNameLabel])))
		}
	}
	return split, nil
}

func (in *evaluation) examine(ctx context.Context, selector promql.Selector, found *evidence) error {
	owner := selector.Owner(in.change.Hosts.In(selector.Scope))
	before, err := in.sourcesBefore(ctx, selector, owner)
	if err != nil {
		return err
	}
	latest, err := in.sampler.vector(ctx, in.ageQuery(selector), in.clock.now.Add(-selector.Offset))
	if err != nil {
		return err
	}
	sinceChange := in.elapsed - selector.Offset
	ages := map[source]time.Duration{}
	lagging := false
	for _, series := range latest {
		from := source{owner(series.Metric), string(series.Metric[model.JobLabel])}
		age := time.Duration(float64(series.Value) * float64(time.Second))
		lagging = lagging || age >= sinceChange
		if known, ok := ages[from]; !ok || age < known {
			ages[from] = age
		}
		before[from] = series.Metric
	}
	hosts := 0
	whole := evidenceSource{name: selector.Metric(), selector: selector}
	for from, labels := range before {
		if from.host == "" {
			whole.labels = labels
			continue
		}
		age, present := ages[from]
		host := evidenceSource{
			name:     from.host,
			selector: selector,
			labels:   labels,
			fresh:    present && age < sinceChange,
			age:      age,
		}
		found.witnesses = append(found.witnesses, host)
		hosts++
	}
	if hosts > 0 || len(before) == 0 {
		return nil
	}

	// The series are no host's own, as with those of a load balancer. They too must be from after the change.
	if len(ages) > 0 {
		whole.age = slices.Min(slices.Collect(maps.Values(ages)))
		whole.fresh = whole.age < sinceChange
	}
	found.witnesses = append(found.witnesses, whole)
	if lagging && whole.fresh {
		found.awaited = append(found.awaited, whole.name)
	}
	return nil
}

// sourcesBefore returns those that had series when the wave began, or when the first did if they are of an earlier one.
func (in *evaluation) sourcesBefore(
	ctx context.Context, selector promql.Selector, owner func(model.Metric) string,
) (map[source]model.Metric, error) {
	instants := []time.Time{in.change.Began}
	if selector.Scope != promql.Wave && in.change.First.Before(in.change.Began) {
		instants = append(instants, in.change.First)
	}
	sources := map[source]model.Metric{}
	for _, instant := range instants {
		present, err := in.sampler.vector(ctx, presenceQuery(selector, in.change.Hosts), in.clock.notAfter(instant))
		if err != nil {
			return nil, err
		}
		for _, series := range present {
			sources[source{owner(series.Metric), string(series.Metric[model.JobLabel])}] = series.Metric
		}
	}
	return sources, nil
}

func grouping(selector promql.Selector) string {
	names := []string{model.JobLabel}
	for _, name := range selector.HostLabels() {
		if !model.LegacyValidation.IsValidLabelName(name) {
			name = fmt.Sprintf("%q", name)
		}
		names = append(names, name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

func presenceQuery(selector promql.Selector, hosts promql.Hosts) string {
	return fmt.Sprintf("count by (%s) (%s)", grouping(selector), selector.Text(hosts))
}

// ageQuery asks how old each source's latest sample is. A series whose range is too empty to give a value has none.
func (in *evaluation) ageQuery(selector promql.Selector) string {
	series := selector.Text(in.change.Hosts)
	ages := fmt.Sprintf("time() - timestamp(%s)", series)
	if selector.Range > 0 {
		needed := 1
		if selector.NeedsTwo {
			needed = 2
		}
		window := model.Duration(selector.Window(in.limit))
		ages += fmt.Sprintf(" and count_over_time(%s[%s]) >= %d", series, window, needed)
	}
	return fmt.Sprintf("min by (%s) (%s)", grouping(selector), ages)
}
