package timespan

import (
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loaded, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestPeriodsAreOfTheCalendar(t *testing.T) {
	now := time.Date(2026, 3, 30, 0, 10, 0, 0, zone(t, "Europe/Oslo"))
	for text, want := range map[string]string{
		"Yesterday ":           "03-28 23:00 to 03-29 22:00",
		"today":                "03-29 22:00 to 03-30 22:00",
		"2026-01-05":           "01-04 23:00 to 01-05 23:00",
		"2026-01-05 14:30":     "01-05 13:30 to 01-05 13:30",
		"2026-01-05T14:30:00Z": "01-05 14:30 to 01-05 14:30",
		"2h":                   "03-29 20:10 to 03-29 20:10",
		"2 hours ago":          "03-29 20:10 to 03-29 20:10",
		"3M":                   "",
		"2026-02-30":           "",
		"5/1/2026":             "",
	} {
		got := ""
		if begin, end, err := ParsePeriod(text, now); err == nil {
			got = begin.UTC().Format("01-02 15:04") + " to " + end.UTC().Format("01-02 15:04")
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestAMomentLiesInItsOwnDay(t *testing.T) {
	zones := []*time.Location{zone(t, "America/Santiago"), zone(t, "Asia/Beirut"), zone(t, "Europe/Oslo")}
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.SampledFrom(zones).Draw(t, "zone")
		day := time.Date(rapid.IntRange(2020, 2030).Draw(t, "year"), 1, 1, 12, 0, 0, 0, in)
		for range 365 {
			date := day.Format(time.DateOnly)
			begin, end, err := ParsePeriod(date, day)
			if err != nil || begin.Format(time.DateOnly) != date || end.Add(-time.Second).Format(time.DateOnly) != date {
				t.Fatalf("%s is from %s to %s: %v", date, begin, end, err)
			}
			day = day.AddDate(0, 0, 1)
		}
	})
}

func FuzzPeriod(f *testing.F) {
	f.Add("2026-03-28")
	f.Add("7d")
	f.Fuzz(func(t *testing.T, text string) {
		if begin, end, _ := ParsePeriod(text, time.Unix(1_800_000_000, 0)); end.Before(begin) {
			t.Errorf("%q ends before it begins", text)
		}
	})
}
