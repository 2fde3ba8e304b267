package executor

import (
	"context"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// transferPatience is how long a call waits for content, across the restart of a server.
const transferPatience = 10 * time.Minute

// session is one stream from a control plane.
type session struct {
	stream  execstream.NodeStream
	sending sync.Mutex
}

// Session implements the gRPC service.
func (e *Executor) Session(stream executorv1.ExecutorService_SessionServer) error {
	return e.Serve(stream)
}

// Serve takes calls from a stream until it ends.
func (e *Executor) Serve(stream execstream.NodeStream) error {
	s := &session{stream: stream}
	s.send(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Hello{Hello: &executorv1.Hello{
		ProtocolVersion: execstream.ProtocolVersion, Instance: e.instance,
		Os: runtime.GOOS, Arch: runtime.GOARCH, Modules: slices.Sorted(maps.Keys(e.modules)),
	}}})
	for {
		frame, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		e.forget(frame.GetAcknowledged())
		switch frame := frame.GetFrame().(type) {
		case *executorv1.ControlFrame_Call:
			e.accept(s, frame.Call)
		case *executorv1.ControlFrame_Cancel:
			e.cancel(frame.Cancel.GetCallId())
		case *executorv1.ControlFrame_Content:
			e.deliver(frame.Content)
		}
	}
}

// send ignores a broken stream: results are held, and asked for again.
func (s *session) send(frame *executorv1.NodeFrame) {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.stream.Send(frame)
}

func (s *session) sendResult(result *executorv1.Result) {
	s.send(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: result}})
}

// fetch asks the control plane for one range of a call's content, and asks again
// whenever the call is repeated, since a request may have been lost with its stream.
func (e *Executor) fetch(ctx context.Context, c *call, request *executorv1.ContentRequest) ([]byte, error) {
	arrival := make(chan *executorv1.ContentChunk, 1)
	e.mu.Lock()
	if c.awaited == nil {
		c.awaited = map[uint64]chan *executorv1.ContentChunk{}
	}
	c.awaited[request.GetOffset()] = arrival
	e.mu.Unlock()
	for {
		e.mu.Lock()
		if c.repeated == nil {
			c.repeated = make(chan struct{})
		}
		s, repeated := c.session, c.repeated
		e.mu.Unlock()

		s.send(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_ContentRequest{ContentRequest: request}})
		select {
		case chunk := <-arrival:
			if chunk.GetError() != "" {
				return nil, errors.New(chunk.GetError())
			}
			return chunk.GetData(), nil
		case <-repeated:
		case <-time.After(transferPatience):
			return nil, errors.New("the connection was lost during the transfer")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (e *Executor) deliver(chunk *executorv1.ContentChunk) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c, ok := e.calls[chunk.GetCallId()]; ok {
		if arrival, awaited := c.awaited[chunk.GetOffset()]; awaited {
			delete(c.awaited, chunk.GetOffset())
			arrival <- chunk
		}
	}
}

// liveOutput sends what a call's commands print.
type liveOutput struct {
	callID string
	send   func(*executorv1.NodeFrame)

	mu   sync.Mutex
	open []executorv1.Channel
}

func (o *liveOutput) write(channel executorv1.Channel, text []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.open, channel) {
		o.open = append(o.open, channel)
	}
	// Masking rewrites the frame, and the caller still needs its bytes.
	o.emit(&executorv1.Output{Channel: channel, Text: slices.Clone(text)})
}

// end makes the masker release what it held back in case a secret followed.
func (o *liveOutput) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, channel := range o.open {
		o.emit(&executorv1.Output{Channel: channel, Last: true})
	}
}

func (o *liveOutput) emit(output *executorv1.Output) {
	output.CallId = o.callID
	o.send(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Output{Output: output}})
}
