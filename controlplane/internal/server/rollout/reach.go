package rollout

import (
	"context"
	"database/sql"
	"errors"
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
	client, _, err := s.reach(ctx, request.GetNode(), s.grace)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return &workerv1.GreetResponse{Refusal: refusalOf(err)}, nil
	}
	return &workerv1.GreetResponse{Hello: fleet.Brief(client.Greeting())}, nil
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

// reachAtOnce returns nil unless the node is claimed and connected.
func (s *session) reachAtOnce(node string) fleet.Link {
	if s.lineup.Load().fenceOf(node) == 0 {
		return nil
	}
	return s.driver.fleet.Reach(node)
}

// reach returns a way to a node, while the lease is firm. No node can attach during an
// outage of the database, so one that patience has run out on then gets as long again.
func (s *session) reach(ctx context.Context, node string, patience time.Duration) (client fleet.Link, fence int64, err error) {
	d := s.driver
	for {
		lapses := d.lapses.Load()
		client, fence, err = s.reachWithin(ctx, node, patience)
		if err == nil {
			return client, fence, d.awaitFirm(ctx)
		}
		if d.lapses.Load() == lapses && !d.store.Transient(err) && d.firm() {
			return nil, 0, err
		}
		if err := await(ctx, nil, retryInterval); err != nil {
			return nil, 0, err
		}
	}
}

func (s *session) reachWithin(ctx context.Context, node string, patience time.Duration) (client fleet.Link, fence int64, err error) {
	claimed := s.lineup.Load()
	fence = claimed.fenceOf(node)
	if client = s.driver.fleet.Reach(node); client != nil && fence != 0 {
		return client, fence, nil
	}
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if fence == 0 {
		fence, err = s.claimDelegate(ctx, patient, claimed, node)
		if err != nil {
			return nil, 0, err
		}
	}
	client, err = s.driver.fleet.Await(patient, node)
	if err == nil || ctx.Err() != nil {
		return client, fence, err
	}
	if patient.Err() != nil {
		err = fmt.Errorf("the node was not connected within the grace period of %s", patience)
	}
	return nil, 0, unreachable{err}
}

// claimDelegate adds a node to the wave's claims. It waits for another rollout only
// while patient lasts, since that one may be waiting for this.
func (s *session) claimDelegate(ctx, patient context.Context, claimed *lineup, node string) (int64, error) {
	d := s.driver
	if !d.roster.Load().mayCall(node) {
		return 0, fmt.Errorf("the node %s is not one of this rollout's; allow it with --delegates", node)
	}
	found, err := d.fleet.Node(ctx, node)
	if err != nil {
		return 0, unreachable{err}
	}
	if found.Hold != nil {
		return 0, unreachable{fmt.Errorf("the node %s is held by %s: %s", node, found.Hold.By, found.Hold.Reason)}
	}
	for {
		changed := d.changed.watch()
		fence, err := s.tryClaim(ctx, claimed, node)
		if !errors.Is(err, errContended) {
			return fence, err
		}
		if await(patient, changed, pollInterval) != nil {
			return 0, unreachable{fmt.Errorf("another rollout kept the node %s for longer than the grace period", node)}
		}
	}
}

func (s *session) tryClaim(ctx context.Context, claimed *lineup, node string) (fence int64, err error) {
	s.claiming.Lock()
	defer s.claiming.Unlock()
	if fence = claimed.fenceOf(node); fence != 0 {
		return fence, nil
	}
	err = s.driver.write(ctx, func(tx *sql.Tx) (err error) {
		fence, err = s.driver.claim(ctx, tx, []string{node})
		return err
	})
	if err != nil {
		return 0, err
	}
	claimed.mu.Lock()
	defer claimed.mu.Unlock()
	claimed.fences[node] = fence
	return fence, nil
}
