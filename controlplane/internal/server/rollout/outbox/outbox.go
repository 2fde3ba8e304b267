// Package outbox sends messages on a stream in their order, many to a frame. A
// frame for each would cost more than the work that a small message stands for.
package outbox

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	// frameSize is how many bytes fill a frame. One message may be larger.
	frameSize = 256 << 10
	// backlog is how many bytes may wait before senders wait too.
	backlog = 4 << 20
	// listField is the number of a frame's only field, which repeats the messages.
	listField = 1
)

// Stream is the sending half of a gRPC stream.
type Stream interface{ SendMsg(frame any) error }

// Outbox is safe for concurrent use.
type Outbox[M proto.Message] struct {
	mu      sync.Mutex
	changed *sync.Cond
	// frames are encoded already, so that each message is gone over once, while it is still in the processor's cache.
	frames [][]byte
	// waiting is the sum of their sizes.
	waiting int
	closed  bool
	// err is that of a message which could not be encoded.
	err error
}

// New returns an outbox that sends nothing until [Outbox.Run].
func New[M proto.Message]() *Outbox[M] {
	o := &Outbox[M]{}
	o.changed = sync.NewCond(&o.mu)
	return o
}

// Put queues a message. A closed outbox drops it.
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
	if len(o.frames) == 0 || len(o.frames[len(o.frames)-1])+size > frameSize {
		o.frames = append(o.frames, nil)
		o.changed.Broadcast()
	}
	last := len(o.frames) - 1
	frame := protowire.AppendTag(o.frames[last], listField, protowire.BytesType)
	frame = protowire.AppendVarint(frame, uint64(size))
	frame, o.err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(frame, message)
	if o.err != nil { // What follows must not arrive without it.
		o.closed = true
		o.changed.Broadcast()
		return
	}
	o.waiting += len(frame) - len(o.frames[last])
	o.frames[last] = frame
}

// Run sends frames until that fails, or the outbox is closed.
func (o *Outbox[M]) Run(stream Stream) error {
	defer o.Close()
	for {
		encoded, err := o.next()
		if encoded == nil {
			return err
		}
		// A message passes on the fields that it does not know as they are.
		frame := &emptypb.Empty{}
		frame.ProtoReflect().SetUnknown(encoded)
		if err := stream.SendMsg(frame); err != nil {
			return err
		}
	}
}

func (o *Outbox[M]) next() ([]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.frames) == 0 && !o.closed {
		o.changed.Wait()
	}
	if o.closed {
		return nil, o.err
	}
	frame := o.frames[0]
	o.waiting -= len(frame)
	o.frames[0] = nil
	o.frames = o.frames[1:]
	o.changed.Broadcast()
	return frame, nil
}

// Close drops what is still queued.
func (o *Outbox[M]) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.changed.Broadcast()
}
