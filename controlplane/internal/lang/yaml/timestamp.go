package yaml

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/musterfleet/muster/proto/value"
)

var timestampForm = regexp.MustCompile(
	`^(\d{4})-(\d\d?)-(\d\d?)(?:(?:[Tt]|[ \t]+)(\d\d?):(\d\d):(\d\d)(?:\.(\d*))?(?:[ \t]*(Z|([-+])(\d\d?)(?::(\d\d))?))?)?$`)

// Timestamp is a date, or a date with a time of day.
type Timestamp struct {
	// Time is in UTC unless Zoned is set.
	Time            time.Time
	DateOnly, Zoned bool
}

// Kind implements [value.Value].
func (Timestamp) Kind() value.Kind { return value.KindOpaque }

// String spells t as Python does.
func (t Timestamp) String() string { return t.ISO(" ") }

// GoString spells t as Python does inside a list or a map.
func (t Timestamp) GoString() string {
	at := t.Time
	if t.DateOnly {
		return fmt.Sprintf("datetime.date(%d, %d, %d)", at.Year(), at.Month(), at.Day())
	}
	text := fmt.Sprintf("datetime.datetime(%d, %d, %d, %d, %d", at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute())
	if at.Nanosecond() != 0 {
		text += fmt.Sprintf(", %d, %d", at.Second(), at.Nanosecond()/1000)
	} else if at.Second() != 0 {
		text += fmt.Sprintf(", %d", at.Second())
	}
	switch _, offset := at.Zone(); {
	case !t.Zoned:
	case offset == 0:
		text += ", tzinfo=datetime.timezone.utc"
	case offset < 0:
		text += fmt.Sprintf(", tzinfo=datetime.timezone(datetime.timedelta(days=-1, seconds=%d))", 86400+offset)
	default:
		text += fmt.Sprintf(", tzinfo=datetime.timezone(datetime.timedelta(seconds=%d))", offset)
	}
	return text + ")"
}

// ISO spells t by ISO 8601, with separator before the time of day.
func (t Timestamp) ISO(separator string) string {
	date := t.Time.Format(time.DateOnly)
	clock := time.TimeOnly
	if t.DateOnly {
		return date
	}
	if t.Time.Nanosecond() != 0 {
		clock += ".000000"
	}
	if t.Zoned {
		clock += "-07:00"
	}
	return date + separator + t.Time.Format(clock)
}

// ParseTimestamp returns nil when text is no timestamp.
func ParseTimestamp(text string) value.Value {
	parts := timestampForm.FindStringSubmatch(text)
	if parts == nil || len(text) < len(time.DateOnly) {
		return nil
	}
	parts[7] = (parts[7] + "000000")[:6]
	number := func(i int) int {
		n, _ := strconv.Atoi(parts[i])
		return n
	}
	offset := number(10)*3600 + number(11)*60
	if parts[9] == "-" {
		offset = -offset
	}
	t := time.Date(number(1), time.Month(number(2)), number(3), number(4), number(5), number(6), number(7)*1000,
		time.FixedZone("", offset))
	if int(t.Month()) != number(2) || t.Day() != number(3) || t.Minute() != number(5) {
		return nil
	}
	return Timestamp{Time: t, DateOnly: parts[4] == "", Zoned: parts[8] != ""}
}
