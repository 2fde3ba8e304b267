package compare

import (
	"math"
	"slices"
)

// scale takes logarithms, since load multiplies what hosts report, and a ratio then becomes a difference.
type scale struct {
	tolerance Tolerance
	// level is the wave's mean before the change.
	level float64
	// lift makes every value positive.
	lift float64
}

func newScale(wave, control []Series, tolerance Tolerance) scale {
	s := scale{tolerance: tolerance, level: mean(Mean(wave).Before)}
	lowest := 0.0
	for _, series := range slices.Concat(wave, control) {
		for _, v := range known(slices.Concat(series.Before, series.After)) {
			lowest = min(lowest, v)
		}
	}
	usual := math.Abs(s.level)
	if usual == 0 {
		usual = math.Abs(mean(Mean(control).Before))
	}
	if tolerance.Absolute {
		usual = max(usual, tolerance.Least)
	}
	s.lift = max(usual/10, 1e-12) - 2*lowest
	return s
}

// margin is the least effect on this scale, upward for a sign of 1 and downward for -1.
func (s scale) margin(sign float64) float64 {
	base := s.level + s.lift
	effect := s.tolerance.Least
	switch {
	case s.tolerance.Absolute:
	case s.level == 0:
		effect *= base
	default:
		effect *= math.Abs(s.level)
	}
	return math.Abs(math.Log(max(base+sign*effect, base/100) / base))
}

// relative measures each series against its own level before the change.
func (s scale) relative(group []Series) []Series {
	measured := make([]Series, len(group))
	for i, series := range group {
		logs := series.mapped(func(v float64) float64 { return math.Log(v + s.lift) })
		own := mean(logs.Before)
		measured[i] = logs.mapped(func(v float64) float64 { return v - own })
	}
	return measured
}

// contrast is how far the wave lies above the control group, at each instant at which both are known. The wave's
// mean lets a few bad hosts show. The control group's median lets none of its own hosts sway the verdict.
func (s scale) contrast(wave, control []Series) Series {
	return difference(Mean(s.relative(wave)), combine(s.relative(control), median))
}

func (s scale) hostChanges(wave, control []Series) map[string]float64 {
	reference := combine(s.relative(control), median)
	changes := map[string]float64{}
	for _, series := range s.relative(wave) {
		gaps := difference(series, reference)
		if len(gaps.Before) > 0 && len(gaps.After) > 0 {
			changes[series.Name] = math.Expm1(median(gaps.After) - median(gaps.Before))
		}
	}
	return changes
}
