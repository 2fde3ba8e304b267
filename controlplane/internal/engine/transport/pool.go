package transport

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
)

// loginPatience is how long a login may be silent beyond its time to connect, while nobody is being asked for it.
const loginPatience = 60 * time.Second

// UnreachableError says that no stream to a node could be opened.
type UnreachableError struct{ Err error }

func (e *UnreachableError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *UnreachableError) Unwrap() error { return e.Err }

// Config is what a [Pool] works with.
type Config struct {
	// Secrets mask the streams.
	Secrets   *mask.Set
	Executors *Executors
	// Ask may be nil when there is no terminal.
	Ask Ask
	// MostStreams is how many may be open at once. It is at least 1.
	MostStreams int
}

// Pool opens a stream at a target's first call, and keeps it until another needs its place.
type Pool struct {
	Config
	gates    gates
	routes   routes
	keys     keyAgents
	operator operator
	children keptChildren
	// reset holds the targets that must not get back the login of a connection-sharing ssh.
	reset sync.Map
	// early counts the streams that [Pool.StartLocalEarly] is opening.
	early sync.WaitGroup

	mu     sync.Mutex
	places map[Target]*place
	// idle holds the places that nobody uses, with the next to be given up in front.
	idle list.List
	// freed, if anybody waits for it, is closed when a place becomes idle.
	freed chan struct{}
}

// place is room for the stream to one target. The pool's mutex guards users and idle.
type place struct {
	target Target
	slot   execstream.Slot
	users  int
	idle   *list.Element
}

// NewPool starts nothing.
func NewPool(config Config) *Pool {
	p := &Pool{Config: config, places: map[Target]*place{}}
	p.routes = newRoutes()
	p.operator = newOperator(config.Ask)
	return p
}

// Open returns the stream to a target, or an [*UnreachableError]. Release the stream after use.
func (p *Pool) Open(ctx context.Context, target Target) (*Stream, error) {
	place, err := p.occupy(ctx, target)
	if err != nil {
		return nil, err
	}
	client, err := place.slot.Get(ctx, func() (*execstream.Client, error) {
		d, found := findDialer(string(target.Kind))
		if !found {
			return nil, fmt.Errorf("the connection %q is not supported", target.Kind)
		}
		return d.dial(p, ctx, target)
	})
	if err == nil {
		return &Stream{Client: client, pool: p, place: place}, nil
	}
	p.vacate(place, false)
	if ctx.Err() == nil {
		err = &UnreachableError{err}
	}
	return nil, err
}

// occupy waits while every place is in use.
func (p *Pool) occupy(ctx context.Context, target Target) (*place, error) {
	for {
		taken, displaced, freed := p.tryOccupy(target)
		if displaced != nil {
			p.children.forget(displaced.target)
			displaced.slot.Close()
		}
		if taken != nil {
			return taken, nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// tryOccupy returns a place and perhaps the one that had to go for it, or else what to wait for.
func (p *Pool) tryOccupy(target Target) (taken, displaced *place, freed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	taken = p.places[target]
	if taken == nil && len(p.places) >= p.MostStreams {
		if p.idle.Len() == 0 {
			if p.freed == nil {
				p.freed = make(chan struct{})
			}
			return nil, nil, p.freed
		}
		displaced = p.idle.Remove(p.idle.Front()).(*place)
		delete(p.places, displaced.target)
	}
	if taken == nil {
		taken = &place{target: target}
		p.places[target] = taken
	}
	if taken.idle != nil {
		p.idle.Remove(taken.idle)
		taken.idle = nil
	}
	taken.users++
	return taken, displaced, nil
}

// vacate ends one use of a place. One that holds no stream is the first to be given up.
func (p *Pool) vacate(place *place, holdsStream bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	place.users--
	switch {
	case place.users > 0:
		return
	case holdsStream:
		place.idle = p.idle.PushBack(place)
	default:
		place.idle = p.idle.PushFront(place)
	}
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

// StartLocalEarly starts a local executor ahead of its first call, which then reports any failure.
func (p *Pool) StartLocalEarly(ctx context.Context, dir string) {
	p.early.Go(func() {
		if stream, err := p.Open(ctx, Target{Kind: Local, Directory: dir}); err == nil {
			stream.Release()
		}
	})
}

func (p *Pool) startLocal(ctx context.Context, target Target) (*execstream.Client, error) {
	path, err := p.Executors.path(ownPlatform())
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, execstream.ServeCommand)
	cmd.Dir = target.Directory
	// In a session of its own it misses the terminal's Ctrl-C, and is told instead.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return execstream.Launcher{Secrets: p.Secrets, Patience: loginPatience}.Launch(ctx, cmd)
}

func (*Pool) refuseEnrolled(context.Context, Target) (*execstream.Client, error) {
	return nil, errors.New("an enrolled node is reached only through its server; use `muster rollout start`")
}

// Reset closes the stream to a target, so that its next call logs in afresh.
func (p *Pool) Reset(target Target) {
	p.reset.Store(target, true)
	p.mu.Lock()
	place := p.places[target]
	p.mu.Unlock()
	if place != nil {
		place.slot.Close()
	}
}

// Close closes every stream, and waits for the processes behind them.
func (p *Pool) Close() {
	p.early.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, place := range p.places {
		closing.Go(place.slot.Close)
	}
	closing.Wait()
	p.keys.close()
}
