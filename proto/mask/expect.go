package mask

import (
	"sync"
	"sync/atomic"
)

// expectations counts the work that is still to yield secrets.
type expectations struct {
	mu    sync.Mutex
	count atomic.Int64
	// met closes when the count falls to zero.
	met chan struct{}
}

// Expect runs find in the background, and has the masking of free text wait
// until it has added its secrets. Find must not itself mask anything.
func (s *Set) Expect(find func()) {
	e := &s.expected
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.count.Add(1) == 1 {
		e.met = make(chan struct{})
	}
	go func() {
		find()
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.count.Add(-1) == 0 {
			close(e.met)
		}
	}()
}

// Expecting reports whether any work of [Set.Expect] is unfinished.
func (s *Set) Expecting() bool { return s.expected.count.Load() > 0 }

func (e *expectations) wait() {
	if e.count.Load() == 0 {
		return
	}
	e.mu.Lock()
	met := e.met
	e.mu.Unlock()
	<-met
}
