package window

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	for _, test := range []struct{ window, from, want string }{
		{"Mon-Fri 09:00-17:00 Europe/Oslo", "2026-03-02T08:00:00Z", "2026-03-02T09:00:00+01:00"},
		{"Mon-Fri 09:00-17:00 Europe/Oslo", "2026-03-02T15:59:59Z", "2026-03-02T16:59:59+01:00"},
		{"Mon-Fri 09:00-17:00 Europe/Oslo", "2026-03-06T16:00:00Z", "2026-03-09T09:00:00+01:00"},
		{"fri 22:00-04:00", "2026-03-07T03:00:00Z", "2026-03-07T03:00:00Z"},
		{"fri 22:00-04:00", "2026-03-06T03:00:00Z", "2026-03-06T22:00:00Z"},
		{"Sat-Mon, Wednesday 00:00-24:00 UTC", "2026-03-03T12:00:00Z", "2026-03-04T00:00:00Z"},
		{"9:30-10:00 Asia/Kolkata", "2026-03-03T00:00:00Z", "2026-03-03T09:30:00+05:30"},
		// The clocks skip from 02:00 to 03:00 on this day.
		{"Sun 02:15-02:45 Europe/Oslo", "2026-03-29T00:00:00Z", "2026-04-05T02:15:00+02:00"},
		{"Sun 02:15-04:00 Europe/Oslo", "2026-03-29T00:00:00Z", "2026-03-29T03:00:00+02:00"},
	} {
		w, err := Parse(test.window)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := time.Parse(time.RFC3339, test.from)
		if got := Next([]Window{w}, from).Format(time.RFC3339); got != test.want {
			t.Errorf("%s from %s: got %s, want %s", test.window, test.from, got, test.want)
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "Mon-Fri", "Mon-Fry 09:00-17:00", "Mon, 09:00-17:00", "09:00", "09:00-09:00", "24:00-01:00", "09:00-25:00",
		"09:00-17:00 Mars/Olympus", "09:00-17:00 Local", "09:00-17:00 UTC Mon",
	} {
		if _, err := Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestAWindowIsOpenForAsLongAsItSays(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	monday := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)
	for range 200 {
		first := random.IntN(daysInWeek)
		days := 1 + random.IntN(daysInWeek)
		opens := random.IntN(24)
		hours := 1 + random.IntN(23)
		text := fmt.Sprintf("%s-%s %d:00-%d:00 Asia/Tokyo", time.Weekday(first),
			time.Weekday((first+days-1)%daysInWeek), opens, (opens+hours)%24)
		w, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		open := 0
		for hour := range daysInWeek * 24 {
			if w.Open(monday.Add(time.Duration(hour) * time.Hour)) {
				open++
			}
		}
		if open != days*hours {
			t.Fatalf("%s is open for %d hours a week, want %d", text, open, days*hours)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("Mon-Fri,Sun 22:00-04:00 Europe/Oslo")
	f.Fuzz(func(t *testing.T, text string) {
		w, err := Parse(text)
		if err != nil {
			return
		}
		from := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		if next := Next([]Window{w}, from); !w.Open(next) || next.Sub(from) > 15*day {
			t.Errorf("%q opens next at %s", text, next)
		}
	})
}
