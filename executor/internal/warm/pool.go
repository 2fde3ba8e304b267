// Package warm keeps Python interpreters that have the common module_utils
// loaded, and has one of them fork for each call of a module.
package warm

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/musterfleet/muster/executor/internal/cache"
	"github.com/musterfleet/muster/proto/module"
)

const (
	// mostKept bounds the memory that idle interpreters take.
	mostKept = 4
	idleTime = 2 * time.Minute
)

// ErrUnavailable says that the module has not run, and needs an interpreter of its own.
var ErrUnavailable = errors.New("no warm interpreter can take the call")

// Call is one run of a Python module.
type Call struct {
	// Interpreter is the command that starts Python.
	Interpreter []string
	// Payload is the path of a zip that Python can run, with Args as its arguments.
	Payload string
	Args    []string
	Stdin   []byte
}

// Pool holds the interpreters of one process. They end with it. Make one with [NewPool].
type Pool struct {
	files    cache.Files
	digests  digests
	idleTime time.Duration

	mu sync.Mutex
	// kept has the most recently used last.
	kept []*slot
}

// slot is the place of one interpreter. The pool's mutex guards users and idle.
type slot struct {
	key   string
	users int
	idle  *time.Timer

	// turn is held while the interpreter starts, and guards what follows.
	turn   chan struct{}
	server *server
	// unfit is set for a command that gives no warm interpreter, so that it is not tried for every call.
	unfit bool
}

// NewPool starts nothing.
func NewPool() *Pool {
	return &Pool{files: cache.Files{Kind: "warm"}, idleTime: idleTime}
}

// Run runs a module as [module.Node.Run] would, or returns [ErrUnavailable].
func (p *Pool) Run(ctx context.Context, node *module.Node, call Call) (module.Exit, error) {
	// Elsewhere, the system's libraries do not survive a fork.
	if runtime.GOOS != "linux" {
		return module.Exit{}, ErrUnavailable
	}
	how, err := newLaunch(node, call, p.digests.of(call.Payload))
	if err != nil {
		return module.Exit{}, ErrUnavailable
	}
	for range 2 {
		exit, err := p.try(ctx, node, how, call)
		if !errors.Is(err, errStale) {
			return exit, err
		}
	}
	return module.Exit{}, ErrUnavailable
}

// Close ends the interpreters that have no calls, and waits until they have gone.
func (p *Pool) Close() {
	var ended []<-chan struct{}
	p.mu.Lock()
	for _, s := range slices.Clone(p.kept) {
		if s.users == 0 && s.server != nil {
			ended = append(ended, s.server.ended)
		}
		p.drop(s)
	}
	p.mu.Unlock()
	for _, gone := range ended {
		<-gone
	}
}

func (p *Pool) try(ctx context.Context, node *module.Node, how launch, call Call) (module.Exit, error) {
	s := p.acquire(how.key())
	defer p.release(s)
	server, err := p.serverOf(ctx, s, how, call.Payload)
	if err != nil {
		return module.Exit{}, err
	}
	exit, err := server.run(ctx, node, call, how.later)
	if errors.Is(err, errStale) {
		p.retire(s)
	}
	return exit, err
}

func (p *Pool) serverOf(ctx context.Context, s *slot, how launch, payload string) (*server, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s.unfit {
		return nil, ErrUnavailable
	}
	if s.server != nil {
		return s.server, nil
	}
	program, err := p.files.Install(ctx, serverProgram())
	if err == nil {
		s.server, err = startServer(ctx, how, program, payload)
	}
	switch {
	case err == nil:
		return s.server, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	s.unfit = true
	return nil, ErrUnavailable
}

func (p *Pool) acquire(key string) *slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	var s *slot
	if at := slices.IndexFunc(p.kept, func(s *slot) bool { return s.key == key }); at >= 0 {
		s = p.kept[at]
		p.kept = slices.Delete(p.kept, at, at+1)
	} else {
		s = &slot{key: key, turn: make(chan struct{}, 1)}
		s.idle = time.AfterFunc(p.idleTime, func() { p.retire(s) })
	}
	s.idle.Stop()
	s.users++
	p.kept = append(p.kept, s)
	if len(p.kept) > mostKept {
		p.drop(p.kept[0])
	}
	return s
}

func (p *Pool) release(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	switch {
	case s.users > 0:
	case slices.Contains(p.kept, s):
		s.idle.Reset(p.idleTime)
	default:
		p.drop(s)
	}
}

func (p *Pool) retire(s *slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drop(s)
}

// drop gives an interpreter no more calls, and ends it unless some are still running.
func (p *Pool) drop(s *slot) {
	p.kept = slices.DeleteFunc(p.kept, func(other *slot) bool { return other == s })
	s.idle.Stop()
	if s.users == 0 && s.server != nil {
		s.server.stop()
		s.server = nil
	}
}
