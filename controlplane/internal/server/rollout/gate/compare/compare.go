// Package compare judges a wave against a control group. It does no I/O.
//
// Each host is measured against its own level before the change, and the wave against the control group at the same
// instant. That leaves one number for each instant, free of how hosts differ and of what they share. A Mann-Whitney
// test then asks whether these numbers are greater after the change than before it.
package compare

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// LeastPoints is how many instants are needed both before and after the change.
const LeastPoints = 6

// The levels of the tests. A soak is looked at many times, so failing it early takes much stronger evidence.
const (
	earlyLevel = 0.00005
	finalLevel = 0.002
	passLevel  = 0.05
)

// Series is one host's values at instants that all series share. NaN is a gap.
type Series struct {
	Name          string
	Before, After []float64
}

// Tolerance says which difference matters.
type Tolerance struct {
	Rise, Fall bool
	// Least is a fraction of the wave's level before the change, unless it is absolute.
	Least    float64
	Absolute bool
}

// Verdict is the outcome of a comparison. Of two, the greater prevails.
type Verdict int

// The verdicts.
const (
	NoWorse Verdict = iota
	// Unclear means that the data are too noisy to tell.
	Unclear
	Worse
	TooLittleData
)

// Result is a verdict, and what it rests on.
type Result struct {
	Verdict Verdict
	// Change is how the wave has moved against the control group: 1 is a doubling.
	Change float64
	// HostChanges is the same for each series of the wave.
	HostChanges map[string]float64
	// P is the chance of so strong a sign of harm if there were none. It is 1 if no test was called for.
	P float64
	// Wave and Control count the series that could be used. Before and After count the instants.
	Wave, Control, Before, After int
}

// Judge compares the groups. Until the soak is over, which final says, it can only find the wave worse.
func Judge(wave, control []Series, tolerance Tolerance, final bool) Result {
	wave = withHistory(wave)
	control = withHistory(control)
	result := Result{Verdict: TooLittleData, Wave: len(wave), Control: len(control), P: 1}
	if len(wave) == 0 || len(control) == 0 {
		return result
	}
	scale := newScale(wave, control, tolerance)
	gaps := scale.contrast(wave, control)
	result.Before = len(gaps.Before)
	result.After = len(gaps.After)
	if min(result.Before, result.After) < LeastPoints {
		return result
	}
	result.HostChanges = scale.hostChanges(wave, control)

	// Neighbours that resemble each other are not separate evidence, and a rare event needs longer steps to show.
	for min(len(gaps.Before), len(gaps.After)) >= 2*LeastPoints && (persistent(gaps) || sparse(wave)) {
		wave = joinNeighbours(wave)
		control = joinNeighbours(control)
		gaps = scale.contrast(wave, control)
	}
	result.Change = math.Expm1(shift(gaps))
	result.Verdict = NoWorse
	if tolerance.Rise {
		result.testRise(gaps, scale.margin(1), final)
	}
	if tolerance.Fall {
		result.testRise(gaps.mapped(func(v float64) float64 { return -v }), scale.margin(-1), final)
	}
	return result
}

// testRise tests for a rise of the gaps by margin.
func (r *Result) testRise(gaps Series, margin float64, final bool) {
	matters := shift(gaps) >= margin
	if !matters && !final {
		r.Verdict = max(r.Verdict, Unclear)
		return
	}
	// Testing against half the margin, and not against 0, keeps a slight drift from counting as proof.
	p := rankTest(gaps, margin/2, stats.LocationGreater)
	level := earlyLevel
	if final {
		level = finalLevel
	}
	verdict := Unclear
	switch {
	case matters && p < level:
		verdict = Worse
	case !matters && rankTest(gaps, 3*margin, stats.LocationLess) < passLevel:
		// To find no harm is not enough: the data must be able to rule out a large one.
		verdict = NoWorse
	}
	r.Verdict = max(r.Verdict, verdict)
	r.P = min(r.P, p)
}

// rankTest returns the p-value for the values after the change, less by, against those before it.
func rankTest(gaps Series, by float64, hypothesis stats.LocationHypothesis) float64 {
	lowered := gaps.mapped(func(v float64) float64 { return v - by })
	test, err := stats.MannWhitneyUTest(lowered.After, gaps.Before, hypothesis)
	if err != nil {
		return 1 // All values are equal.
	}
	return test.P
}

// shift is the Hodges-Lehmann estimate, which belongs to the rank test: the median of all differences.
func shift(gaps Series) float64 {
	differences := make([]float64, 0, len(gaps.Before)*len(gaps.After))
	for _, after := range gaps.After {
		for _, before := range gaps.Before {
			differences = append(differences, after-before)
		}
	}
	return median(differences)
}

// persistent reports whether each gap tends to lie on the same side of the mean as the one before it.
func persistent(gaps Series) bool {
	var together, spread float64
	for _, values := range [][]float64{gaps.Before, gaps.After} {
		centre := mean(values)
		for i, v := range values {
			spread += (v - centre) * (v - centre)
			if i > 0 {
				together += (v - centre) * (values[i-1] - centre)
			}
		}
	}
	return together > 0.25*spread
}

// sparse reports whether the values are often 0, but not always.
func sparse(group []Series) bool {
	var values []float64
	for _, series := range group {
		values = append(values, known(series.Before)...)
	}
	all := len(values)
	zeros := all - len(slices.DeleteFunc(values, func(v float64) bool { return v == 0 }))
	return zeros < all && zeros > all/10
}
