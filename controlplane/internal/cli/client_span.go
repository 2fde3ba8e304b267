package cli

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
)

const oneDay = timespan.Day

// span is a flag for a length of time, which may be in days.
type span time.Duration

func (s *span) Type() string { return "DURATION" }

func (s *span) String() string { return timespan.Format(time.Duration(*s)) }

func (s *span) Set(text string) error {
	d, err := timespan.Parse(text)
	*s = span(d)
	return err
}

func (s *span) proto() *durationpb.Duration { return durationpb.New(time.Duration(*s)) }
