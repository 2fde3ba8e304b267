package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// seatsPerFrame keeps the list of a large fleet in frames of a modest size.
const seatsPerFrame = 2000

// Relay serves the other replicas.
type Relay struct {
	apiv1.UnimplementedRelayServiceServer
	*Fleet
}

// watcher holds the attachments that have changed since a replica was last told. The fleet's lock guards them.
type watcher struct {
	changed map[string]bool
	wake    chan struct{}
}

// announce needs the lock.
func (f *Fleet) announce(name string) {
	for w := range f.watchers {
		w.changed[name] = true
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

// WatchSeats implements the gRPC service.
func (r Relay) WatchSeats(_ *apiv1.WatchSeatsRequest, stream apiv1.RelayService_WatchSeatsServer) error {
	w := &watcher{changed: map[string]bool{}, wake: make(chan struct{}, 1)}
	r.mu.Lock()
	r.watchers[w] = true
	attachments := r.describe(slices.Collect(maps.Keys(r.attachments)))
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, w)
	}()
	for news := false; ; news = true {
		for some := range slices.Chunk(attachments, seatsPerFrame) {
			if err := stream.Send(&apiv1.WatchSeatsResponse{Seats: some, News: news}); err != nil {
				return err
			}
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-w.wake:
		}
		r.mu.Lock()
		attachments = r.describe(slices.Collect(maps.Keys(w.changed)))
		w.changed = map[string]bool{}
		r.mu.Unlock()
	}
}

// describe needs the lock.
func (f *Fleet) describe(names []string) []*apiv1.Seat {
	attachments := make([]*apiv1.Seat, len(names))
	for i, name := range names {
		attachments[i] = (&apiv1.Seat{Node: name})
		if f.here(name) != nil {
			c := f.here(name)
			attachments[i].Hello = c.client.Hello
			attachments[i].Address = c.address
		}
	}
	return attachments
}

// RelayCall implements the gRPC service.
func (r Relay) RelayCall(stream apiv1.RelayService_RelayCallServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	client := r.Client(first.GetNode())
	if client == nil || client.Hello.GetInstance() != first.GetInstance() {
		return status.Error(codes.Unavailable, "that executor is not attached here")
	}
	ctx, end := context.WithCancelCause(context.Background())
	defer end(execstream.ErrDetached)
	carried := &carriedCall{stream: stream, chunks: make(chan *executorv1.ContentChunk, 1)}
	defer carried.close()
	go carried.listen(end)
	result, err := client.Call(ctx, first.GetControl().GetCall(),
		execstream.Hooks{Read: carried.read, Output: carried.output})
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	return carried.send(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: result}})
}

// carriedCall is another replica's call on a node of this one.
type carriedCall struct {
	stream  apiv1.RelayService_RelayCallServer
	chunks  chan *executorv1.ContentChunk
	sending sync.Mutex
	closed  bool
}

// listen leaves the call running if the caller goes away without cancelling it.
func (c *carriedCall) listen(end context.CancelCauseFunc) {
	for {
		frame, err := c.stream.Recv()
		switch control := frame.GetControl(); {
		case err != nil:
			end(execstream.ErrDetached)
			return
		case control.GetCancel() != nil:
			end(context.Canceled)
		case control.GetContent() != nil && len(c.chunks) == 0:
			c.chunks <- control.GetContent()
		}
	}
}

func (c *carriedCall) send(frame *executorv1.NodeFrame) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.closed {
		return errClosed
	}
	return c.stream.Send(frame)
}

// close keeps late output from a stream whose handler has returned.
func (c *carriedCall) close() {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.closed = true
}

func (c *carriedCall) output(output *executorv1.Output) {
	_ = c.send(
		&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Output{Output: output}}) // Listen finds a broken stream.
}

func (c *carriedCall) read(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
	wanted := &executorv1.ContentRequest{Sha256: sha256, Offset: uint64(offset), Length: uint32(length)}
	_ = c.send(
		&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_ContentRequest{ContentRequest: wanted}}) // As in output.
	select {
	case chunk := <-c.chunks:
		if chunk.GetError() != "" {
			return nil, errors.New(chunk.GetError())
		}
		return chunk.GetData(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Acknowledge implements the gRPC service.
func (r Relay) Acknowledge(_ context.Context, request *apiv1.AcknowledgeRequest) (*apiv1.AcknowledgeResponse, error) {
	for _, held := range request.GetResults() {
		if client := r.Client(held.GetNode()); client != nil {
			client.Acknowledge(held.GetCallId())
		}
	}
	return &apiv1.AcknowledgeResponse{}, nil
}

// RecheckNodes implements the gRPC service.
func (r Relay) RecheckNodes(ctx context.Context, _ *apiv1.RecheckNodesRequest) (*apiv1.RecheckNodesResponse, error) {
	return &apiv1.RecheckNodesResponse{}, r.recheck(ctx)
}

// recheck cuts off the nodes that another replica has revoked.
func (f *Fleet) recheck(ctx context.Context) error {
	f.revoking.Lock()
	defer f.revoking.Unlock()
	defer f.revocations.Add(1)
	nodes, err := f.Nodes(ctx, "")
	if err != nil {
		return err
	}
	keys := make(map[string]enrolment.Fingerprint, len(nodes))
	for _, node := range nodes {
		keys[node.Name] = node.key
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, s := range f.attachments {
		if s.connection != nil && s.connection.key != keys[name] {
			s.connection.end(errRevoked)
		}
		if keys[name] == "" {
			s.notify()
		}
	}
	return nil
}
