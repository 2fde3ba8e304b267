package server

import (
	"errors"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
)

// Below these, a worker could not even start.
const (
	leastMemory    = 64 << 20
	leastProcesses = 32
)

func bindLimits(flags *pflag.FlagSet, limits *sandbox.Limits) {
	flags.Func("run-memory", "end a run that uses more memory on the server than this `SIZE` (default half of all)",
		func(text string) (err error) {
			limits.Memory, err = humanize.ParseBytes(text)
			if err != nil || limits.Memory < leastMemory {
				return errors.New("write a size of at least 64MiB, such as 512MiB or 4GiB")
			}
			return nil
		})
	flags.Func("run-processes", "end a run that has more than `N` processes and threads on the server (default 8192)",
		func(text string) (err error) {
			limits.Processes, err = strconv.ParseUint(text, 10, 32)
			if err != nil || limits.Processes < leastProcesses {
				return errors.New("write a whole number of at least 32")
			}
			return nil
		})
}
