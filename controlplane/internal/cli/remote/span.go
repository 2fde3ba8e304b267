package remote

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
)

// Span is a flag for a length of time, which may be in days.
type Span time.Duration

func (s *Span) Type() string { return "DURATION" }

func (s *Span) String() string { return timespan.Format(time.Duration(*s)) }

func (s *Span) Set(text string) error {
	d, err := timespan.Parse(text)
	*s = Span(d)
	return err
}

// Proto returns the length as the API takes it.
func (s *Span) Proto() *durationpb.Duration { return durationpb.New(time.Duration(*s)) }
