package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	// mostWorkers is how many may be lost in a row, without getting any further.
	mostWorkers = 3
	// cancelPatience is how long a cancelled worker has to say how its hosts stand.
	cancelPatience = 45 * time.Second
	longestReason  = 16 << 10
)

// workerLost says that a worker exited without calling End, or must be ended.
type workerLost struct{ error }

// errOutOfTurn answers a request that no sound worker makes.
var errOutOfTurn = workerLost{errors.New("it has asked for something out of turn")}

// session is the life of one worker, and serves it.
type session struct {
	assignmentServer
	driver *driver
	// ctx ends with the session, and end ends it. The cause is errEnded if the worker has called End.
	ctx    context.Context
	end    context.CancelCauseFunc
	ending atomic.Pointer[workerv1.EndRequest]
	grace  time.Duration
	// resumed is set if an earlier worker has been at work, so that nodes may be on their way back.
	resumed bool
	// template is the one that the rollout was launched from, if any.
	template string

	waveHosts   atomic.Pointer[waveHosts]
	delegations delegations
	// One request at a time may move the rollout, store files, or claim or release a delegate.
	scheduling, keeping, claiming sync.Mutex
	// streaming is set once the worker has opened its one stream.
	streaming atomic.Bool
}

var errEnded = errors.New("the worker has ended")

// waveHosts is the hosts that a rollout has claimed now.
type waveHosts struct {
	// wave is the index of the one that the log's entries belong to.
	wave uint32
	// positions finds a host by the name that events give it.
	positions map[string]int
	// fences holds, by host, the number that its calls carry.
	fences map[string]int64
	// delegates is the same for the other nodes that its tasks are using now, under the lock.
	delegates map[string]int64
	mu        sync.RWMutex
}

func newWaveHosts(hosts *roster, wave uint32, names []string, fence int64) *waveHosts {
	l := &waveHosts{
		wave: wave, positions: make(map[string]int, len(names)),
		fences: make(map[string]int64, len(names)), delegates: map[string]int64{},
	}
	for _, name := range names {
		l.fences[name] = fence
		if host := hosts.host(name); host != nil {
			l.positions[host.GetShown()] = hosts.positions[name]
		}
	}
	return l
}

func (l *waveHosts) fenceOf(node string) int64 {
	if fence := l.fences[node]; fence != 0 {
		return fence
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.delegates[node]
}

func (l *waveHosts) empty() bool { return len(l.fences) == 0 }

func (s *session) setWaveHosts(wave uint32, names []string, fence int64) {
	s.waveHosts.Store(newWaveHosts(s.driver.roster.Load(), wave, names, fence))
}

// work has a worker carry out a job, and replaces one that is lost. Claimed is nil unless the job has its hosts
// already.
func (d *driver) work(ctx context.Context, job workerv1.Job, claimed *waveHosts) (*workerv1.EndRequest, error) {
	var lastWave uint32
	for lost := 0; ; {
		r, err := load(ctx, d.store.Reader, d.id)
		if err != nil {
			return nil, err
		}
		ending, err := d.serve(ctx, r, job, claimed)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if _, refused := errors.AsType[runRefused](err); refused {
			return &workerv1.EndRequest{Error: err.Error()}, d.abandonDetached(ctx)
		}
		if _, isLost := errors.AsType[workerLost](err); !isLost {
			return ending, err
		}
		d.log.Warn("a rollout's worker was lost", "rollout", d.id, "error", err)
		if r.CurrentWave != lastWave {
			lost = 0
			lastWave = r.CurrentWave
		}
		lost++
		if lost == mostWorkers {
			fault := fmt.Sprintf("the process that runs the project was lost %d times: %s", lost, err)
			return &workerv1.EndRequest{Error: fault}, d.abandonDetached(ctx)
		}
	}
}

// abandonDetached gives up the calls of lost workers, now that no other will collect them.
func (d *driver) abandonDetached(ctx context.Context) error {
	var left []abandonedCall
	for _, call := range d.detached.Range {
		left = append(left, call.(abandonedCall))
	}
	d.detached.Clear()
	return d.abandon(ctx, left...)
}

// serve returns when a new worker has ended, has drained, or is lost.
func (d *driver) serve(
	ctx context.Context, r progress, job workerv1.Job, claimed *waveHosts,
) (*workerv1.EndRequest, error) {
	assignment, err := d.assign(ctx, r, job)
	if err != nil {
		return nil, err
	}
	if err := d.dropLooseChunks(ctx); err != nil {
		return nil, err
	}
	s := &session{
		assignmentServer: assignmentServer{manager: d.Manager, project: r.ProjectId, assignment: assignment},
		driver:           d,
		grace:            r.Policy.GetGrace().AsDuration(),
		resumed:          len(r.Plays) > 0,
		template:         r.Launch.GetTemplate(),
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	defer s.end(nil)
	s.waveHosts.Store(cmp.Or(claimed, newWaveHosts(nil, r.CurrentWave, nil, 0)))
	err = d.launcher.serve(s.ctx, s.end, run{id: d.id, team: d.team}, s)
	if errors.Is(err, errEnded) {
		return s.ending.Load(), nil
	}
	return nil, err
}

// End implements the gRPC service.
func (s *session) End(_ context.Context, request *workerv1.EndRequest) (*workerv1.EndResponse, error) {
	request.Error = clip(request.GetError(), longestReason)
	s.ending.CompareAndSwap(nil, request)
	s.end(errEnded)
	return &workerv1.EndResponse{}, nil
}

// schedule is [session.poll] for a request that moves the rollout from one wave to the next.
func (s *session) schedule(
	ctx context.Context, step func(r progress, changed <-chan struct{}) (done bool, err error),
) error {
	if s.assignment.GetJob() != workerv1.Job_JOB_RUN {
		return errOutOfTurn
	}
	s.scheduling.Lock()
	defer s.scheduling.Unlock()
	return s.poll(ctx, step)
}

// poll takes step from the stored row until it is done. An outage of the database is waited
// out, so that the worker, and the tasks that it runs over SSH, live through it.
func (s *session) poll(
	ctx context.Context, step func(r progress, changed <-chan struct{}) (done bool, err error),
) error {
	d := s.driver
	for {
		err := d.persist(ctx, func(again bool) error {
			// A commit whose answer was lost may have happened.
			if again {
				if err := d.refreshRoster(ctx); err != nil {
					return err
				}
			}
			changed := d.changed.watch()
			r, err := load(ctx, d.store.Reader, d.id)
			if err != nil {
				return err
			}
			done, err := step(r, changed)
			if err == nil && !done {
				return errContended
			}
			return err
		})
		if !errors.Is(err, errContended) {
			return err
		}
	}
}
