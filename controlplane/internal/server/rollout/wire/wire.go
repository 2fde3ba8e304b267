// Package wire carries frames between the server and a worker, each behind its
// length. Frames that are sent together share one write.
package wire

import (
	"bufio"
	"io"
	"runtime"
	"sync"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/link"
)

const (
	// backlog is how many bytes may wait to be written before senders wait too.
	backlog  = 4 << 20
	maxFrame = 2 * link.MaxFrameSize
)

// Conn is one end of a stream. Any goroutine may send, and one may receive.
type Conn struct {
	stream io.ReadWriteCloser
	reader *bufio.Reader

	mu      sync.Mutex
	changed *sync.Cond
	queued  []byte
	writing bool
	err     error
}

// New takes charge of stream.
func New(stream io.ReadWriteCloser) *Conn {
	c := &Conn{stream: stream, reader: bufio.NewReaderSize(stream, 256<<10)}
	c.changed = sync.NewCond(&c.mu)
	go c.write()
	return c
}

// Send queues a frame. Frames arrive in the order in which they were queued.
func (c *Conn) Send(frame proto.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queued) > backlog && c.err == nil {
		c.changed.Wait()
	}
	if c.err != nil {
		return c.err
	}
	queued, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(protowire.AppendVarint(c.queued, uint64(proto.Size(frame))), frame)
	if err == nil {
		c.queued = queued
		c.changed.Broadcast()
	}
	return err
}

func (c *Conn) write() {
	var batch []byte
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil {
		if len(c.queued) == 0 {
			c.changed.Wait()
			// Whoever else is ready to send goes first, and shares the write.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
			continue
		}
		batch, c.queued, c.writing = c.queued, batch[:0], true
		c.mu.Unlock()
		_, err := c.stream.Write(batch)
		c.mu.Lock()
		if c.writing = false; err != nil {
			c.err = err
		}
		c.changed.Broadcast()
	}
}

// Flush waits until all that was queued has been written.
func (c *Conn) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for (len(c.queued) > 0 || c.writing) && c.err == nil {
		c.changed.Wait()
	}
	return c.err
}

// Receive reads the next frame.
func (c *Conn) Receive(frame proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxFrame}.UnmarshalFrom(c.reader, frame)
}

// Close drops what is still queued.
func (c *Conn) Close() {
	c.mu.Lock()
	c.err = io.ErrClosedPipe
	c.changed.Broadcast()
	c.mu.Unlock()
	_ = c.stream.Close()
}
