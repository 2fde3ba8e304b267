package worker

import "golang.org/x/sys/unix"

// hideMemory keeps other processes of the same user, such as another project's, from tracing this one.
func hideMemory() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
