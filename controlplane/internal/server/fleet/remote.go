package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/proto/execstream"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// relayRest keeps a caller from spinning while news of a lost node is on its way.
	relayRest = 100 * time.Millisecond
	// acknowledgeEvery gathers acknowledgements, which only free memory on a node.
	acknowledgeEvery = 200 * time.Millisecond
	relayPatience    = 10 * time.Second
)

// peerReplica is another replica, for as long as one stream tells of its attachments.
type peerReplica struct {
	relay apiv1.RelayServiceClient
	// attachments is guarded by the fleet's lock.
	attachments map[string]*remote

	mu   sync.Mutex
	held []*apiv1.AcknowledgeRequest_Held
}

// remote is a node that is attached to another replica.
type remote struct {
	holder     *peerReplica
	attachment *apiv1.Seat
	// heard tells the newer attachment, when two replicas believe that they have the node.
	heard time.Time
}

// Follow keeps track of the nodes that another replica holds, until ctx ends.
func (f *Fleet) Follow(ctx context.Context, conn *grpc.ClientConn) {
	for ctx.Err() == nil {
		h := &peerReplica{relay: apiv1.NewRelayServiceClient(conn), attachments: map[string]*remote{}}
		err := f.follow(ctx, h)
		f.mu.Lock()
		delete(f.holders, h)
		f.mu.Unlock()
		f.log.Debug("a replica is out of reach", "replica", conn.Target(), "cause", err)
		waitBeforeRetry(ctx)
	}
}

func waitBeforeRetry(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(relayRest):
	}
}

func (f *Fleet) follow(ctx context.Context, h *peerReplica) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, err := h.relay.WatchSeats(ctx, &apiv1.WatchSeatsRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	go h.acknowledge(ctx)
	for {
		change, err := changes.Recv()
		if err != nil {
			return err
		}
		f.note(h, change)
	}
}

func (f *Fleet) note(h *peerReplica, change *apiv1.WatchSeatsResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holders[h] = true
	var heard time.Time
	if change.GetNews() {
		heard = time.Now()
	}
	for _, theirs := range change.GetSeats() {
		if theirs.GetHello() == nil {
			delete(h.attachments, theirs.GetNode())
			continue
		}
		h.attachments[theirs.GetNode()] = &remote{holder: h, attachment: theirs, heard: heard}
		if ours := f.attachments[theirs.GetNode()]; ours != nil {
			ours.notify()
			if ours.connection != nil && change.GetNews() {
				ours.connection.end(errReplaced)
			}
		}
	}
}

// onOtherReplica needs the lock.
func (f *Fleet) onOtherReplica(name string) (newest *remote) {
	for h := range f.holders {
		if r := h.attachments[name]; r != nil && (newest == nil || r.heard.After(newest.heard)) {
			newest = r
		}
	}
	return newest
}

func (r *remote) Greeting() *executorv1.Hello { return r.attachment.GetHello() }

func (r *remote) Acknowledge(id string) {
	r.holder.mu.Lock()
	defer r.holder.mu.Unlock()
	r.holder.held = append(r.holder.held, &apiv1.AcknowledgeRequest_Held{Node: r.attachment.GetNode(), CallId: id})
}

func (h *peerReplica) acknowledge(ctx context.Context) {
	for ticks := time.Tick(acknowledgeEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		h.mu.Lock()
		held := h.held
		h.held = nil
		h.mu.Unlock()
		if len(held) > 0 {
			_, _ = h.relay.Acknowledge(ctx,
				&apiv1.AcknowledgeRequest{Results: held}) // As if the node's own stream had broken.
		}
	}
}

// Call does what [execstream.Client.Call] does, through the replica that holds the node.
func (r *remote) Call(ctx context.Context, call *executorv1.Call, hooks execstream.Hooks) (*executorv1.Result, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// The stream outlives a cancellation, to hear how the call ended.
	carrying, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	stream := &relayStream{}
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), execstream.ErrDetached) {
			end()
			return
		}
		time.AfterFunc(relayPatience, end)
		stream.send(&apiv1.RelayFrame{
			Control: &executorv1.ControlFrame{Frame: &executorv1.ControlFrame_Cancel{Cancel: &executorv1.Cancel{}}},
		})
	})()
	result, err := stream.forward(carrying, r, call, hooks)
	if err == nil {
		return result, nil
	}
	waitBeforeRetry(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, &execstream.BrokenError{
		Sent:   true,
		Reason: "the connection through another replica was lost: " + err.Error(),
	}
}

// relayStream is the stream of one call.
type relayStream struct {
	sending sync.Mutex
	stream  apiv1.RelayService_RelayCallClient
}

// send leaves failures to the receiving side, which learns their cause.
func (s *relayStream) send(frame *apiv1.RelayFrame) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.stream != nil {
		_ = s.stream.Send(frame)
	}
}

func (s *relayStream) open(ctx context.Context, r *remote, call *executorv1.Call) (err error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.stream, err = r.holder.relay.RelayCall(ctx)
	if err != nil {
		return err
	}
	return s.stream.Send(&apiv1.RelayFrame{
		Node:     r.attachment.GetNode(),
		Instance: r.Greeting().GetInstance(),
		Control:  &executorv1.ControlFrame{Frame: &executorv1.ControlFrame_Call{Call: call}},
	})
}

func (s *relayStream) forward(
	ctx context.Context, r *remote, call *executorv1.Call, hooks execstream.Hooks,
) (*executorv1.Result, error) {
	if err := s.open(ctx, r, call); err != nil {
		return nil, err
	}
	for {
		frame, err := s.stream.Recv()
		switch {
		case err != nil || frame.GetResult() != nil:
			return frame.GetResult(), err
		case frame.GetOutput() != nil:
			hooks.Output(frame.GetOutput())
		case frame.GetContentRequest() != nil:
			s.send(&apiv1.RelayFrame{
				Control: &executorv1.ControlFrame{
					Frame: &executorv1.ControlFrame_Content{Content: hooks.Chunk(ctx, frame.GetContentRequest())},
				},
			})
		}
	}
}
