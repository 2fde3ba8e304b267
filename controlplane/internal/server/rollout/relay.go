package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	// mostRequests bounds what one worker can make the server wait for.
	mostRequests = 200_000
	// withdrawPatience is how long a cancellation waits for a node that is away.
	withdrawPatience = 20 * time.Second
)

var errNeverArrived = fmt.Errorf("%w before it reached the node", context.Canceled)

// relay carries a worker's calls to the enrolled nodes of its rollout. Each has
// a goroutine of its own, so no node waits for another.
type relay struct {
	session   *session
	orders    *orders
	recorder  *recorder
	observers *observers
	// ctx ends with [execstream.ErrDetached], which leaves calls running for the next worker.
	ctx     context.Context
	detach  func()
	unwatch func() bool
	running sync.WaitGroup

	mu       sync.Mutex
	requests map[string]*request
}

// request is a call that the worker waits for.
type request struct {
	wanted *workerv1.NodeCall
	ctx    context.Context
	cancel context.CancelFunc
	chunks chan *executorv1.ContentChunk
	// sent is set once the call may have reached its node.
	sent bool
	// fence is the last that it was sent with, or else that of the claim on its node.
	fence int64
}

func (r *request) id() string   { return r.wanted.GetCall().GetId() }
func (r *request) node() string { return r.wanted.GetRecord().GetNode() }

func newRelay(s *session, out *orders, recorder *recorder) *relay {
	r := &relay{session: s, orders: out, recorder: recorder, requests: map[string]*request{}}
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(s.ctx))
	r.ctx = ctx
	r.detach = func() { cancel(execstream.ErrDetached) }
	r.unwatch = context.AfterFunc(s.ctx, r.detach)
	r.observers = newObservers(s.driver.fleet.Reach)
	r.running.Go(func() { r.observers.watch(ctx, out) })
	return r
}

func (r *relay) close() {
	r.unwatch()
	r.mu.Lock() // No request starts after this.
	r.detach()
	r.mu.Unlock()
	r.running.Wait()
}

// take serves a report if it concerns a call.
func (r *relay) take(report *workerv1.Report) (served bool, err error) {
	switch content := report.GetReport().(type) {
	case *workerv1.Report_Call:
		return true, r.admit(content.Call)
	case *workerv1.Report_Cancel:
		if known := r.find(content.Cancel); known != nil {
			known.cancel()
		}
	case *workerv1.Report_Content:
		if known := r.find(content.Content.GetCallId()); known != nil && len(known.chunks) == 0 {
			known.chunks <- content.Content
		}
	default:
		return false, nil
	}
	return true, nil
}

func (r *relay) find(id string) *request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests[id]
}

// ownsCall keeps a rollout from fetching or dropping the results of another.
func ownsCall(rollout, call string) bool { return strings.HasPrefix(call, rollout+".") }

// admit has a new call journaled once its node is there. Until then it must stay out
// of the journal, where after a crash it would pass for one that may have run.
func (r *relay) admit(wanted *workerv1.NodeCall) error {
	s := r.session
	request := &request{
		wanted: wanted,
		chunks: make(chan *executorv1.ContentChunk, 1),
		sent:   wanted.GetRecord().GetInstance() != "",
	}
	r.mu.Lock()
	sound := r.requests[request.id()] == nil && len(r.requests) < mostRequests && ownsCall(s.driver.id, request.id())
	if !sound || wanted.GetRecord() == nil {
		r.mu.Unlock()
		return errOutOfTurn
	}
	request.fence = s.waveHosts.Load().fenceOf(request.node())
	request.ctx, request.cancel = context.WithCancel(r.ctx)
	r.requests[request.id()] = request
	r.mu.Unlock()

	s.delegations.begin(s.waveHosts.Load(), request.node(), wanted.GetAttempt())
	if request.sent {
		r.start(request, r.deliver)
	} else if client := s.reachAtOnce(request.node()); client != nil {
		r.record(request, client)
	} else {
		r.start(request, r.awaitNode)
	}
	return nil
}

func (r *relay) awaitNode(request *request) {
	client, _, err := r.session.reach(request.ctx, request.node(), r.session.patience(request.wanted.GetImpatient()))
	if err != nil {
		r.answer(request, nil, err)
		return
	}
	r.record(request, client)
}

// record hands the call to the recorder, which releases it once its record has been committed.
func (r *relay) record(request *request, client fleet.Link) {
	stored := request.wanted.GetRecord()
	stored.Instance = client.Greeting().GetInstance()
	call, err := proto.Marshal(stored)
	if err != nil {
		r.session.end(workerLost{err})
		return
	}
	encoded, err := proto.Marshal(
		&journalv1.Record{Id: request.wanted.GetAttempt(), Record: &journalv1.Record_Call{Call: call}})
	if err != nil {
		r.session.end(workerLost{err})
		return
	}
	r.recorder.enqueue(queued{record: encoded, call: request})
}

