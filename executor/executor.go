// Package executor runs modules on a node, for a control plane at the other end
// of one stream.
package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

var errCancelled = errors.New("the task was cancelled")

// Executor runs each call at most once, and holds its result until that is
// acknowledged. Calls outlive the stream that brought them.
type Executor struct {
	executorv1.UnimplementedExecutorServiceServer

	// processors is nil where the executor shares its process.
	processors *oneProcessor

	instance string
	modules  map[string]module.Module
	secrets  *mask.Set
	locks    module.Locks
	children *children
	// room has a place for each call that the limit on open files lets run.
	room     *semaphore.Weighted
	programs programs
	running  sync.WaitGroup
	// startCommand may be nil. It is set before the first call.
	startCommand module.Starter
	// directory, if set, names the working directory of calls. It is set before the first call.
	directory string

	mu     sync.Mutex
	calls  map[string]*call
	fence  uint64
	closed bool
	// finished is when a call last ended, or zero if none has since [Executor.ReleaseIdle].
	finished time.Time
	// watching is set while a timer is due to look for results that have expired.
	watching bool
}

// call is the state of one call, guarded by the executor's mutex.
type call struct {
	sending sync.Mutex

	id     string
	cancel context.CancelCauseFunc
	// ended closes when it has a result, and cancelled says whether it was cut short.
	ended     chan struct{}
	cancelled bool
	// session is where its frames go: the last one that asked for it.
	session *session
	// repeated, if anybody waits for it, is closed when the call is asked for again.
	repeated chan struct{}
	result   *executorv1.Result
	// finished is when it got its result, for as long as that has not expired.
	finished time.Time
	// awaited holds, by offset, the content requests that are yet to be answered.
	awaited map[uint64]chan *executorv1.ContentChunk
}

// New returns an executor of the given modules. Secrets is the set that the
// interceptors of its stream fill.
func New(modules []module.Module, secrets *mask.Set) *Executor {
	e := &Executor{
		instance: rand.Text(),
		modules:  map[string]module.Module{},
		secrets:  secrets,
		children: newChildren(secrets),
		room:     semaphore.NewWeighted(callsAtOnce()),
		calls:    map[string]*call{},
	}
	for _, m := range modules {
		e.modules[m.Name] = m
	}
	return e
}

// Close cancels the calls that are running, and waits for them.
func (e *Executor) Close() {
	e.mu.Lock()
	e.closed = true
	for _, c := range e.calls {
		c.cancel(errCancelled)
	}
	e.mu.Unlock()
	e.running.Wait()
	e.children.close()
	for _, m := range e.modules {
		if m.Close != nil {
			m.Close()
		}
	}
}

// TrackCommands has the commands of tasks started by start.
func (e *Executor) TrackCommands(start module.Starter) { e.startCommand = start }

// Secrets returns the set that the interceptors of the next stream must fill.
func (e *Executor) Secrets() *mask.Set {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.secrets
}

// Idle reports whether calls have run since the last [Executor.ReleaseIdle], and none for the time of quiet.
func (e *Executor) Idle(quiet time.Duration) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.calls {
		if c.result == nil {
			return false
		}
	}
	return !e.finished.IsZero() && time.Since(e.finished) >= quiet
}

// ReleaseIdle lets go of the secrets and the children of past calls, unless one is
// still running. Held results stay. No stream may be being served.
func (e *Executor) ReleaseIdle() {
	if !e.Idle(0) {
		return
	}
	e.children.close()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.secrets = mask.NewSet()
	e.finished = time.Time{}
	e.children = newChildren(e.secrets)
}

// accept starts a call, unless it is known. If it has a result already, that is sent again.
func (e *Executor) accept(s *session, request *executorv1.Call) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		go s.sendResult(module.Refuse(request, errors.New("the executor is shutting down")))
		return
	}
	if err := execstream.CheckFence(request, &e.fence); err != nil {
		go s.sendResult(module.Refuse(request, err))
		return
	}
	if known, ok := e.calls[request.GetId()]; ok {
		known.session = s
		if known.repeated != nil {
			close(known.repeated)
			known.repeated = nil
		}
		if known.result != nil {
			go known.sendResult(s, known.result)
		}
		return
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	c := &call{id: request.GetId(), cancel: cancel, session: s, ended: make(chan struct{})}
	before := e.calls[request.GetAfter()]
	e.calls[c.id] = c
	request.After = ""
	e.running.Go(func() {
		defer cancel(nil)
		if before != nil {
			<-before.ended
			if before.cancelled || ctx.Err() != nil {
				e.finish(c, module.Refuse(request, errCancelled), true)
				return
			}
		}
		if e.room.Acquire(ctx, 1) != nil {
			e.finish(c, module.Refuse(request, errCancelled), true)
			return
		}
		endCall := e.processors.beginCall()
		result := e.runWithAhead(ctx, c, request)
		endCall()
		e.room.Release(1)
		e.finish(c, result, ctx.Err() != nil)
	})
}

