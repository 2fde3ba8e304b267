package calls

import (
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// largestAhead keeps the content that waits on a node small.
const largestAhead = 32 << 10

// Slot is an item's place in a loop whose calls may be sent ahead. The next item
// starts once this one's call is on its way, and the node runs them in order. An
// item that could notice the difference waits for those before it. A nil *Slot does nothing.
type Slot struct {
	before *Slot
	// call and target are set if the item's only call may be followed at once.
	call   string
	target transport.Target
	// passed closes when the next item may start, and done when this one's outcome has been taken in.
	passed, done chan struct{}
	pass         func()
}

// NewSlot returns the place after before, which is nil for the first.
func NewSlot(before *Slot) *Slot {
	s := &Slot{before: before, passed: make(chan struct{}), done: make(chan struct{})}
	s.pass = sync.OnceFunc(func() { close(s.passed) })
	return s
}

// Followed reports whether the item's call could have been followed at once.
func (s *Slot) Followed() bool { return s != nil && s.call != "" }

// follows reports whether an earlier item may still be on its way.
func (s *Slot) follows() bool { return s != nil && s.before != nil }

// Await returns when all earlier items have ended.
func (s *Slot) Await() {
	if s != nil && s.before != nil {
		<-s.before.done
	}
}

// Leave lets the next item start if this one has made no call, and then awaits the earlier ones.
func (s *Slot) Leave(called bool) {
	if s != nil && s.before != nil && !called {
		s.call = s.before.call
		s.target = s.before.target
		s.pass()
	}
	s.Await()
}

// queue ties a call to the one before it. It returns what to do once the call has been sent.
func (s *Slot) queue(call *executorv1.Call, followable bool, target transport.Target) (sent func()) {
	if s == nil {
		return nil
	}
	if s.before != nil && s.before.target == target {
		call.After = s.before.call
	} else {
		s.Await()
	}
	// A local node is too near to gain from it, and may be writing the files that the next item reads.
	if !followable || target.Kind == transport.Local || call.GetContent().GetSize() > largestAhead {
		return nil
	}
	return func() {
		s.call = call.GetId()
		s.target = target
		s.pass()
	}
}

// Pipeline runs the items of a loop side by side, as far as their slots allow.
type Pipeline[Outcome any] struct {
	// Window caps the items in flight.
	Window int
	Run    func(item int, slot *Slot) Outcome
	// Take is handed the outcomes in order. No item starts after it has declined.
	Take func(Outcome) (more bool)
}

// Do runs the items from first up to end.
func (p Pipeline[Outcome]) Do(first, end int) {
	window := make(chan struct{}, p.Window)
	stopped := make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped) })
	var items sync.WaitGroup
	defer items.Wait()
	var last *Slot
	for item := first; item < end; item++ {
		window <- struct{}{}
		select {
		case <-stopped:
			return
		default:
		}
		slot := NewSlot(last)
		items.Go(func() {
			outcome := p.Run(item, slot)
			slot.Await()
			if !p.Take(outcome) {
				stop()
			}
			slot.before = nil
			close(slot.done)
			slot.pass()
			<-window
		})
		<-slot.passed
		last = slot
	}
}
