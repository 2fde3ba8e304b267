package console

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The plot's place, in percent of the chart.
const (
	plotLeft, plotRight = 2.0, 98.0
	plotTop, plotBottom = 14.0, 86.0
	mostPoints          = 240
)

// chart plots the worst value of each of a gate's samples against its threshold, or the groups of a comparison.
type chart struct {
	title, badge, tone     string
	standing               string
	groups                 *groupChart
	condition, limit, last string
	threshold              string
	points                 []point
	// waves holds the first point of each.
	waves []point
}

type point struct {
	x, y, tone, says string
	wave             uint32
	// joined is set if a line leads here from the point before.
	joined bool
}

// hasRoomForLabels allows fewer where each wave's label also names a play.
func (c chart) hasRoomForLabels(r watched) bool {
	if len(r.GetPlays()) > 1 {
		return len(c.waves) <= 4
	}
	return len(c.waves) <= 8
}

func (v *visit) charts(r watched) (charts []chart, err error) {
	conditions := r.GetPolicy().GetGates()
	var samples []*apiv1.GateSample
	for i := len(r.GetWaves()) - 1; i >= 0 && len(samples) < mostPoints*len(conditions); i-- {
		if len(r.GetWaves()[i].GetGates()) == 0 {
			continue
		}
		reply, err := v.rollouts.ListGateSamples(v.ctx, &apiv1.ListGateSamplesRequest{Id: r.GetId(), Wave: uint32(i)})
		if err != nil {
			return nil, err
		}
		samples = append(reply.GetSamples(), samples...)
	}
	for i, condition := range conditions {
		own := slices.DeleteFunc(slices.Clone(samples), func(s *apiv1.GateSample) bool { return int(s.GetGate()) != i })
		draw := plot
		if condition.GetTolerance() != nil {
			draw = plotComparison
		}
		c := draw(condition, own[max(0, len(own)-mostPoints):])
		c.standing = standing(r, i)
		charts = append(charts, c)
	}
	return charts, nil
}

// standing says what the latest look at a gate found, or what it waits for.
func standing(r watched, index int) string {
	for _, wave := range slices.Backward(r.GetWaves()) {
		if index >= len(wave.GetGates()) {
			continue
		}
		status := wave.GetGates()[index]
		last := status.GetLast()
		if last.GetComparison() == nil && len(last.GetValues()) > 0 {
			// The worst three are enough for a caption.
			status = proto.CloneOf(status)
			status.Last.Values = status.GetLast().GetValues()[:min(3, len(last.GetValues()))]
		}
		text := fmt.Sprintf("%.600s", gate.DescribeStatus(status))
		if text != "" && status.GetWaiting()+status.GetSkipped() == "" {
			return "last saw " + text
		}
		return text
	}
	return ""
}

func toneOfSample(sample *apiv1.GateSample) string {
	tones := map[gate.Result]string{
		gate.Passed:       "good",
		gate.Failed:       "bad",
		gate.Unanswered:   "idle",
		gate.Pending:      "busy",
		gate.Inconclusive: "wait",
	}
	return tones[gate.ResultOf(sample)]
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func percent(f float64) string { return strconv.FormatFloat(f, 'f', 1, 64) + "%" }

func plot(condition *apiv1.Gate, samples []*apiv1.GateSample) chart {
	low, high := 0.0, 0.0
	values := []float64{condition.GetThreshold()}
	for _, sample := range samples {
		values = append(values, gate.Worst(condition, sample))
	}
	if known := slices.DeleteFunc(slices.Clone(values), func(f float64) bool { return !finite(f) }); len(known) > 0 {
		low = slices.Min(known)
		high = slices.Max(known)
	}
	height := func(f float64) string {
		share := (f - low) / (high - low)
		if !finite(share) {
			share = 0.5
		}
		return percent(plotBottom - share*(plotBottom-plotTop))
	}
	c := chart{
		title:     "Gate",
		condition: gate.Describe(condition),
		limit:     fmt.Sprintf("must be %s %g", condition.GetComparison(), condition.GetThreshold()),
		threshold: height(values[0]),
	}
	for i, sample := range samples {
		seen := values[i+1]
		p := point{
			x:    percent(plotLeft + (plotRight-plotLeft)*(float64(i)+0.5)/float64(len(samples))),
			y:    height(seen),
			wave: sample.GetWave(),
			tone: toneOfSample(sample),
			says: fmt.Sprintf("%s: %.300s", sample.GetTime().AsTime().Format("15:04:05 UTC"),
				gate.DescribeSample(sample)),
		}
		c.last = fmt.Sprintf("%.4g", seen)
		if !finite(seen) {
			p.y = "95%"
			c.last = fmt.Sprintf("%.100s", gate.DescribeSample(sample))
		}
		if i == 0 || samples[i-1].GetWave() != p.wave {
			c.waves = append(c.waves, p)
		} else {
			p.joined = finite(seen) && finite(values[i])
		}
		c.points = append(c.points, p)
		c.badge = "last " + c.last
		c.tone = p.tone
	}
	return c
}
