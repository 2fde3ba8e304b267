package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// How long the gathering of facts before a play's first wave waits for a node: as a
// rule, and after a restart of the server, when every node has to dial again.
const (
	gatherPatience        = 3 * time.Second
	gatherPatienceResumed = 30 * time.Second
)

// unreachable says that a node could not be had.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// Greet implements the gRPC service.
func (s *session) Greet(ctx context.Context, request *workerv1.GreetRequest) (*workerv1.GreetResponse, error) {
	client, err := s.greet(ctx, request.GetNode())
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return &workerv1.GreetResponse{Refusal: refusalOf(err)}, nil
	}
	return &workerv1.GreetResponse{Hello: client.Greeting()}, nil
}

// greet claims no delegate, since only the end of a call would let go of it.
func (s *session) greet(ctx context.Context, node string) (fleet.Link, error) {
	if s.waveHosts.Load().fences[node] != 0 {
		client, _, err := s.reach(ctx, node, s.grace)
		return client, err
	}
	if err := s.driver.persist(ctx, func(bool) error { return s.checkDelegate(ctx, node) }); err != nil {
		return nil, err
	}
	patient, cancel := context.WithTimeout(ctx, s.grace)
	defer cancel()
	return s.awaitNode(ctx, patient, node, s.grace)
}

func (s *session) patience(impatient bool) time.Duration {
	switch {
	case !impatient:
		return s.grace
	case s.resumed && time.Since(s.driver.acquired) < gatherPatienceResumed:
		return min(s.grace, gatherPatienceResumed)
	}
	return min(s.grace, gatherPatience)
}

// reachAtOnce returns nil unless the node is the team's, claimed, connected, and free of abandoned calls.
func (s *session) reachAtOnce(node string) fleet.Link {
	if s.waveHosts.Load().fenceOf(node) == 0 || s.driver.abandoned.on(node) || !s.driver.knownToOwn(node) {
		return nil
	}
	return s.driver.fleet.Reach(node)
}

// reach returns a way to a node, while the lease is firm. No node can attach during an
// outage of the database, so one that patience has run out on then gets as long again.
func (s *session) reach(
	ctx context.Context, node string, patience time.Duration,
) (client fleet.Link, fence int64, err error) {
	d := s.driver
	for {
		lapses := d.lapses.Load()
		client, fence, err = s.reachWithin(ctx, node, patience)
		if err == nil {
			return client, fence, d.awaitFirm(ctx)
		}
		if d.lapses.Load() == lapses && !d.store.Transient(err) && d.isCertain() {
			return nil, 0, err
		}
		if err := await(ctx, nil, retryInterval); err != nil {
			return nil, 0, err
		}
	}
}

func (s *session) reachWithin(
	ctx context.Context, node string, patience time.Duration,
) (client fleet.Link, fence int64, err error) {
	d := s.driver
	claimed := s.waveHosts.Load()
	fence = claimed.fenceOf(node)
	client = s.reachAtOnce(node)
	if client != nil && fence != 0 {
		return client, fence, nil
	}
	if fence == 0 {
		fence, err = s.claimDelegate(ctx, claimed, node, patience)
		if err != nil {
			return nil, 0, err
		}
	}
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		client, err = s.awaitNode(ctx, patient, node, patience)
		if err != nil {
			return nil, 0, err
		}
		err = d.awaitQuiet(ctx, node, client, fence)
		if err == nil {
			return client, fence, nil
		}
		if await(patient, nil, retryInterval) != nil {
			return nil, 0, cmp.Or(context.Cause(ctx), error(unreachable{err}))
		}
	}
}

// awaitNode waits for a node to connect, while patient lasts.
func (s *session) awaitNode(ctx, patient context.Context, node string, patience time.Duration) (fleet.Link, error) {
	d := s.driver
	// Before the wait, whose length would tell of another team's node, and after it, since it may be long.
	if err := d.checkOwned(ctx, node); err != nil {
		return nil, err
	}
	client, err := d.fleet.Await(patient, node)
	if err == nil {
		return client, d.checkOwned(ctx, node)
	}
	if ctx.Err() != nil {
		return nil, err
	}
	if patient.Err() != nil {
		err = fmt.Errorf("the node was not connected within the grace period of %s", patience)
	}
	return nil, unreachable{err}
}
