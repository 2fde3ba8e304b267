package module

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// capture keeps one output of a command, up to the limit.
type capture struct {
	kept  bytes.Buffer
	live  func([]byte)
	abort context.CancelCauseFunc
}

func (n *Node) capture(channel executorv1.Channel, live bool, abort context.CancelCauseFunc) *capture {
	c := &capture{abort: abort}
	if live && n.call.GetStreamOutput() && n.services.Output != nil {
		c.live = func(text []byte) { n.services.Output(channel, text) }
	}
	return c
}

func (c *capture) Write(text []byte) (int, error) {
	if c.kept.Len()+len(text) > MaxOutputSize {
		err := fmt.Errorf("the command printed more than the limit of %d MiB; redirect its output to a file",
			MaxOutputSize>>20)
		c.abort(err)
		return 0, err
	}
	if c.live != nil {
		c.live(text)
	}
	return c.kept.Write(text)
}

// outputPipe carries one output of a command.
type outputPipe struct {
	readEnd, writeEnd *os.File
	drained           chan struct{}
}

func pipeInto(to io.Writer) (*outputPipe, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &outputPipe{readEnd: readEnd, writeEnd: writeEnd, drained: make(chan struct{})}
	go func() {
		defer close(p.drained)
		defer readEnd.Close()
		_, _ = io.Copy(to, readEnd) // It ends early at the limit of size, and at the deadline.
	}()
	return p, nil
}

// close waits for the command's children to close the pipe too, but not past the deadline.
func (p *outputPipe) close(deadline time.Time) {
	_ = p.writeEnd.Close()
	_ = p.readEnd.SetReadDeadline(deadline) // It may have been drained already.
	<-p.drained
}