// run takes no call for a request that is only observed, which can neither show output nor ask for content.
func (e *Executor) run(ctx context.Context, c *call, request *executorv1.Call) *executorv1.Result {
	m, native := e.modules[request.GetModule()]
	if err := module.CheckObservable(m, request); err != nil {
		return module.Refuse(request, err)
	}
	if owner := request.GetEndsJobsOf(); owner != "" {
		if err := endJobs(ctx, owner); err != nil {
			return module.Refuse(request, err)
		}
	}
	if password := request.GetBecome().GetPassword(); len(password) > 0 {
		e.secrets.Add(string(password)) // It is masked here, since a child must never learn it.
	}
	if e.directory != "" {
		// A task may have put another directory in its place, or mounted one over it. If there is none, the old stays.
		_ = os.Chdir(e.directory)
	}
	services, end := e.servicesFor(c)
	defer end()
	var result *executorv1.Result
	var err error
	if !m.Doc.ReadOnly && !request.GetObserve() {
		e.children.makeWay(request.GetBecome())
	}
	switch {
	case needsChild(request.GetBecome()):
		passLoginPath(request)
		result, err = e.children.forward(ctx, request, services)
	case request.GetProgram() != nil:
		result, err = e.programs.run(ctx, request, services)
	case request.GetModule() == execstream.AwaitJob:
		result, err = awaitJob(ctx, jobPath(request))
	case request.GetModule() == execstream.EndJob:
		result, err = endJob(ctx, jobPath(request))
	case native && (request.GetJob() != nil || request.GetPolledJob() != nil):
		result, err = e.runAsJob(ctx, m, request, services)
	case native || request.GetModule() == "":
		result = module.Run(ctx, m, request, services)
	default:
		err = fmt.Errorf("this node's executor has no module %q; build it from the same release as muster",
			request.GetModule())
	}
	if (result.GetChanged() || result.GetFailed()) && !request.GetObserve() {
		e.children.noteChange()
	}
	if err == nil && proto.Size(result) > execstream.MaxFrameSize-1<<20 {
		err = fmt.Errorf("the task ran, but its result is larger than the limit of %d MiB", execstream.MaxFrameSize>>20)
	}
	if err != nil {
		return module.Refuse(request, err)
	}
	result.CallId = request.GetId()
	return result
}

func (e *Executor) servicesFor(c *call) (services module.Services, end func()) {
	services = module.Services{Secrets: e.secrets, Locks: &e.locks, Start: e.startCommand}
	if c == nil {
		services.Output = func(executorv1.Channel, []byte) {}
		services.Fetch = func(context.Context, []byte, int64, int) ([]byte, error) {
			return nil, errors.New("content is not sent ahead")
		}
		return services, func() {}
	}
	output := &liveOutput{callID: c.id, send: func(frame *executorv1.NodeFrame) { e.sessionOf(c).send(frame) }}
	services.Output = output.write
	services.Fetch = func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error) {
		wanted := &executorv1.ContentRequest{CallId: c.id, Sha256: sha256, Offset: uint64(offset), Length: uint32(length)}
		return e.fetch(ctx, c, wanted)
	}
	return services, output.end
}

func (e *Executor) finish(c *call, result *executorv1.Result, cancelled bool) {
	e.mu.Lock()
	c.result = result
	c.cancelled = cancelled
	e.finished = time.Now()
	c.finished = e.finished
	e.watchResults()
	close(c.ended)
	s := c.session
	e.mu.Unlock()
	c.sendResult(s, result)
}

// sendResult lets one stream at a time have the result, since each masks it in place.
func (c *call) sendResult(s *session, result *executorv1.Result) {
	c.sending.Lock()
	defer c.sending.Unlock()
	s.sendResult(result)
}

func (e *Executor) sessionOf(c *call) *session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return c.session
}

func (e *Executor) cancel(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c, ok := e.calls[id]; ok {
		c.cancel(errCancelled)
	}
}

func (e *Executor) forget(ids []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range ids {
		if c, ok := e.calls[id]; ok && c.result != nil {
			delete(e.calls, id)
		}
	}
}
