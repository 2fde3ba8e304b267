package executor

import (
	"math"
	"syscall"
)

const (
	// reservedFiles are left to the runtime, the stream and the warm interpreters.
	reservedFiles = 64
	// filesPerCall is what a call holds while it starts a command: three pipes, the pipe of the fork, the process's
	// handle and a file or two.
	filesPerCall = 11
)

// callsAtOnce is how many calls fit within the limit on open files. Hosts that are local, or that delegate to one
// node, share an executor, so it may be sent a call for each host of a fleet.
func callsAtOnce() int64 {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	files := int64(min(limit.Cur, math.MaxInt32))
	return max(1, (files-reservedFiles)/filesPerCall)
}
