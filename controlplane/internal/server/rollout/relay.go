package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/proto/link"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// mostRequests bounds what one worker can make the server wait for.
const mostRequests = 200_000

// unreachable says that a node could not be had.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// relay carries a worker's calls to the enrolled nodes of its rollout. Each has
// a goroutine of its own, so no node waits for another.
type relay struct {
	*session
	// ctx ends with [link.ErrDetached], which leaves calls running for the next worker.
	ctx     context.Context
	detach  func()
	release func() bool
	running sync.WaitGroup

	mu       sync.Mutex
	requests map[uint64]*request
	// fences holds the fencing number of each host that has been claimed.
	fences map[string]int64
	// claiming is held to store the claim of a delegate.
	claiming sync.Mutex
}

type request struct {
	number uint64
	cancel context.CancelFunc
	chunks chan *executorv1.ContentChunk
}

func newRelay(ctx context.Context, s *session, hosts *lineup) *relay {
	r := &relay{session: s, requests: map[uint64]*request{}, fences: map[string]int64{}}
	var cancel context.CancelCauseFunc
	r.ctx, cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	r.detach = func() { cancel(link.ErrDetached) }
	r.release = context.AfterFunc(ctx, r.detach)
	if hosts != nil {
		for _, host := range s.hostsAt(hosts.running) {
			r.fences[host.GetName()] = hosts.fence
		}
	}
	return r
}

func (r *relay) close() {
	r.release()
	r.detach()
	r.conn.Close()
	r.running.Wait()
}

// take serves a report, if it concerns a node.
func (r *relay) take(report *apiv1.WorkerReport) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.requests[report.GetRequest()]
	switch content := report.GetReport().(type) {
	case *apiv1.WorkerReport_Greet:
		r.start(report.GetRequest(), func(ctx context.Context, _ *request) (*apiv1.WorkerOrder, error) {
			client, _, err := r.reach(ctx, content.Greet)
			if err != nil {
				return nil, err
			}
			return &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Hello{Hello: fleet.Brief(client.Greeting())}}, nil
		})
	case *apiv1.WorkerReport_Call:
		r.start(report.GetRequest(), func(ctx context.Context, request *request) (*apiv1.WorkerOrder, error) {
			result, err := r.call(ctx, request, content.Call)
			return &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Result{Result: result}}, err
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

// start needs the lock.
func (r *relay) start(number uint64, serve func(context.Context, *request) (*apiv1.WorkerOrder, error)) {
	if r.requests[number] != nil || len(r.requests) == mostRequests {
		r.conn.Close()
		return
	}
	ctx, cancel := context.WithCancel(r.ctx)
	request := &request{number: number, cancel: cancel, chunks: make(chan *executorv1.ContentChunk, 1)}
	r.requests[number] = request
	r.running.Go(func() {
		defer cancel()
		answer, err := serve(ctx, request)
		r.mu.Lock()
		delete(r.requests, number)
		r.mu.Unlock()
		if r.ctx.Err() != nil { // The worker must not take the server's end for a failure of the task.
			return
		} else if err != nil {
			_, down := errors.AsType[unreachable](err)
			answer = &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Refusal_{Refusal: &apiv1.WorkerOrder_Refusal{Message: clip(err.Error(), longestName), Unreachable: down}}}
		}
		answer.Request = number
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

// reach returns a way to a node, while the lease is firm. No node can attach during an
// outage of the database, so one that the grace period has run out on then gets another.
func (r *relay) reach(ctx context.Context, node string) (client fleet.Link, fence int64, err error) {
	for {
		lapses := r.lapses.Load()
		client, fence, err = r.reachWithinGrace(ctx, node)
		if err == nil {
			return client, fence, r.awaitFirm(ctx)
		} else if r.lapses.Load() == lapses && !r.store.Transient(err) && r.firm() {
			return nil, 0, err
		} else if err := await(ctx, nil, retryInterval); err != nil {
			return nil, 0, err
		}
	}
}

func (r *relay) reachWithinGrace(ctx context.Context, node string) (client fleet.Link, fence int64, err error) {
	if fence = r.fenceOf(node); fence != 0 {
		if client = r.fleet.Reach(node); client != nil {
			return client, fence, nil
		}
	}
	grace := r.rollout.Policy.GetGrace().AsDuration()
	patient, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if fence == 0 {
		if fence, err = r.claimDelegate(ctx, patient, node); err != nil {
			return nil, 0, err
		}
	}
	if client, err = r.fleet.Await(patient, node); err == nil || ctx.Err() != nil {
		return client, fence, err
	} else if patient.Err() != nil {
		err = fmt.Errorf("the node was not connected within the grace period of %s", grace)
	}
	return nil, 0, unreachable{err}
}

func (r *relay) fenceOf(node string) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fences[node]
}

// claimDelegate adds a node to the wave's claims. It waits for another rollout only
// while patient lasts, since that one may be waiting for this.
func (r *relay) claimDelegate(ctx, patient context.Context, node string) (int64, error) {
	if !slices.Contains(r.roster.GetDelegates(), node) && !slices.Contains(names(r.roster.GetHosts()), node) || r.rollout.wave() == nil {
		return 0, fmt.Errorf("the node %s is not one of this rollout's; allow it with --delegates", node)
	}
	if found, err := r.fleet.Node(ctx, node); err != nil {
		return 0, unreachable{err}
	} else if found.Hold != nil {
		return 0, unreachable{fmt.Errorf("the node %s is held by %s: %s", node, found.Hold.By, found.Hold.Reason)}
	}
	for {
		changed := r.changed.watch()
		if fence, err := r.tryClaim(ctx, node); !errors.Is(err, errContended) {
			return fence, err
		}
		if await(patient, changed, pollInterval) != nil {
			return 0, unreachable{fmt.Errorf("another rollout kept the node %s for longer than the grace period", node)}
		}
	}
}

func (r *relay) tryClaim(ctx context.Context, node string) (fence int64, err error) {
	r.claiming.Lock()
	defer r.claiming.Unlock()
	if fence = r.fenceOf(node); fence != 0 {
		return fence, nil
	}
	if err := r.write(ctx, func(tx *sql.Tx) (err error) {
		fence, err = r.claim(ctx, tx, []string{node})
		return err
	}); err != nil {
		return 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fences[node] = fence
	return fence, nil
}
