// Package transport reaches nodes. Each kind of connection yields the same
// stream to an executor.
package transport

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
)

// Kind is a way to reach a node.
type Kind string

// The kinds of connection.
const (
	Local Kind = "local"
	SSH   Kind = "ssh"
	// Enrolled is a node that has dialled a server. Its Address is its name.
	Enrolled Kind = "enrolled"
)

// loginPatience leaves time to type a passphrase or accept a host key.
const loginPatience = 60 * time.Second

// Target says how to reach a node. Hosts with equal targets share a stream.
type Target struct {
	Kind Kind
	// Directory is where a local executor works.
	Directory string
	// The rest concerns SSH. What is empty is left to ssh's own configuration.
	Address, Port, User, KeyFile, Password string
	// Program replaces `ssh`.
	Program string
	// These are further arguments for it, as a shell would split them.
	Arguments, CommonArguments, ExtraArguments string
	SkipHostKeyCheck                           bool
	ConnectTimeout                             time.Duration
	// Retries is how many more times to try a host that does not answer.
	Retries int
	// CacheDirectory is where the node should keep the executor.
	CacheDirectory string
}

// UnreachableError says that no stream to a node could be opened.
type UnreachableError struct{ Err error }

func (e *UnreachableError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *UnreachableError) Unwrap() error { return e.Err }

// Pool opens a stream at a target's first call, and keeps it.
type Pool struct {
	secrets   *mask.Set
	executors *Executors

	mu    sync.Mutex
	slots map[Target]*execstream.Slot
	gates map[string]*semaphore.Weighted
	// reset holds the targets that must not get back the login of a connection-sharing ssh.
	reset sync.Map
	// early counts the streams that [Pool.StartLocalEarly] is opening.
	early sync.WaitGroup
}

// NewPool returns a pool whose streams are masked with secrets.
func NewPool(secrets *mask.Set, executors *Executors) *Pool {
	return &Pool{
		secrets:   secrets,
		executors: executors,
		slots:     map[Target]*execstream.Slot{},
		gates:     map[string]*semaphore.Weighted{},
	}
}

// Open returns the stream to a target, or an [*UnreachableError].
func (p *Pool) Open(ctx context.Context, target Target) (*execstream.Client, error) {
	client, err := p.slot(target).Get(ctx, func() (*execstream.Client, error) {
		switch target.Kind {
		case Local:
			return p.startLocal(ctx, target.Directory)
		case SSH:
			return p.dialSSH(ctx, target)
		case Enrolled:
			return nil, errors.New("an enrolled node is reached only through its server; use `muster rollout start`")
		}
		return nil, fmt.Errorf("the connection %q is not supported; use ssh or local", target.Kind)
	})
	if err != nil && ctx.Err() == nil {
		return nil, &UnreachableError{err}
	}
	return client, err
}

// StartLocalEarly starts a local executor ahead of its first call, which then reports any failure.
func (p *Pool) StartLocalEarly(ctx context.Context, dir string) {
	p.early.Go(func() { _, _ = p.Open(ctx, Target{Kind: Local, Directory: dir}) })
}

func (p *Pool) slot(target Target) *execstream.Slot {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot, ok := p.slots[target]
	if !ok {
		slot = &execstream.Slot{}
		p.slots[target] = slot
	}
	return slot
}

func (p *Pool) startLocal(ctx context.Context, dir string) (*execstream.Client, error) {
	path, err := p.executors.path(ownPlatform())
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, execstream.ServeCommand)
	cmd.Dir = dir
	// In a session of its own it misses the terminal's Ctrl-C, and is told instead.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return execstream.Launcher{Secrets: p.secrets, Patience: loginPatience}.Launch(ctx, cmd)
}

// Reset closes the stream to a target, so that its next call logs in afresh.
func (p *Pool) Reset(target Target) {
	p.reset.Store(target, true)
	p.slot(target).Close()
}

// Close closes every stream, and waits for the processes behind them.
func (p *Pool) Close() {
	p.early.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	var closing sync.WaitGroup
	for _, slot := range p.slots {
		closing.Go(slot.Close)
	}
	closing.Wait()
}
