// Package timespan reads and writes lengths of time as people give them: in Go's notation, or in days.
package timespan

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// Day is the longest unit.
const Day = 24 * time.Hour

// Parse reads a length of time that is not negative.
func Parse(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 64)
		if days <= uint64(math.MaxInt64/Day) {
			d = time.Duration(days) * Day
		} else {
			d = -1
		}
	}
	if err != nil || d < 0 {
		return 0, errors.New("it must be a length of time, such as 30m, 12h or 7d")
	}
	return d, nil
}

// Format is the inverse of [Parse].
func Format(d time.Duration) string {
	switch {
	case d == 0:
		return "0"
	case d%Day == 0:
		return strconv.Itoa(int(d/Day)) + "d"
	case d%time.Hour == 0:
		return strings.TrimSuffix(d.String(), "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(d.String(), "0s")
	}
	return d.String()
}
