// Package timespan reads and writes lengths of time as people give them: 90m, 1h30m, 1w or 2 days.
package timespan

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Day is the longest unit that [Format] writes.
const Day = 24 * time.Hour

// longestText is far more than any length needs.
const longestText = 200

// Months and years are left out, since they have no one length.
var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond,
	"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": Day, "day": Day, "days": Day,
	"w": 7 * Day, "wk": 7 * Day, "wks": 7 * Day, "week": 7 * Day, "weeks": 7 * Day,
}

// amount is a number with its unit, and what may join it to the next.
var amount = regexp.MustCompile(`^(\d+\.?\d*|\.\d+) ?(\pL+)(?:,? and |, | )?`)

var errNotALength = errors.New("it must be a length of time, such as 30m, 12h or 7d")

// Parse reads a length of time that is not negative.
func Parse(text string) (time.Duration, error) {
	rest := strings.TrimPrefix(strings.Join(strings.Fields(text), " "), "+")
	if rest == "0" {
		return 0, nil
	}
	if rest == "" || len(rest) > longestText {
		return 0, errNotALength
	}
	var total time.Duration
	for rest != "" {
		found := amount.FindStringSubmatch(rest)
		if found == nil {
			return 0, errNotALength
		}
		part, ok := multiply(found[1], found[2])
		if !ok || part > math.MaxInt64-total {
			return 0, errNotALength
		}
		total += part
		rest = rest[len(found[0]):]
	}
	return total, nil
}

func multiply(number, unitName string) (time.Duration, bool) {
	unit, known := units[strings.ToLower(unitName)]
	exact, isNumber := new(big.Rat).SetString(number)
	if !known || !isNumber || unitName == "M" { // Many tools take M for months.
		return 0, false
	}
	exact.Mul(exact, big.NewRat(int64(unit), 1))
	whole := new(big.Int).Quo(exact.Num(), exact.Denom())
	return time.Duration(whole.Int64()), whole.IsInt64()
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
