package transport

import (
	"math"
	"syscall"
)

const (
	// reservedFiles are left to the runtime, the plugins and the output.
	reservedFiles = 64
	// filesPerStream are three pipes and the handle of the process.
	filesPerStream = 4
	// filesPerFork is what a host holds beyond its stream while it starts a login or a lookup's command.
	filesPerFork = 7
)

// Limits says how much of a run fits within the limit on open files.
type Limits struct {
	// Forks is how many hosts may work at once, and Streams how many may stay connected.
	Forks, Streams int
}

// LimitsFor lowers the forks that are wanted, if this process may not open enough files for them.
func LimitsFor(forks int) Limits {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return limitsWithin(math.MaxInt32, forks)
	}
	return limitsWithin(int(min(limit.Cur, math.MaxInt32)), forks)
}

func limitsWithin(files, forks int) Limits {
	files -= reservedFiles
	forks = max(1, min(forks, files/(filesPerStream+filesPerFork)))
	return Limits{Forks: forks, Streams: max(1, (files-forks*filesPerFork)/filesPerStream)}
}
