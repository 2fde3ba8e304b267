package jinja

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/python"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// duration is Python's timedelta, in microseconds.
type duration int64

const (
	second duration = 1e6
	day             = 86400 * second
)

func (duration) Kind() value.Kind { return value.KindOpaque }
func (duration) typeName() string { return "timedelta" }

// split returns whole days, and a rest that is never negative.
func (d duration) split() (days, rest duration) {
	rest = (d%day + day) % day
	return (d - rest) / day, rest
}

func (d duration) String() string {
	days, rest := d.split()
	text := fmt.Sprintf("%d:%02d:%02d", rest/second/3600, rest/second/60%60, rest/second%60)
	if rest%second != 0 {
		text += fmt.Sprintf(".%06d", rest%second)
	}
	switch days {
	case 0:
		return text
	case 1, -1:
		return fmt.Sprintf("%d day, %s", days, text)
	}
	return fmt.Sprintf("%d days, %s", days, text)
}

func (d duration) attribute(_ *state, name string) (value.Value, bool) {
	if name == "total_seconds" {
		return function(func(*state, []value.Value) value.Value { return value.Float(d) / value.Float(second) }), true
	}
	days, rest := d.split()
	n, found := map[string]duration{"days": days, "seconds": rest / second, "microseconds": rest % second}[name]
	return value.Int(n), found
}

func fieldsOf(t time.Time) [7]int {
	return [...]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000}
}

func timestampField(t yaml.Timestamp, name string) (value.Value, bool) {
	i := slices.Index([]string{"year", "month", "day", "hour", "minute", "second", "microsecond"}, name)
	if i < 0 || t.DateOnly && i > 2 {
		return nil, false
	}
	return value.Int(fieldsOf(t.Time)[i]), true
}

func replaceFields(c *call, t yaml.Timestamp) value.Value {
	f := fieldsOf(t.Time)
	for i := range f {
		if t.DateOnly && i > 2 && c.given(i) {
			return c.fail("a date has no %s", c.builtin.params[i])
		}
		f[i] = c.integer(i, f[i])
	}
	// Go carries an excess into the next field, where Python refuses it.
	t.Time = time.Date(f[0], time.Month(f[1]), f[2], f[3], f[4], f[5], f[6]*1000, t.Time.Location())
	if fieldsOf(t.Time) != f || f[0] < 1 || f[0] > 9999 {
		return c.fail("there is no such time as %04d-%02d-%02d %02d:%02d:%02d.%06d", f[0], f[1], f[2], f[3], f[4], f[5],
			f[6])
	}
	return t
}

func isoWeekday(t time.Time) value.Int { return value.Int(t.Weekday()+6)%7 + 1 }

func timestampMethods() []spec {
	on := func(run func(*call, yaml.Timestamp) value.Value) func(*call) value.Value {
		return func(c *call) value.Value { return run(c, c.in.(yaml.Timestamp)) }
	}
	return []spec{
		{names: "strftime", params: "format", run: on(func(c *call, t yaml.Timestamp) value.Value {
			return value.Text(python.Strftime(c.text(0, ""), instant(t), t.Zoned))
		})},
		{names: "isoformat", params: "sep? timespec?", run: on(func(c *call, t yaml.Timestamp) value.Value {
			if c.choice(1, "auto", "seconds") == "seconds" {
				t.Time = t.Time.Truncate(time.Second)
			}
			return value.Text(t.ISO(c.text(0, "T")))
		})},
		{
			names: "timestamp",
			run:   on(func(_ *call, t yaml.Timestamp) value.Value { return value.Float(instant(t).UnixMicro()) / 1e6 }),
		},
		{names: "weekday", run: on(func(_ *call, t yaml.Timestamp) value.Value { return isoWeekday(t.Time) - 1 })},
		{names: "isoweekday", run: on(func(_ *call, t yaml.Timestamp) value.Value { return isoWeekday(t.Time) })},
		{names: "isocalendar", run: on(func(_ *call, t yaml.Timestamp) value.Value {
			year, week := t.Time.ISOWeek()
			return tuple{value.Int(year), value.Int(week), isoWeekday(t.Time)}
		})},
		{names: "toordinal", run: on(func(_ *call, t yaml.Timestamp) value.Value {
			return value.Int((sameClock(t.Time, time.UTC).Unix()-time.Time{}.Unix())/86400 + 1)
		})},
		{
			names: "ctime",
			run:   on(func(_ *call, t yaml.Timestamp) value.Value { return value.Text(t.Time.Format(time.ANSIC)) }),
		},
		{names: "replace", params: "year? month? day? hour? minute? second? microsecond?", run: on(replaceFields)},
		{names: "utcoffset", run: on(func(_ *call, t yaml.Timestamp) value.Value {
			if !t.Zoned {
				return value.Null{}
			}
			_, offset := t.Time.Zone()
			return duration(offset) * second
		})},
		{names: "astimezone", run: on(func(_ *call, t yaml.Timestamp) value.Value {
			local := instant(t).Local()
			return yaml.Timestamp{Time: local.In(time.FixedZone(local.Zone())), Zoned: true}
		})},
		{names: "date", run: on(func(_ *call, t yaml.Timestamp) value.Value {
			return yaml.Timestamp{Time: sameClock(t.Time, time.UTC).Truncate(24 * time.Hour), DateOnly: true}
		})},
	}
}

