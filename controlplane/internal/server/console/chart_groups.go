package console

import (
	"fmt"
	"math"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// groupChart plots the means of a wave and of its control group, before and after the change.
type groupChart struct {
	wave uint32
	// change is where the wave's tasks ran. Low and high label the scale.
	change, low, high string
	traces            []groupTrace
}

type groupTrace struct {
	name     string
	segments []segment
}

type segment struct{ x1, y1, x2, y2 string }

// plotComparison shows the latest sample that has data, since each covers its whole soak.
func plotComparison(condition *apiv1.Gate, samples []*apiv1.GateSample) chart {
	c := chart{title: "Comparison", condition: gate.Describe(condition)}
	if len(samples) > 0 {
		last := samples[len(samples)-1]
		c.badge = string(gate.ResultOf(last))
		c.tone = toneOfSample(last)
	}
	for _, sample := range slices.Backward(samples) {
		c.groups = plotGroups(sample)
		if c.groups != nil {
			break
		}
	}
	return c
}

// plotGroups is nil if the sample has no point to plot.
func plotGroups(sample *apiv1.GateSample) *groupChart {
	found := sample.GetComparison()
	all := slices.Concat(found.GetWave(), found.GetControl())
	all = slices.DeleteFunc(all, func(v float32) bool { return !finite(float64(v)) })
	if len(all) == 0 {
		return nil
	}
	low := min(0, slices.Min(all))
	high := slices.Max(all)
	count := max(len(found.GetWave()), len(found.GetControl()))
	before := int(found.GetPointsBefore())
	// Where Prometheus has only a short history, the plot begins with it.
	first := min(firstKnown(found.GetWave()), firstKnown(found.GetControl()), before)
	x := func(i float64) string {
		return percent(plotLeft + (plotRight-plotLeft)*(i-float64(first)+0.5)/float64(count-first))
	}
	y := func(v float32) string {
		share := float64(v-low) / float64(high-low)
		if !finite(share) {
			share = 0
		}
		return percent(plotBottom - share*(plotBottom-plotTop))
	}
	trace := func(name string, values []float32) groupTrace {
		t := groupTrace{name: name}
		for i, v := range values {
			if !finite(float64(v)) {
				continue
			}
			from := i // A point that follows a gap, or the change, is a dot.
			if i > 0 && i != before && finite(float64(values[i-1])) {
				from--
			}
			t.segments = append(t.segments, segment{x(float64(from)), y(values[from]), x(float64(i)), y(v)})
		}
		return t
	}
	return &groupChart{
		wave:   sample.GetWave(),
		change: x(float64(before) - 0.5),
		low:    fmt.Sprintf("%.3g", low),
		high:   fmt.Sprintf("%.3g", high),
		traces: []groupTrace{trace("control", found.GetControl()), trace("changed", found.GetWave())},
	}
}

func firstKnown(values []float32) int {
	if i := slices.IndexFunc(values, func(v float32) bool { return finite(float64(v)) }); i >= 0 {
		return i
	}
	return math.MaxInt
}
