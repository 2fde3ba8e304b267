package timespan

import (
	"errors"
	"strings"
	"time"
)

// ParsePeriod reads a day, or a moment, which ends where it begins. A day is a date, today or yesterday, in the zone
// of now. A moment is a time, or a length of time before now.
func ParsePeriod(text string, now time.Time) (begin, end time.Time, err error) {
	text = strings.TrimSpace(text)
	year, month, day := now.Date()
	if strings.EqualFold(text, "yesterday") {
		day--
	} else if date, err := time.Parse(time.DateOnly, text); err == nil {
		year, month, day = date.Date()
	} else if !strings.EqualFold(text, "today") {
		moment, err := parseMoment(text, now)
		return moment, moment, err
	}
	return dayBegins(year, month, day, now.Location()), dayBegins(year, month, day+1, now.Location()), nil
}

func parseMoment(text string, now time.Time) (time.Time, error) {
	stamp := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if moment, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return moment, nil
		}
	}
	ago, err := Parse(strings.TrimSuffix(text, " ago"))
	if err != nil {
		return time.Time{}, errors.New(
			"it must be a date such as 2026-03-28, today, yesterday, a time such as 2026-03-28T14:30, or an age such as 12h")
	}
	return now.Add(-ago), nil
}

// dayBegins is midnight, unless the clocks skip that.
func dayBegins(year int, month time.Month, day int, zone *time.Location) time.Time {
	midnight := time.Date(year, month, day, 0, 0, 0, 0, zone)
	if midnight.Hour() == 23 {
		_, leap := midnight.ZoneBounds()
		return leap
	}
	return midnight
}