// instant takes a timestamp without a zone to be local time.
func instant(t yaml.Timestamp) time.Time {
	if t.Zoned {
		return t.Time
	}
	return sameClock(t.Time, time.Local)
}

func sameClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond()/1000*1000, zone)
}

// timeArithmetic returns nil unless the operator applies.
func timeArithmetic(operator string, a, b value.Value) value.Value {
	span, bySpan := b.(duration)
	if operator == "-" {
		span = -span
	}
	shifts := bySpan && (operator == "+" || operator == "-")
	switch a := a.(type) {
	case yaml.Timestamp:
		if other, ok := b.(yaml.Timestamp); ok && operator == "-" && a.Zoned == other.Zoned {
			return duration(a.Time.UnixMicro() - other.Time.UnixMicro())
		} else if shifts {
			a.Time = time.UnixMicro(a.Time.UnixMicro() + int64(span)).In(a.Time.Location())
			return a
		}
	case duration:
		if factor, ok := toFloat(b); ok && operator == "*" {
			return duration(math.RoundToEven(float64(a) * factor))
		} else if shifts {
			return a + span
		}
	}
	return nil
}

func timeFilters() []spec {
	return []spec{
		{
			"strftime",
			"second? utc?",
			deep,
			formatTime,
			"Uses text as a format for the present time, or for seconds since 1970.",
		},
		{"to_datetime", "format?", deep, parseTime, "Reads a date and time."},
	}
}

func formatTime(c *call) value.Value {
	t := time.Now()
	if c.given(0) {
		seconds, ok := readFloat(c.args[0])
		if !ok {
			seconds = c.number(c.args[0])
		}
		t = time.UnixMicro(int64(math.Round(seconds * 1e6)))
	}
	if c.flag(1, false) {
		t = t.In(time.FixedZone("GMT", 0))
	}
	return value.Text(python.Strftime(c.mustBeText(c.in), t, true))
}

func parseTime(c *call) value.Value {
	if t, parsed := c.in.(yaml.Timestamp); parsed { // Playbooks from before 2.19 parse what set_fact has stored.
		t.DateOnly = false
		return t
	}
	t, zoned, err := python.Strptime(c.text(0, "%Y-%m-%d %H:%M:%S"), c.mustBeText(c.in))
	c.check(err)
	if !zoned {
		t = sameClock(t, time.UTC)
	}
	return yaml.Timestamp{Time: t, Zoned: zoned}
}

func now(c *call) value.Value {
	t := time.Now()
	if c.flag(0, false) {
		t = t.UTC()
	}
	if c.given(1) {
		return value.Text(python.Strftime(c.text(1, ""), t, false))
	}
	return yaml.Timestamp{Time: sameClock(t, time.UTC)}
}
