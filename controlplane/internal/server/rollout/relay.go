package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/proto/crew"
	"github.com/musterfleet/muster/proto/link"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// mostRequests bounds what one worker can make the server wait for.
const mostRequests = 200_000

// relay carries a worker's calls to the enrolled nodes of its rollout. Each has
// a goroutine of its own, so no node waits for another.
type relay struct {
	*session
	// ctx ends with [link.ErrDetached], which leaves calls running for the next worker.
	ctx     context.Context
	detach  func()
	unwatch func() bool
	running sync.WaitGroup
	crew    crew.Crew

	mu       sync.Mutex
	requests map[uint64]*request
	// fences holds the fencing number of each host that has been claimed.
	fences map[string]int64
	// claiming is held to store the claim of a delegate.
	claiming sync.Mutex
}

type request struct {
	number uint64
	ctx    context.Context
	cancel context.CancelFunc
	chunks chan *executorv1.ContentChunk
}

func newRelay(ctx context.Context, s *session, hosts *lineup) *relay {
	r := &relay{session: s, requests: map[uint64]*request{}, fences: map[string]int64{}}
	var cancel context.CancelCauseFunc
	r.ctx, cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	r.detach = func() { cancel(link.ErrDetached) }
	r.unwatch = context.AfterFunc(ctx, r.detach)
	if hosts != nil {
		for _, host := range s.hostsAt(hosts.running) {
			r.fences[host.GetName()] = hosts.fence
		}
	}
	return r
}

func (r *relay) close() {
	r.unwatch()
	r.mu.Lock() // No request starts after this.
	r.detach()
	r.mu.Unlock()
	r.conn.Close()
	r.running.Wait()
}

// take serves a report, if it concerns a node. A call is only admitted: it must pass through the recorder.
func (r *relay) take(report *apiv1.WorkerReport) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.requests[report.GetRequest()]
	switch content := report.GetReport().(type) {
	case *apiv1.WorkerReport_Greet:
		r.start(r.admit(report.GetRequest()), func(request *request) (*apiv1.WorkerOrder, error) {
			client, _, err := r.reach(request.ctx, content.Greet)
			if err != nil {
				return nil, err
			}
			return &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Hello{Hello: fleet.Brief(client.Greeting())}}, nil
		})
	case *apiv1.WorkerReport_Call:
		admitted := r.admit(report.GetRequest())
		if !r.stale(content.Call) {
			return admitted == nil
		}
		r.start(admitted, func(*request) (*apiv1.WorkerOrder, error) {
			return &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Refusal_{Refusal: &apiv1.WorkerOrder_Refusal{Stale: true}}}, nil
		})
	case *apiv1.WorkerReport_Cancel:
		if known != nil {
			known.cancel()
		}
	case *apiv1.WorkerReport_Content:
		if known != nil && len(known.chunks) == 0 {
			known.chunks <- content.Content
		}
	default:
		return false
	}
	return true
}

// stale keeps a call out of the journal when it could not be sent: after a crash, its outcome would be unknown.
func (r *relay) stale(call *apiv1.WorkerReport_NodeCall) bool {
	if !call.GetRemembered() {
		return false
	}
	client := r.fleet.Reach(call.GetNode())
	return client == nil || client.Greeting().GetInstance() != call.GetInstance()
}

// release sends the calls whose records have been committed.
func (r *relay) release(calls []*apiv1.WorkerReport) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, report := range calls {
		r.start(r.requests[report.GetRequest()], func(request *request) (*apiv1.WorkerOrder, error) {
			result, err := r.call(request.ctx, request, report.GetCall())
			return &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Result{Result: result}}, err
		})
	}
}

// admit needs the lock. It returns nil, and drops the worker, for a request that no sound one would make.
func (r *relay) admit(number uint64) *request {
	if r.requests[number] != nil || len(r.requests) == mostRequests {
		r.conn.Close()
		return nil
	}
	request := &request{number: number, chunks: make(chan *executorv1.ContentChunk, 1)}
	request.ctx, request.cancel = context.WithCancel(r.ctx)
	r.requests[number] = request
	return request
}

// start needs the lock.
func (r *relay) start(request *request, serve func(*request) (*apiv1.WorkerOrder, error)) {
	if request == nil || r.ctx.Err() != nil {
		return
	}
	r.crew.Go(&r.running, func() {
		defer request.cancel()
		answer, err := serve(request)
		r.mu.Lock()
		delete(r.requests, request.number)
		r.mu.Unlock()
		if r.ctx.Err() != nil { // The worker must not take the server's end for a failure of the task.
			return
		} else if err != nil {
			_, down := errors.AsType[unreachable](err)
			answer = &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Refusal_{Refusal: &apiv1.WorkerOrder_Refusal{Message: clip(err.Error(), longestName), Unreachable: down}}}
		}
		answer.Request = request.number
		r.send(answer)
	})
}

// ownsCall keeps a rollout from fetching or dropping the results of another.
func ownsCall(rollout, call string) bool { return strings.HasPrefix(call, rollout+".") }

// call sends a call again each time that its node returns. The executor knows it by its id, and runs it once.
func (r *relay) call(ctx context.Context, request *request, wanted *apiv1.WorkerReport_NodeCall) (*executorv1.Result, error) {
	call := wanted.GetCall()
	if !ownsCall(r.id, call.GetId()) {
		return nil, errors.New("the call belongs to another rollout")
	}
	for {
		client, fence, err := r.reach(ctx, wanted.GetNode())
		if _, down := errors.AsType[unreachable](err); down {
			return nil, unreachable{fmt.Errorf("outcome unknown: %w", err)}
		} else if err != nil {
			return nil, err
		} else if client.Greeting().GetInstance() != wanted.GetInstance() {
			return nil, errors.New("outcome unknown: the executor that was running the task has gone")
		}
		call.Fence = uint64(fence)
		result, err := client.Call(ctx, call, r.hooks(request))
		if _, broken := errors.AsType[*link.BrokenError](err); !broken {
			return result, err
		}
	}
}

func (r *relay) hooks(request *request) link.Hooks {
	return link.Hooks{
		Output: func(output *executorv1.Output) {
			r.send(&apiv1.WorkerOrder{Request: request.number, Order: &apiv1.WorkerOrder_Output{Output: output}})
		},
		Read: func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
			wanted := &executorv1.ContentRequest{Sha256: sha256, Offset: uint64(offset), Length: uint32(length)}
			r.send(&apiv1.WorkerOrder{Request: request.number, Order: &apiv1.WorkerOrder_ContentRequest{ContentRequest: wanted}})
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
