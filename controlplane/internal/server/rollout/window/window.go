// Package window reads the days and hours in which waves may begin.
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A server in a container may have no zones of its own.
)

const (
	daysInWeek = 7
	day        = 24 * time.Hour
	longest    = 200
)

// Window is the same hours on some days of the week.
type Window struct {
	// days are those on which it opens, by [time.Weekday].
	days [daysInWeek]bool
	// opens and closes are times on the clock. If closes is not the later, it is on the next day.
	opens, closes time.Duration
	zone          *time.Location
}

// Parse reads text such as "Mon-Thu,Sat 22:00-04:00 Europe/Oslo". Without days it is every day, and without a zone UTC.
func Parse(text string) (Window, error) {
	w, err := parse(text)
	if err != nil {
		return Window{}, fmt.Errorf(
			"%.100q is not a window: %w; write days, hours and a time zone, such as \"Mon-Fri 09:00-17:00 Europe/Oslo\"",
			text, err)
	}
	return w, nil
}

func parse(text string) (w Window, err error) {
	if len(text) > longest {
		return w, errors.New("it is too long")
	}
	words := strings.Fields(text)
	hours := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, ":") })
	if hours < 0 {
		return w, errors.New("it lacks the hours")
	}
	days := "Sun-Sat"
	if hours > 0 {
		days = strings.Join(words[:hours], "")
	}
	if err := w.parseDays(days); err != nil {
		return w, err
	}
	if err := w.parseHours(words[hours]); err != nil {
		return w, err
	}
	zone := strings.Join(words[hours+1:], " ")
	w.zone, err = time.LoadLocation(zone)
	// Replicas may differ in their local zones.
	if err != nil || zone == "Local" {
		return w, fmt.Errorf("%q is not the name of a time zone", zone)
	}
	return w, nil
}

func (w *Window) parseDays(text string) error {
	for span := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := parseDay(from)
		last, lastErr := parseDay(to)
		if firstErr != nil || lastErr != nil {
			return fmt.Errorf("%q is not a day, or a range of days", span)
		}
		for d := first; d != last; d = (d + 1) % daysInWeek {
			w.days[d] = true
		}
		w.days[last] = true
	}
	return nil
}

func parseDay(text string) (time.Weekday, error) {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if strings.EqualFold(text, d.String()) || strings.EqualFold(text, d.String()[:3]) {
			return d, nil
		}
	}
	return 0, errors.New("there is no such day")
}

func (w *Window) parseHours(text string) error {
	from, to, _ := strings.Cut(text, "-")
	opens, opensErr := parseClock(from)
	closes, closesErr := parseClock(to)
	if opensErr != nil || closesErr != nil || opens == day || opens == closes {
		return fmt.Errorf("%q is not two different times of day", text)
	}
	w.opens = opens
	w.closes = closes
	return nil
}

func parseClock(text string) (time.Duration, error) {
	if text == "24:00" {
		return day, nil
	}
	at, err := time.Parse("15:04", text)
	return clockOf(at), err
}

func clockOf(at time.Time) time.Duration {
	return time.Duration(at.Hour())*time.Hour + time.Duration(at.Minute())*time.Minute
}

// Open reports whether the window is open at a time. It goes by the clock on the wall, also where that jumps.
func (w Window) Open(at time.Time) bool {
	at = at.In(w.zone)
	clock := clockOf(at)
	today := at.Weekday()
	if w.opens < w.closes {
		return w.days[today] && clock >= w.opens && clock < w.closes
	}
	yesterday := (today + daysInWeek - 1) % daysInWeek
	return w.days[today] && clock >= w.opens || w.days[yesterday] && clock < w.closes
}

// Next returns the first time, from a given one on, at which one of the windows is open. It is in that window's zone.
func Next(windows []Window, from time.Time) time.Time {
	// Trying each minute needs no rules for the hour that a change of the clocks skips or repeats.
	for at := from; len(windows) > 0; at = at.Truncate(time.Minute).Add(time.Minute) {
		for _, w := range windows {
			if w.Open(at) {
				return at.In(w.zone)
			}
		}
	}
	return from
}
