package e2e

import (
	"flag"
	"slices"
	"testing"
	"time"
)

var day = flag.Int("day", int(time.Now().Unix()/(24*60*60)), "chooses the cases of tests that take only some of them")

// todaysShare returns some of the cases, and the next ones tomorrow.
func todaysShare(t *testing.T, cases []string, count int) []string {
	t.Helper()
	t.Logf("to get the same cases again: -day %d", *day)
	return shareOfDay(cases, count, *day)
}

func shareOfDay(cases []string, count, day int) []string {
	if count >= len(cases) {
		return cases
	}
	first := day * count % len(cases)
	return slices.Concat(cases, cases)[first : first+count]
}

func TestAFewDaysCoverEveryCase(t *testing.T) {
	cases := []string{"a", "b", "c", "d", "e", "f", "g"}
	for first := range 10 {
		covered := slices.Concat(shareOfDay(cases, 3, first), shareOfDay(cases, 3, first+1), shareOfDay(cases, 3, first+2))
		slices.Sort(covered)
		if !slices.Equal(slices.Compact(covered), cases) {
			t.Errorf("three days from day %d leave out a case: %v", first, covered)
		}
	}
}
