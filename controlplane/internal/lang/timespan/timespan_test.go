package timespan

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestLengthsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "2 days": 2 * Day, "1w": 7 * Day, " 1\u00a0Week ": 7 * Day, "1d12h": 36 * time.Hour,
		"1.5 days": 36 * time.Hour, "1 hour and 30 mins": 90 * time.Minute, "1h, 5s": time.Hour + 5*time.Second,
		"010d": 10 * Day, ".5s": time.Second / 2, "4H": 4 * time.Hour,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "2", "days", "-1h", "1 month", "1M", "1y", "1,5h", "1h30", "1 000s", "1h and", "106752d", "15000w 15000w",
	} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestAWrittenLengthIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]time.Duration{1, time.Second, time.Minute, time.Hour, Day}).Draw(t, "unit")
		want := time.Duration(rapid.Int64Range(0, math.MaxInt64).Draw(t, "length")).Truncate(unit)
		for _, text := range []string{Format(want), want.String()} {
			if got, err := Parse(text); got != want || err != nil {
				t.Fatalf("%q: got %v and %v", text, got, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("1 day and 1.5h")
	f.Fuzz(func(t *testing.T, text string) {
		if got, _ := Parse(text); got < 0 {
			t.Errorf("%q is %v", text, got)
		}
	})
}
