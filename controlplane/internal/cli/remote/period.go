package remote

import (
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
)

// BindPeriod defines --since and --until, which both include the whole of a day.
func BindPeriod(flags *pflag.FlagSet, since, until **timestamppb.Timestamp) {
	flags.Func("since", "only from `WHEN` on: a date, today, yesterday, a time, or an age such as 12h",
		func(text string) error {
			begin, _, err := timespan.ParsePeriod(text, time.Now())
			*since = timestamppb.New(begin)
			return err
		})
	flags.Func("until", "only up to `WHEN`, in the same forms; a day is included", func(text string) error {
		_, end, err := timespan.ParsePeriod(text, time.Now())
		*until = timestamppb.New(end)
		return err
	})
}
