package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
)

// unreachable says that a node could not be had.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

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
