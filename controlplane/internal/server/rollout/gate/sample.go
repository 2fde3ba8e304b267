package gate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	mostValues   = 20
	shortestWait = 200 * time.Millisecond
)

// Change is a wave, as a gate needs to know it.
type Change struct {
	Hosts promql.Hosts
	// Control are the hosts with which a comparison is made.
	Control []string
	// First is when the first of all waves began. Began and Ended enclose the tasks of this one.
	First, Began, Ended time.Time
	// Delay is 0 if the gate is to find out how long it must wait.
	Delay, Soak time.Duration
	// ScrapeInterval is what an earlier look found, or 0.
	ScrapeInterval time.Duration
}

// Reading is a sample, or else what the gate is waiting for, or else why it has nothing to judge.
type Reading struct {
	Sample           *apiv1.GateSample
	Waiting, Skipped string
	// Again, unless it is 0, says that another look is worth while after so long.
	Again          time.Duration
	ScrapeInterval time.Duration
}

// evaluation is one look at one gate. All its queries are about the same instant.
type evaluation struct {
	sampler *Sampler
	gate    *apiv1.Gate
	query   *promql.Query
	change  Change
	clock   clock
	// elapsed is the time since the wave's tasks ended.
	elapsed time.Duration
	// limit, unless 0, is the length to which ranges are cut.
	limit time.Duration
	// scrapeInterval is 0 while it is unknown.
	scrapeInterval time.Duration
}

// Read judges a gate by the data from after a change, if there are any yet.
func (s *Sampler) Read(ctx context.Context, gate *apiv1.Gate, change Change) Reading {
	began := timestamppb.Now()
	in := &evaluation{sampler: s, gate: gate, change: change, scrapeInterval: change.ScrapeInterval}
	look, err := in.run(ctx)
	if err != nil {
		look = Reading{Sample: &apiv1.GateSample{Error: errorText(err)}}
	}
	if look.Sample != nil {
		look.Sample.Time = began
	}
	if look.Waiting != "" {
		look.Again = max(shortestWait, in.elapsed/4)
	}
	look.ScrapeInterval = in.scrapeInterval
	return look
}