// sendCommitted sends the calls whose records have been committed.
func (r *relay) sendCommitted(requests []*request) {
	for _, request := range requests {
		r.start(request, r.deliver)
	}
}

func (r *relay) start(request *request, serve func(*request)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.running.Go(func() { serve(request) })
	}
}

func (r *relay) deliver(request *request) {
	result, err := r.call(request)
	if err != nil && request.sent && request.ctx.Err() != nil && r.ctx.Err() == nil {
		result, err = r.withdraw(request)
	}
	if err != nil && request.sent && !errors.Is(err, errNeverArrived) && !errors.Is(err, calls.ErrExecutorGone) {
		r.giveUp(request)
	}
	r.answer(request, result, err)
}

// giveUp notes a call that may be running still. One that is only detached is for the next worker to collect, if there
// is one.
func (r *relay) giveUp(request *request) {
	d := r.session.driver
	call := abandonedCall{
		node:     request.node(),
		id:       request.id(),
		instance: request.wanted.GetRecord().GetInstance(),
		fence:    request.fence,
	}
	if r.ctx.Err() != nil {
		d.detached.Store(call.id, call)
	} else if err := d.abandon(r.ctx, call); err != nil {
		r.session.end(err)
	}
}

// call sends a call again each time that its node returns. The executor knows it by its id, and runs it once.
func (r *relay) call(request *request) (*executorv1.Result, error) {
	call := request.wanted.GetCall()
	hooks := r.hooks(request)
	for {
		client, fence, err := r.reachInstance(request.ctx, request, r.session.grace)
		if err != nil {
			return nil, err
		}
		if request.ctx.Err() != nil {
			return nil, context.Cause(request.ctx)
		}
		call.Fence = uint64(fence)
		request.fence = fence
		request.sent = true
		result, err := client.Call(request.ctx, call, hooks)
		if len(result.GetObserved()) > 0 {
			r.observers.add(request.node(), client, time.Now())
		}
		if _, broken := errors.AsType[*execstream.BrokenError](err); !broken {
			return result, err
		}
	}
}

// reachInstance returns the way to the one executor that may run the call.
func (r *relay) reachInstance(
	ctx context.Context, request *request, patience time.Duration,
) (fleet.Link, int64, error) {
	client, fence, err := r.session.reach(ctx, request.node(), patience)
	if _, down := errors.AsType[unreachable](err); down && request.sent {
		return nil, 0, unreachable{fmt.Errorf("outcome unknown: %w", err)}
	}
	if err != nil {
		return nil, 0, err
	}
	if client.Greeting().GetInstance() != request.wanted.GetRecord().GetInstance() {
		return nil, 0, calls.ErrExecutorGone
	}
	return client, fence, nil
}

// withdraw cancels a call that may be running, and whose node did not hear of the cancellation.
func (r *relay) withdraw(request *request) (*executorv1.Result, error) {
	client, fence, err := r.reachInstance(r.ctx, request, min(r.session.grace, withdrawPatience))
	if err != nil {
		return nil, err
	}
	result, err := cancelCall(r.ctx, client, request.id(), fence)
	if calls.NeverArrived(result) {
		client.Acknowledge(request.id())
		return nil, errNeverArrived
	}
	return result, err
}

func (r *relay) answer(request *request, result *executorv1.Result, err error) {
	request.cancel()
	r.mu.Lock()
	delete(r.requests, request.id())
	r.mu.Unlock()
	if r.ctx.Err() != nil { // The worker must not take the server's end for a failure of the task.
		return
	}
	order := &workerv1.Order{CallId: request.id(), Order: &workerv1.Order_Result{Result: result}}
	if err != nil {
		refusal := refusalOf(err)
		refusal.Sent = request.sent
		order.Order = &workerv1.Order_Refusal{Refusal: refusal}
	}
	r.orders.Put(order)
}

func refusalOf(err error) *workerv1.Refusal {
	_, down := errors.AsType[unreachable](err)
	return &workerv1.Refusal{Message: clip(err.Error(), longestName), Unreachable: down}
}

func (r *relay) hooks(request *request) execstream.Hooks {
	return execstream.Hooks{
		Output: func(output *executorv1.Output) {
			r.orders.Put(&workerv1.Order{CallId: request.id(), Order: &workerv1.Order_Output{Output: output}})
		},
		Read: func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
			wanted := &executorv1.ContentRequest{Sha256: sha256, Offset: uint64(offset), Length: uint32(length)}
			r.orders.Put(
				&workerv1.Order{CallId: request.id(), Order: &workerv1.Order_ContentRequest{ContentRequest: wanted}})
			select {
			case chunk := <-request.chunks:
				if chunk.GetError() != "" {
					return nil, errors.New(chunk.GetError())
				}
				return chunk.GetData(), nil
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		},
	}
}
