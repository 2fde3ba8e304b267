package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// A delegate that is not one of the wave's hosts is claimed from a task's first call to it until the task has an
// outcome.

// delegations knows which attempts are using which delegates.
type delegations struct {
	mu sync.Mutex
	// byAttempt holds the nodes of each, and users how many attempts each node has.
	byAttempt map[string][]string
	users     map[string]int
}

func (d *delegations) begin(claimed *waveHosts, node, attempt string) {
	if claimed.fences[node] != 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byAttempt == nil {
		d.byAttempt = map[string][]string{}
		d.users = map[string]int{}
	}
	d.byAttempt[attempt] = append(d.byAttempt[attempt], node)
	d.users[node]++
}

// end takes in records that have been committed, and returns the delegates that it has taken from the waveHosts.
func (d *delegations) end(claimed *waveHosts, records [][]byte) (released []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, encoded := range records {
		if len(d.byAttempt) == 0 {
			break
		}
		var record journalv1.Record
		if proto.Unmarshal(encoded, &record) != nil || record.GetOutcome() == nil {
			continue
		}
		for _, node := range d.byAttempt[record.GetId()] {
			d.users[node]--
			if d.users[node] == 0 && claimed.setDelegate(node, 0) {
				released = append(released, node)
			}
		}
		delete(d.byAttempt, record.GetId())
	}
	return released
}

func (d *delegations) any() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.byAttempt) > 0
}

// setDelegate gives a node its fence, or with 0 takes that away. It reports whether the node had one.
func (l *waveHosts) setDelegate(node string, fence int64) (had bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	had = l.delegates[node] != 0
	l.delegates[node] = fence
	return had
}

// releaseDelegates lets go of those whose last task has ended with one of these records.
func (s *session) releaseDelegates(ctx context.Context, records [][]byte) error {
	if !s.delegations.any() {
		return nil
	}
	d := s.driver
	s.claiming.Lock()
	defer s.claiming.Unlock()
	for _, node := range s.delegations.end(s.waveHosts.Load(), records) {
		if err := s.exec(ctx, `DELETE FROM claims WHERE rollout_id = $1 AND host = $2`, node); err != nil {
			return err
		}
		d.changed.raise()
	}
	return nil
}

// exec runs a statement on the rollout's id and the digest of a node's name.
func (s *session) exec(ctx context.Context, statement, node string) error {
	d := s.driver
	return d.persist(ctx, func(bool) error {
		return d.write(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, statement, d.id, d.hostKey(node))
			return err
		})
	})
}

func (s *session) checkDelegate(ctx context.Context, node string) error {
	d := s.driver
	if err := d.checkOwned(ctx, node); err != nil {
		return err
	}
	if !d.roster.Load().mayCall(node) {
		return fmt.Errorf("the node %s is not one of this rollout's; allow it with --delegates", node)
	}
	found, err := d.fleet.TeamNode(ctx, d.team, node)
	if err != nil {
		return unreachable{err}
	}
	if found.Hold != nil {
		return unreachable{fmt.Errorf("the node %s is held by %s: %s", node, found.Hold.By, found.Hold.Reason)}
	}
	return nil
}

// claimDelegate waits for as long as another rollout has the node. It gives up only if, after
// patience, that one is waiting for this in turn.
func (s *session) claimDelegate(
	ctx context.Context, claimed *waveHosts, node string, patience time.Duration,
) (int64, error) {
	if err := s.checkDelegate(ctx, node); err != nil {
		return 0, err
	}
	d := s.driver
	fence, err := s.tryClaim(ctx, claimed, node)
	if !errors.Is(err, errContended) {
		return fence, err
	}
	err = s.exec(ctx, `INSERT INTO delegate_waits (rollout_id, host) VALUES ($1, $2) ON CONFLICT DO NOTHING`, node)
	if err != nil {
		return 0, err
	}
	defer func() {
		err := s.exec(s.ctx, `DELETE FROM delegate_waits WHERE rollout_id = $1 AND host = $2`, node)
		d.report(s.ctx, "the end of a wait for a delegate was not stored", err)
	}()
	for since := time.Now(); ; {
		changed := d.changed.watch()
		fence, err := s.tryClaim(ctx, claimed, node)
		if !errors.Is(err, errContended) {
			return fence, err
		}
		if time.Since(since) > patience {
			if err := d.checkDeadlock(ctx, node); err != nil {
				return 0, err
			}
		}
		if err := await(ctx, changed, pollInterval); err != nil {
			return 0, err
		}
	}
}

func (s *session) tryClaim(ctx context.Context, claimed *waveHosts, node string) (fence int64, err error) {
	d := s.driver
	s.claiming.Lock()
	defer s.claiming.Unlock()
	fence = claimed.fenceOf(node)
	if fence != 0 {
		return fence, nil
	}
	// Reading first keeps many waiting tasks from queueing up to write.
	if rival, err := d.otherClaimant(ctx, d.store.Reader, []string{node}); rival != "" || err != nil {
		return 0, cmp.Or(err, errContended)
	}
	err = d.write(ctx, func(tx *sql.Tx) (err error) {
		fence, err = d.claim(ctx, tx, []string{node})
		return err
	})
	if err != nil {
		return 0, err
	}
	claimed.setDelegate(node, fence)
	return fence, nil
}

// waitEdge says that one rollout waits for a node that another has.
type waitEdge struct {
	waiter, holder string
	// turn is the waiter's.
	turn int64
}

// checkDeadlock fails the youngest of the rollouts that wait for each other in a ring.
func (d *driver) checkDeadlock(ctx context.Context, node string) error {
	edges, err := store.Select(ctx, d.store.Reader, func(row store.Row) (edge waitEdge, err error) {
		err = row.Scan(&edge.waiter, &edge.holder, &edge.turn)
		return edge, err
	}, `SELECT w.rollout_id, c.rollout_id, r.turn
		FROM delegate_waits w JOIN claims c ON c.host = w.host JOIN rollouts r ON r.id = w.rollout_id
		WHERE c.rollout_id <> w.rollout_id`)
	if err != nil || !mustYield(edges, d.id) {
		return err
	}
	return unreachable{fmt.Errorf("another rollout has the node %s, and waits for a node of this one", node)}
}

// mustYield reports whether a rollout is the youngest of a ring. A why-run has no turn, and counts as the youngest of
// all.
func mustYield(edges []waitEdge, id string) bool {
	age := func(edge waitEdge) int64 { return cmp.Or(edge.turn, math.MaxInt64) }
	own := slices.IndexFunc(edges, func(edge waitEdge) bool { return edge.waiter == id })
	if own < 0 {
		return false
	}
	reached := map[string]bool{}
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		for _, edge := range edges {
			if edge.waiter == queue[0] && age(edge) <= age(edges[own]) && !reached[edge.holder] {
				reached[edge.holder] = true
				queue = append(queue, edge.holder)
			}
		}
	}
	return reached[id]
}
