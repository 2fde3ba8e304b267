package files

import (
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/clock"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type timeArgs struct {
	ModificationTime       string `arg:"modification_time" doc:"A time, now or preserve. The default is now for touch, and preserve otherwise."`
	ModificationTimeFormat string `arg:"modification_time_format" default:"%Y%m%d%H%M.%S" doc:"How modification_time is written, in strftime's terms."`
	AccessTime             string `arg:"access_time" doc:"A time, now or preserve. The default is now for touch, and preserve otherwise."`
	AccessTimeFormat       string `arg:"access_time_format" default:"%Y%m%d%H%M.%S" doc:"How access_time is written, in strftime's terms."`
}

// stamp is one wanted time. The zero stamp preserves what is there.
type stamp struct {
	at  time.Time
	now bool
}

type times struct{ access, modification stamp }

func (a timeArgs) parse(node *module.Node, touch bool) (t times, err error) {
	t.access, err = parseStamp(node, a.AccessTime, a.AccessTimeFormat, touch)
	if err != nil {
		return t, err
	}
	t.modification, err = parseStamp(node, a.ModificationTime, a.ModificationTimeFormat, touch)
	return t, err
}

func parseStamp(node *module.Node, text, format string, touch bool) (stamp, error) {
	switch {
	case text == "now", text == "" && touch:
		return stamp{at: time.Now(), now: true}, nil
	case text == "preserve", text == "":
		return stamp{}, nil
	}
	at, err := strftime.Parse(format, text)
	if err != nil {
		return stamp{}, failure("Error while obtaining timestamp for time %s using format %s: %v", text, format, err)
	}
	if !strings.Contains(format, "%z") {
		at = time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), 0, clock.Zone(node))
	}
	return stamp{at: at}, nil
}

func (t times) compare(info fsattr.Info) (changes fsattr.Changes) {
	add := func(key, noun string, wanted stamp, current unix.Timespec) {
		if wanted.at.IsZero() || !wanted.now && wanted.at.UnixNano() == current.Nano() {
			return
		}
		when := "now"
		if !wanted.now {
			when = wanted.at.Format(time.DateTime)
		}
		changes = append(changes, fsattr.Change{
			Path: info.Path, Description: "set the " + noun + " time to " + when,
			Key: key, Before: seconds(current), After: seconds(unix.NsecToTimespec(wanted.at.UnixNano())),
			Apply: func() error { return t.set(info) },
		})
	}
	add("mtime", "modification", t.modification, info.Mtim)
	add("atime", "access", t.access, info.Atim)
	return changes
}

func (t times) set(place fsattr.Info) error {
	if t == (times{}) {
		return nil
	}
	var wanted []unix.Timespec
	if !t.access.now || !t.modification.now {
		info, err := place.Again()
		if err != nil {
			return err
		}
		wanted = []unix.Timespec{t.access.or(info.Atim), t.modification.or(info.Mtim)}
	}
	return place.SetTimes(wanted)
}

func (s stamp) or(current unix.Timespec) unix.Timespec {
	if s.at.IsZero() {
		return current
	}
	return unix.NsecToTimespec(s.at.UnixNano())
}

func seconds(t unix.Timespec) value.Float {
	return value.Float(float64(t.Sec) + float64(t.Nsec)*1e-9)
}
