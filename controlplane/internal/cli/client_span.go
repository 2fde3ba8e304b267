package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

const oneDay = 24 * time.Hour

// span is a flag for a length of time, which may be in days.
type span time.Duration

func (s *span) Type() string { return "DURATION" }

func (s *span) String() string {
	if d := time.Duration(*s); d%oneDay != 0 {
		return d.String()
	} else if d != 0 {
		return strconv.Itoa(int(d/oneDay)) + "d"
	}
	return "0"
}

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		if days, err = strconv.ParseUint(number, 10, 64); days <= uint64(math.MaxInt64/oneDay) {
			d = time.Duration(days) * oneDay
		} else {
			d = -1
		}
	}
	if err != nil || d < 0 {
		return errors.New("it must be a length of time, such as 30m, 12h or 7d")
	}
	*s = span(d)
	return nil
}

func (s *span) proto() *durationpb.Duration { return durationpb.New(time.Duration(*s)) }