func errorText(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.500s", err), "?") }

func (in *evaluation) run(ctx context.Context) (look Reading, err error) {
	in.query, err = in.sampler.parse(ctx, in.gate.GetQuery())
	if err != nil {
		return look, err
	}
	in.clock, err = in.sampler.readClock(ctx)
	if err != nil {
		return look, err
	}
	in.elapsed = in.clock.since(in.change.Ended)
	if in.cutsRanges() {
		in.limit = max(in.elapsed, time.Millisecond)
	}
	found, err := in.gatherEvidence(ctx)
	if err != nil {
		return look, err
	}
	patient := in.elapsed < in.longestWait()
	missing := found.missing(in.longestGap())
	if awaited := slices.Concat(missing, found.awaited); patient && len(awaited) > 0 {
		return Reading{Waiting: "a scrape of " + list(awaited, len(awaited))}, nil
	}
	ranged := in.limit > 0 || in.elapsed >= in.lookback()
	if !ranged && len(missing) == 0 {
		return Reading{Waiting: fmt.Sprintf("the query's range of %s to lie after the wave", in.query.Lookback)}, nil
	}

	look.Sample = &apiv1.GateSample{}
	compared := in.gate.GetTolerance() != nil && len(missing) == 0
	switch {
	case compared:
		look.Sample, err = in.compare(ctx)
		look.Again = max(0, in.verdictDue()-in.elapsed)
	case in.gate.GetTolerance() == nil && ranged:
		look.Sample, err = in.evaluate(ctx)
	}
	if err != nil {
		return look, err
	}
	sample := look.Sample
	if patient && !compared && len(sample.GetValues()) == 0 {
		return Reading{Waiting: "the query to give a value"}, nil
	}
	if sample.GetPassed() && len(missing) == 0 {
		missing, err = in.unwatched(ctx, found)
		if err != nil {
			return look, err
		}
	}
	if patient && len(missing) > 0 {
		return Reading{Waiting: "a scrape of " + list(missing, len(missing))}, nil
	}
	sample.MissingHosts = missing[:min(len(missing), mostValues)]
	sample.MissingCount = uint32(len(missing))
	sample.Passed = sample.GetPassed() && len(missing) == 0
	return look, nil
}

// cutsRanges reports whether the gate shortens its ranges in place of waiting for them, as a delay asks it to.
// A count over less time is smaller, so that would be unfair to a gate that wants it large.
func (in *evaluation) cutsRanges() bool {
	wantsNone := in.gate.GetComparison() == "==" && in.gate.GetThreshold() == 0
	fair := !in.query.Cumulative || wantsNone || strings.HasPrefix(in.gate.GetComparison(), "<")
	return in.change.Delay > 0 && in.gate.GetTolerance() == nil && !in.query.Indirect && fair
}

// lookback includes the scrape to which the first step of a subquery, or a rule, reaches back.
func (in *evaluation) lookback() time.Duration {
	if in.query.Indirect {
		return in.query.Lookback + in.interval()
	}
	return in.query.Lookback
}

// evaluate holds every value of the query to the threshold.
func (in *evaluation) evaluate(ctx context.Context) (*apiv1.GateSample, error) {
	series, err := in.sampler.vector(ctx, in.query.Render(in.change.Hosts, in.limit), in.clock.now)
	if err != nil {
		return nil, err
	}
	sample := &apiv1.GateSample{Passed: len(series) > 0}
	var values []*apiv1.GateValue
	for _, one := range series {
		v := &apiv1.GateValue{Value: float64(one.Value)}
		if len(one.Metric) > 0 {
			v.Labels = one.Metric.String()
		}
		if one.Histogram != nil {
			v.Value = math.NaN()
		}
		if held, _ := holds(in.gate, v.GetValue()); !held {
			sample.Passed = false
		}
		values = append(values, v)
	}
	if sample.GetPassed() {
		hidden, err := in.hiddenNaNs(ctx)
		if err != nil {
			return nil, err
		}
		values = append(values, hidden...)
		sample.Passed = len(hidden) == 0
	}
	keepWorst(sample, in.gate, values)
	return sample, nil
}

func keepWorst(sample *apiv1.GateSample, gate *apiv1.Gate, values []*apiv1.GateValue) {
	slices.SortFunc(values, func(a, b *apiv1.GateValue) int {
		worse := cmp.Compare(goodness(gate, a.GetValue()), goodness(gate, b.GetValue()))
		return cmp.Or(worse, cmp.Compare(a.GetLabels(), b.GetLabels()))
	})
	sample.Values = values[:min(len(values), mostValues)]
	sample.ValueCount = uint32(len(values))
}

// goodness is greater the better a value suits a gate. NaN stays NaN, which sorts first.
func goodness(gate *apiv1.Gate, v float64) float64 {
	distance := math.Abs(v - gate.GetThreshold())
	switch cmp.Or(directionWord(gate), gate.GetComparison()) {
	case "<", "<=", "rise":
		return -v
	case ">", ">=", "fall":
		return v
	case "!=":
		return distance
	}
	return -distance
}

// Worst returns the value of a sample that is furthest past failing, or nearest to it. It is NaN if there is none.
func Worst(gate *apiv1.Gate, sample *apiv1.GateSample) float64 {
	if len(sample.GetValues()) == 0 {
		return math.NaN()
	}
	// Samples that were stored before they were sorted are in no order.
	return slices.MinFunc(sample.GetValues(), func(a, b *apiv1.GateValue) int {
		return cmp.Compare(goodness(gate, a.GetValue()), goodness(gate, b.GetValue()))
	}).GetValue()
}
