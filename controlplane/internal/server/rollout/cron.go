package rollout

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// NextRun goes by UTC, unless the expression names a zone.
func NextRun(expression string, after time.Time) (time.Time, error) {
	next, err := nextRun(expression, after.UTC())
	if err != nil {
		const hint = `write five cron fields, such as "0 3 * * *", or "@every 6h"`
		return time.Time{}, fmt.Errorf("%.100q is not a schedule: %w; %s", expression, err, hint)
	}
	return next, nil
}

func nextRun(expression string, after time.Time) (time.Time, error) {
	// The parser panics on a zone that nothing follows.
	if strings.Contains(expression, "TZ=") && !strings.Contains(expression, " ") {
		return time.Time{}, errors.New("it lacks the times")
	}
	schedule, err := cron.ParseStandard(withSundayAsZero(expression))
	if err != nil {
		return time.Time{}, err
	}
	next := schedule.Next(after)
	const everyHour = 1<<24 - 1
	spec, isSpec := schedule.(*cron.SpecSchedule)
	if isSpec && spec.Hour&everyHour != everyHour && spec.Location != time.Local {
		next = nextOnTheClock(*spec, after)
	}
	if next.IsZero() {
		return next, errors.New("that day never comes")
	}
	return next, nil
}

var throughSeven = regexp.MustCompile(`^(?:([0-7])-)?7(?:/([1-7]))?$`)

// withSundayAsZero rewrites day 7 of the week, which cron knows and the parser does not.
func withSundayAsZero(expression string) string {
	last := strings.LastIndexAny(expression, " \t") + 1
	var days []string
	for item := range strings.SplitSeq(expression[last:], ",") {
		parts := throughSeven.FindStringSubmatch(item)
		if parts == nil {
			days = append(days, item)
			continue
		}
		first, err := strconv.Atoi(parts[1])
		if err != nil {
			first = 7
		}
		step, _ := strconv.Atoi(parts[2]) // Zero if there is none.
		for day := first; day <= 7; day += max(step, 1) {
			days = append(days, strconv.Itoa(day%7))
		}
	}
	return expression[:last] + strings.Join(days, ",")
}

// nextOnTheClock gives each time of day one turn, also on a night when the zone's clocks are changed.
func nextOnTheClock(spec cron.SpecSchedule, after time.Time) time.Time {
	zone := spec.Location
	spec.Location = time.UTC
	reading := clockAt(after, zone)
	for {
		reading = spec.Next(reading)
		if reading.IsZero() {
			return reading
		}
		if next := whenClocksReach(reading, zone); next.After(after) {
			return next
		}
	}
}

// clockAt returns what the zone's clocks show, as a time in UTC.
func clockAt(instant time.Time, zone *time.Location) time.Time {
	_, offset := instant.In(zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// whenClocksReach returns the first instant at which the zone's clocks show a reading, or have leapt over it.
func whenClocksReach(reading time.Time, zone *time.Location) time.Time {
	const greatestOffset = 15 * time.Hour
	start := reading.Add(-greatestOffset)
	for {
		ahead := max(0, reading.Sub(clockAt(start, zone)))
		_, change := start.In(zone).ZoneBounds()
		// Go reports a change that is already past on the last day of a leap year that its tables do not reach.
		if instant := start.Add(ahead); !change.After(start) || instant.Before(change) {
			return instant.UTC()
		}
		start = change
	}
}
