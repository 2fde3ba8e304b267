package executor

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// longCall is how long a call runs before it may be worth more processors.
const longCall = 20 * time.Millisecond

// oneProcessor keeps the process on one processor for as long as its calls are short and come one at a time.
// Otherwise each step of a call wakes an idle processor, which costs more than the call. Nil does nothing.
type oneProcessor struct {
	running atomic.Int32
	// lift gives the process its processors back for good.
	lift func()
}

func keepToOneProcessor() *oneProcessor {
	before := runtime.GOMAXPROCS(1)
	return &oneProcessor{lift: sync.OnceFunc(func() { runtime.GOMAXPROCS(before) })}
}

// beginCall lifts the limit if the call overlaps another, or lasts.
func (p *oneProcessor) beginCall() (end func()) {
	if p == nil {
		return func() {}
	}
	if p.running.Add(1) > 1 {
		p.lift()
	}
	timer := time.AfterFunc(longCall, p.lift)
	return func() {
		timer.Stop()
		p.running.Add(-1)
	}
}
