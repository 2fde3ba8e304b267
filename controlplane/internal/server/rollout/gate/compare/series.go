package compare

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// Mean is the mean of a group at each instant.
func Mean(group []Series) Series { return combine(group, mean) }

func combine(group []Series, summary func([]float64) float64) Series {
	if len(group) == 0 {
		return Series{}
	}
	across := func(part func(Series) []float64) []float64 {
		summaries := make([]float64, len(part(group[0])))
		column := make([]float64, len(group))
		for instant := range summaries {
			for i, series := range group {
				column[i] = part(series)[instant]
			}
			summaries[instant] = summary(column)
		}
		return summaries
	}
	return Series{
		Before: across(func(s Series) []float64 { return s.Before }),
		After:  across(func(s Series) []float64 { return s.After }),
	}
}

func (s Series) mapped(change func(float64) float64) Series {
	each := func(values []float64) []float64 {
		changed := make([]float64, len(values))
		for i, v := range values {
			changed[i] = change(v)
		}
		return changed
	}
	return Series{Name: s.Name, Before: each(s.Before), After: each(s.After)}
}

// difference leaves out the instants at which either has a gap.
func difference(a, b Series) Series {
	subtract := func(from, values []float64) []float64 {
		left := slices.Clone(from)
		for i, v := range values {
			left[i] -= v
		}
		return known(left)
	}
	return Series{Before: subtract(a.Before, b.Before), After: subtract(a.After, b.After)}
}

// withHistory keeps the series whose level before the change is known.
func withHistory(group []Series) []Series {
	return slices.DeleteFunc(slices.Clone(group), func(s Series) bool { return len(known(s.Before)) < LeastPoints })
}

// joinNeighbours halves the number of instants, by taking the mean of each two.
func joinNeighbours(group []Series) []Series {
	halve := func(values []float64) (means []float64) {
		for pair := range slices.Chunk(values, 2) {
			means = append(means, mean(pair))
		}
		return means
	}
	joined := make([]Series, len(group))
	for i, series := range group {
		joined[i] = Series{Name: series.Name, Before: halve(series.Before), After: halve(series.After)}
	}
	return joined
}

func known(values []float64) []float64 {
	return slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
}

// mean and median skip gaps, and are NaN if there is nothing else.
func mean(values []float64) float64 { return stats.Mean(known(values)) }

func median(values []float64) float64 {
	sorted := known(values)
	if len(sorted) == 0 {
		return math.NaN()
	}
	slices.Sort(sorted)
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
