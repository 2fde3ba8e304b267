// Package fleet knows the enrolled nodes, and holds their streams.
//
// A rollout reads its inventory from [Fleet.Nodes] and [Fleet.Facts], reaches a
// node with [Fleet.Reach] or [Fleet.Await], and keeps what it gathered with
// [Fleet.SaveFacts]. Each stream is masked with a set of its own, which learns
// from the calls sent on it. The rest of the package serves the nodes (join.go,
// attach.go), the people who manage them (service.go, jointokens.go) and the
// other replicas (relay.go), whose own nodes it reaches in turn (remote.go).
package fleet

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// ErrNotEnrolled says that there is no such node, or that it has been revoked.
var ErrNotEnrolled = errors.New("the node is not enrolled, or has been revoked")

// Fleet is safe for concurrent use. No lock is held while a node is waited for.
type Fleet struct {
	// Revoked, if set, tells the other replicas that a node has been.
	Revoked func(context.Context)

	store     *store.Store
	trail     *authz.Trail
	authority *pki.Authority
	log       *slog.Logger
	metrics   metrics
	size      atomic.Int64
	// revoking is held to revoke a node, and read-held to attach one.
	revoking sync.RWMutex
	// revocations counts the times that revoking has been held to revoke.
	revocations atomic.Uint64
	// verifying limits how many certificates are looked up at once.
	verifying *semaphore.Weighted

	mu          sync.Mutex
	attachments map[string]*attachment
	// sightings are the connections and disconnections that are yet to be stored.
	sightings map[string]lastSeen
	// holders are the replicas whose nodes can be reached from here, and watchers those that reach the nodes here.
	holders  map[*peerReplica]bool
	watchers map[*watcher]bool
}

// Link reaches a node, on a stream of this replica's or through another.
type Link interface {
	Greeting() *executorv1.Hello
	Call(context.Context, *executorv1.Call, execstream.Hooks) (*executorv1.Result, error)
	Acknowledge(id string)
}

// attachment is the place of one enrolled node's stream.
type attachment struct {
	connection *connection
	// changed is closed and replaced when a stream arrives, or the node is revoked.
	changed chan struct{}
}

func (s *attachment) notify() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// New returns a fleet with no node connected.
func New(trail *authz.Trail, authority *pki.Authority, log *slog.Logger, registerer prometheus.Registerer) *Fleet {
	f := &Fleet{
		store:       trail.Store,
		trail:       trail,
		authority:   authority,
		log:         log,
		verifying:   semaphore.NewWeighted(mostVerifying),
		attachments: map[string]*attachment{},
		sightings:   map[string]lastSeen{},
	}
	f.holders = map[*peerReplica]bool{}
	f.watchers = map[*watcher]bool{}
	f.registerMetrics(registerer)
	return f
}

// Size is about how many nodes are enrolled. It costs no query.
func (f *Fleet) Size() int { return int(f.size.Load()) }

// Client returns a node's stream, or nil if it is not attached to this replica. Closing the
// client cuts the stream, and the node dials again.
func (f *Fleet) Client(name string) *execstream.Client {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.here(name); c != nil {
		return c.client
	}
	return nil
}

// here needs the lock.
func (f *Fleet) here(name string) *connection {
	if s := f.attachments[name]; s != nil && s.connection != nil && s.connection.live() {
		return s.connection
	}
	return nil
}

// Reach returns nil for a node that is attached to no replica.
func (f *Fleet) Reach(name string) Link {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.here(name); c != nil {
		return c.client
	} else if r := f.onOtherReplica(name); r != nil {
		return r
	}
	return nil
}

// Await returns a node's stream, waiting until ctx ends for it to connect. It
// returns [ErrNotEnrolled] as soon as there is no hope of that.
func (f *Fleet) Await(ctx context.Context, name string) (Link, error) {
	// Only an enrolled name gets an attachment, and it is checked again once it has one.
	for changed := (chan struct{})(nil); ; {
		if client := f.Reach(name); client != nil {
			return client, nil
		}
		if _, err := f.Node(ctx, name); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if changed != nil {
			select {
			case <-changed:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		f.mu.Lock()
		changed = f.attachment(name).changed
		f.mu.Unlock()
	}
}

// attachment needs the lock.
func (f *Fleet) attachment(name string) *attachment {
	if f.attachments[name] == nil {
		f.attachments[name] = &attachment{changed: make(chan struct{})}
	}
	return f.attachments[name]
}

// dropEmptyAttachments needs the lock. It forgets nodes that have gone for good; whoever waits for one makes its
// attachment again.
func (f *Fleet) dropEmptyAttachments() {
	for name, s := range f.attachments {
		if s.connection == nil {
			s.notify()
			delete(f.attachments, name)
		}
	}
}

// cutOff ends a node's stream, and wakes those who wait for it.
func (f *Fleet) cutOff(name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.attachments[name]; s != nil {
		if s.connection != nil {
			s.connection.end(errRevoked)
		}
		s.notify()
	}
}

func (f *Fleet) connections() []*connection {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := make([]*connection, 0, len(f.attachments))
	for _, s := range f.attachments {
		if s.connection != nil {
			all = append(all, s.connection)
		}
	}
	return all
}
