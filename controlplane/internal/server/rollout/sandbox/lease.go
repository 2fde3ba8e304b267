package sandbox

import "os"

// Lease holds a user id against every other run on the machine, those of other servers included.
// The kernel releases it once the server and the run's keeper have both let go, as they do when they die.
type Lease struct {
	ID   uint32
	lock *os.File
}

// Close gives the id back. It does nothing to a nil lease.
func (l *Lease) Close() {
	if l != nil {
		_ = l.lock.Close() // Nothing was written.
	}
}
