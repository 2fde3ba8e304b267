package report

import (
	"io"
	"sync"
	"time"
)

// The most that a [BatchWriter] holds back.
const (
	burstWindow = 5 * time.Millisecond
	burstSize   = 32 << 10
)

// BatchWriter joins writes that follow each other closely, since waking a pipe's reader twice for
// each task costs a quarter of a small one. A write after a pause goes at once.
// It must be flushed at the end.
type BatchWriter struct {
	Out io.Writer

	mu   sync.Mutex
	held []byte
	// window is set while writes are held.
	window *time.Timer
}

func (b *BatchWriter) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.window == nil {
		b.window = time.AfterFunc(burstWindow, b.flushOnTimer)
	} else if len(b.held)+len(data) <= burstSize {
		b.held = append(b.held, data...)
		return len(data), nil
	}
	b.flush()
	return b.Out.Write(data)
}

func (b *BatchWriter) flushOnTimer() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.held) == 0 {
		b.window = nil
		return
	}
	b.flush()
	b.window.Reset(burstWindow)
}

// Flush writes what is held.
func (b *BatchWriter) Flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flush()
}

func (b *BatchWriter) flush() {
	if len(b.held) > 0 {
		_, _ = b.Out.Write(b.held) // A lost reader must not stop a run half-way.
		b.held = b.held[:0]
	}
}

// Before returns a writer to other that first flushes b, so that both keep their order in one file.
func (b *BatchWriter) Before(other io.Writer) io.Writer { return afterBatch{b, other} }

type afterBatch struct {
	burst *BatchWriter
	out   io.Writer
}

func (w afterBatch) Write(data []byte) (int, error) {
	w.burst.Flush()
	return w.out.Write(data)
}
