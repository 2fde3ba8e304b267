package rollout

import (
	"strings"
	"testing"
	"time"
)

func TestSchedulesSurviveClockChanges(t *testing.T) {
	const layout = "2006-01-02T15:04"
	// Oslo leaps from 02:00 to 03:00 on 28 March 2027, and goes back from 03:00 to 02:00 on 31 October. These are in UTC.
	for _, c := range []struct{ expression, after, turns string }{
		{"CRON_TZ=Europe/Oslo 30 2 * * *", "2027-03-27T12:00", "2027-03-28T01:00 2027-03-29T00:30"},
		{"CRON_TZ=Europe/Oslo 30 2 28 3 *", "2027-03-01T00:00", "2027-03-28T01:00 2028-03-28T00:30"},
		{"CRON_TZ=Europe/Oslo 0,30 2,3 * * *", "2027-03-27T12:00", "2027-03-28T01:00 2027-03-28T01:30 2027-03-29T00:00"},
		{"CRON_TZ=Europe/Oslo 30 2 * * *", "2027-10-30T12:00", "2027-10-31T00:30 2027-11-01T01:30"},
		{"CRON_TZ=Europe/Oslo 30 2 * * *", "2027-10-31T01:10", "2027-11-01T01:30"},
		{"CRON_TZ=Europe/Oslo 30 * * * *", "2027-10-31T00:00", "2027-10-31T00:30 2027-10-31T01:30 2027-10-31T02:30"},
		{"CRON_TZ=America/Santiago @daily", "2027-09-04T12:00", "2027-09-05T04:00 2027-09-06T03:00"},
		{"CRON_TZ=Europe/Oslo 0 22 * * *", "2040-12-30T00:00", "2040-12-30T21:00 2040-12-31T21:00 2041-01-01T21:00"},
		{"0 3 * * 7", "2027-01-01T00:00", "2027-01-03T03:00 2027-01-10T03:00"},
		{"0 3 * * 2,5-7/2", "2027-01-01T00:00", "2027-01-01T03:00 2027-01-03T03:00 2027-01-05T03:00"},
	} {
		now, err := time.Parse(layout, c.after)
		var turns []string
		for range strings.FieldsSeq(c.turns) {
			if err == nil {
				now, err = NextRun(c.expression, now)
			}
			turns = append(turns, now.UTC().Format(layout))
		}
		if got := strings.Join(turns, " "); err != nil || got != c.turns {
			t.Errorf("%s runs at %s, want %s: %v", c.expression, got, c.turns, err)
		}
	}
}
