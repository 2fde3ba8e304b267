package crew

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// longJob is how long a job runs before it may be worth more processors.
const longJob = 20 * time.Millisecond

// Narrow keeps a process on one processor for as long as its jobs are short and
// come one at a time. Handing such a job from goroutine to goroutine would
// otherwise wake an idle processor at each step, which costs more than the job.
// A nil *Narrow does nothing.
type Narrow struct {
	running atomic.Int32
	wide    atomic.Bool
	widen   func()
}

// NewNarrow narrows the process now. It is for main packages to decide.
func NewNarrow() *Narrow {
	n := &Narrow{}
	before := runtime.GOMAXPROCS(1)
	n.widen = sync.OnceFunc(func() {
		n.wide.Store(true)
		runtime.GOMAXPROCS(before)
	})
	return n
}

// Widen gives the process its processors back for good.
func (n *Narrow) Widen() {
	if n != nil {
		n.widen()
	}
}

// Enter notes that a job begins. One that overlaps another, or lasts, widens the process for good.
func (n *Narrow) Enter() (leave func()) {
	if n == nil || n.wide.Load() {
		return func() {}
	}
	if n.running.Add(1) > 1 {
		n.widen()
	}
	timer := time.AfterFunc(longJob, n.widen)
	return func() {
		timer.Stop()
		n.running.Add(-1)
	}
}

// Headroom spaces out the garbage collections of a small heap until release is
// called, without letting a large one grow as a higher GOGC would. The block is
// never touched, so it takes no memory itself.
func Headroom() (release func()) {
	block := make([]byte, 12<<20)
	return func() { runtime.KeepAlive(block) }
}
