// Package outbox sends messages on a stream in their order, many to a frame. A
// frame for each would cost more than the work that a small message stands for.
package outbox

import (
	"sync"

	"google.golang.org/protobuf/proto"
)

const (
	// frameSize is how many bytes fill a frame. One message may be larger.
	frameSize = 256 << 10
	// backlog is how many bytes may wait before senders wait too.
	backlog = 4 << 20
)

// Outbox is safe for concurrent use.
type Outbox[M proto.Message] struct {
	mu      sync.Mutex
	changed *sync.Cond
	frames  [][]M
	// sizes holds that of each frame, and waiting their sum.
	sizes   []int
	waiting int
	closed  bool
}

// New returns an outbox that sends nothing until [Outbox.Run].
func New[M proto.Message]() *Outbox[M] {
	o := &Outbox[M]{}
	o.changed = sync.NewCond(&o.mu)
	return o
}

// Put queues a message, which must not be changed afterwards. A closed outbox drops it.
func (o *Outbox[M]) Put(message M) {
	size := proto.Size(message)
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.waiting > backlog && !o.closed {
		o.changed.Wait()
	}
	if o.closed {
		return
	}
	if len(o.frames) == 0 || o.sizes[len(o.sizes)-1]+size > frameSize {
		o.frames = append(o.frames, nil)
		o.sizes = append(o.sizes, 0)
		o.changed.Broadcast()
	}
	last := len(o.frames) - 1
	o.frames[last] = append(o.frames[last], message)
	o.sizes[last] += size
	o.waiting += size
}

// Run hands frames to send until that fails, or the outbox is closed.
func (o *Outbox[M]) Run(send func([]M) error) error {
	defer o.Close()
	for {
		frame := o.next()
		if frame == nil {
			return nil
		}
		if err := send(frame); err != nil {
			return err
		}
	}
}

func (o *Outbox[M]) next() []M {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.frames) == 0 && !o.closed {
		o.changed.Wait()
	}
	if o.closed {
		return nil
	}
	frame := o.frames[0]
	o.waiting -= o.sizes[0]
	o.frames[0] = nil
	o.frames = o.frames[1:]
	o.sizes = o.sizes[1:]
	o.changed.Broadcast()
	return frame
}

// Close drops what is still queued.
func (o *Outbox[M]) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.changed.Broadcast()
}
