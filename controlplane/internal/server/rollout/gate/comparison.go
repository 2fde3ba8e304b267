package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/compare"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// mostPoints is how many instants are read before the wave, and at most after it.
	mostPoints = 60
	// mostCompared is how many hosts of each group are read. More would add load, and hardly any certainty.
	mostCompared = 200
)

// periods are the instants at which both groups are read.
type periods struct{ before, after prometheus.Range }

func (in *evaluation) periods() periods {
	// The first instant is one at which the query reads nothing from before the change.
	watched := in.elapsed - max(in.change.Delay, in.query.Lookback+in.interval())
	// Instants that are closer than this would read mostly the same samples.
	step := max(in.interval(), in.query.Lookback/2, watched/(mostPoints-1)).Round(time.Millisecond)
	began := in.clock.notAfter(in.change.Began).Truncate(time.Millisecond)
	now := in.clock.now
	first := now.Add(-watched.Truncate(step))
	if watched < 0 {
		first = now.Add(step) // There is no instant yet.
	}
	return periods{
		before: prometheus.Range{Start: began.Add(-(mostPoints - 1) * step), End: began, Step: step},
		after:  prometheus.Range{Start: first, End: now, Step: step},
	}
}

func points(span prometheus.Range) int { return int(span.End.Sub(span.Start)/span.Step) + 1 }

// verdictDue is how long after the change a comparison has watched for a whole soak.
func (in *evaluation) verdictDue() time.Duration {
	return in.change.Soak + max(0, in.query.Lookback-in.change.Delay)
}

// compare judges the wave against the control group, by all data since the change.
func (in *evaluation) compare(ctx context.Context) (*apiv1.GateSample, error) {
	spans := in.periods()
	wave, err := in.readGroup(ctx, in.change.Hosts.Wave, spans)
	if err != nil {
		return nil, err
	}
	control, err := in.readGroup(ctx, in.change.Control, spans)
	if err != nil {
		return nil, err
	}
	due := in.verdictDue()
	final := in.elapsed >= due
	result := compare.Judge(wave, control, toleranceOf(in.gate), final)

	found := &apiv1.GateComparison{
		Verdict:      apiv1.GateVerdict_GATE_VERDICT_INCONCLUSIVE,
		Summary:      summarise(result, spans.after.Step),
		Wave:         trace(wave),
		Control:      trace(control),
		PointsBefore: mostPoints,
		Step:         durationpb.New(spans.after.Step),
	}
	switch {
	case result.Verdict == compare.Worse:
		found.Verdict = apiv1.GateVerdict_GATE_VERDICT_FAILED
	case !final, result.Verdict == compare.Unclear && in.elapsed < due+in.change.Soak:
		found.Verdict = apiv1.GateVerdict_GATE_VERDICT_PENDING
	case result.Verdict == compare.NoWorse:
		found.Verdict = apiv1.GateVerdict_GATE_VERDICT_PASSED
	case result.Verdict == compare.Unclear:
		found.Summary = "data too noisy to tell: " + found.GetSummary()
	}
	sample := &apiv1.GateSample{Comparison: found, Passed: found.GetVerdict() == apiv1.GateVerdict_GATE_VERDICT_PASSED}
	var changes []*apiv1.GateValue
	for name, change := range result.HostChanges {
		// The one series of an aggregate would only repeat the summary.
		if name != (model.Metric{}).String() {
			changes = append(changes, &apiv1.GateValue{Labels: name, Value: 100 * change})
		}
	}
	keepWorst(sample, in.gate, changes)
	return sample, nil
}

func toleranceOf(gate *apiv1.Gate) compare.Tolerance {
	given := gate.GetTolerance()
	allowed := compare.Tolerance{
		Rise:     given.GetDirection() != apiv1.GateDirection_GATE_DIRECTION_FALL,
		Fall:     given.GetDirection() != apiv1.GateDirection_GATE_DIRECTION_RISE,
		Least:    given.GetLeastEffect(),
		Absolute: given.GetAbsolute(),
	}
	if !allowed.Absolute {
		allowed.Least /= 100
	}
	return allowed
}

func summarise(result compare.Result, step time.Duration) string {
	switch {
	case result.Wave == 0:
		return fmt.Sprintf("too little data: the wave has no series with %d points from before it", compare.LeastPoints)
	case result.Control == 0:
		return "too little data: the control group has no series to compare with"
	case result.Verdict == compare.TooLittleData:
		return fmt.Sprintf(
			"too little data: %d points before the wave and %d after it, %s apart, and each side needs %d",
			result.Before, result.After, step, compare.LeastPoints)
	}
	change := fmt.Sprintf("a change of %+.0f%%", 100*result.Change)
	if result.Change > 1000 { // No ratio says anything of a level that was nil.
		change = "a rise from next to nothing"
	}
	text := fmt.Sprintf("%s against %d series of the control group, over %d points", change, result.Control,
		result.After)
	if result.Verdict == compare.Worse {
		text += fmt.Sprintf(" (p = %.1g)", result.P)
	}
	return text
}

func trace(group []compare.Series) (means []float32) {
	mean := compare.Mean(group)
	for _, v := range slices.Concat(mean.Before, mean.After) {
		means = append(means, float32(v))
	}
	return means
}

// readGroup runs the query for some hosts. A host's series become one, since a release may change their labels.
func (in *evaluation) readGroup(ctx context.Context, hosts []string, spans periods) ([]compare.Series, error) {
	hosts = evenSample(hosts, mostCompared)
	if len(hosts) == 0 {
		return nil, nil
	}
	var owners []func(model.Metric) string
	for _, selector := range in.query.Selectors {
		owners = append(owners, selector.Owner(hosts))
	}
	byName := map[string][]compare.Series{}
	for _, span := range []prometheus.Range{spans.before, spans.after} {
		if points(span) == 0 {
			continue
		}
		matrix, err := in.sampler.matrix(ctx, in.query.Render(promql.Only(hosts), 0), span)
		if err != nil {
			return nil, err
		}
		for _, stream := range matrix {
			var name string
			for _, owner := range owners {
				name = cmp.Or(name, owner(stream.Metric))
			}
			if name == "" && !in.query.NamesWave {
				continue // It is the series of a host outside this group.
			}
			name = cmp.Or(name, stream.Metric.String())
			series := compare.Series{Before: gaps(spans.before), After: gaps(spans.after)}
			if span == spans.before {
				align(series.Before, stream, span)
			} else {
				align(series.After, stream, span)
			}
			byName[name] = append(byName[name], series)
		}
	}
	var group []compare.Series
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		series := compare.Mean(byName[name])
		series.Name = name
		group = append(group, series)
	}
	return group, nil
}

func gaps(span prometheus.Range) []float64 { return slices.Repeat([]float64{math.NaN()}, points(span)) }

// align fills in the values that a series has at the instants of a span.
func align(values []float64, stream *model.SampleStream, span prometheus.Range) {
	for _, pair := range stream.Values {
		// Query frontends may move the instants back, to multiples of the step.
		i := int(math.Floor(float64(pair.Timestamp.Time().Sub(span.Start)+time.Millisecond) / float64(span.Step)))
		if i >= 0 && i < len(values) {
			values[i] = float64(pair.Value)
		}
	}
}

// evenSample picks at most so many hosts, evenly.
func evenSample(hosts []string, most int) []string {
	if len(hosts) <= most {
		return hosts
	}
	picked := make([]string, most)
	for i := range picked {
		picked[i] = hosts[i*len(hosts)/most]
	}
	return picked
}
