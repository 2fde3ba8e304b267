package rollout

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

const leaseTerm = 15 * time.Second

var errFenced = errors.New("another control plane has taken over the rollout")

// lease is the right to drive one rollout.
type lease struct {
	*Manager
	id    string
	team  string
	fence int64
	// keyOf stands for a host in claims.
	keyOf func(host string) string
	// format is that in which the rollout is stored, and acquired when the lease was.
	format   int
	acquired time.Time
	leaseClock
}

// nextFence returns a number above all before it. An executor remembers only
// the highest that it has seen, so all rollouts draw from one counter. The clock
// keeps that from going backwards when a backup is restored.
func nextFence(ctx context.Context, tx *sql.Tx) (fence int64, err error) {
	err = tx.QueryRowContext(ctx,
		`UPDATE last_fence SET fence = CASE WHEN fence < $1 THEN $1 ELSE fence + 1 END RETURNING fence`,
		time.Now().UnixMicro()).
		Scan(&fence)
	return fence, err
}

const available = `finished_at IS NULL AND (owner = $1 OR lease_expires_at < $2)`

// acquire returns nil if the rollout has ended, or another process holds it.
func (m *Manager) acquire(ctx context.Context, id string) (l *lease, err error) {
	began := time.Now()
	err = m.store.Tx(ctx, func(tx *sql.Tx) error {
		fence, err := nextFence(ctx, tx)
		if err != nil {
			return err
		}
		now := m.trail.Now()
		taken, err := store.Changed(tx.ExecContext(ctx,
			`UPDATE rollouts SET owner = $1, lease_expires_at = $3, fence = $4 WHERE id = $5 AND `+available, m.owner,
			store.At(now), store.At(now.Add(leaseTerm)), fence, id))
		if !taken {
			return err
		}
		l = &lease{Manager: m, id: id, fence: fence, keyOf: m.sharedKey, acquired: began}
		l.renewed.Store(&began)
		return tx.QueryRowContext(ctx, `SELECT format, team FROM rollouts WHERE id = $1`, id).Scan(&l.format, &l.team)
	})
	return l, err
}

// renew also locks the row, and so must come first in every transaction that writes for the rollout.
func (l *lease) renew(ctx context.Context, db store.Querier) error {
	held, err := store.Changed(db.ExecContext(ctx,
		`UPDATE rollouts SET lease_expires_at = $3 WHERE id = $1 AND fence = $2`, l.id, l.fence,
		store.At(l.trail.Now().Add(leaseTerm))))
	if err == nil && !held {
		return errFenced
	}
	return err
}

// write commits nothing unless the lease is still held.
func (l *lease) write(ctx context.Context, work func(*sql.Tx) error) error {
	return l.store.ParallelTx(ctx, func(tx *sql.Tx) error {
		if err := l.renew(ctx, tx); err != nil {
			return err
		}
		return work(tx)
	})
}

// advance is write for a change to the rollout's own row.
func (l *lease) advance(ctx context.Context, edit func(*sql.Tx, progress) error) error {
	_, err := l.change(ctx, l.id, func(tx *sql.Tx) error { return l.renew(ctx, tx) }, edit)
	return err
}

// otherClaimant returns a rollout that has claimed one of the hosts, if any has.
func (l *lease) otherClaimant(ctx context.Context, db store.Querier, hosts []string) (string, error) {
	taken, err := store.Select(ctx, db, func(row store.Row) (claim [2]string, err error) {
		err = row.Scan(&claim[0], &claim[1])
		return claim, err
	}, `SELECT host, rollout_id FROM claims WHERE rollout_id <> $1`, l.id)
	holders := make(map[string]string, len(taken))
	for _, claim := range taken {
		holders[claim[0]] = claim[1]
	}
	for i := 0; i < len(hosts) && len(holders) > 0; i++ {
		if holder := holders[l.keyOf(hosts[i])]; holder != "" {
			return holder, nil
		}
	}
	return "", err
}

// errContended undoes a claim that lost a race.
var errContended = errors.New("another rollout has claimed a host")

// claim takes all of the hosts or none, so that waves cannot deadlock. The fencing
// number for their calls is drawn only now, after any rollout that had them before.
func (l *lease) claim(ctx context.Context, tx *sql.Tx, hosts []string) (fence int64, err error) {
	// The counter's row also makes claims take turns.
	fence, err = nextFence(ctx, tx)
	if err != nil {
		return 0, err
	}
	if rival, err := l.otherClaimant(ctx, tx, hosts); err != nil {
		return 0, err
	} else if rival != "" {
		return 0, errContended
	}
	if _, err := l.recallAbandoned(ctx, tx); err != nil {
		return 0, err
	}
	// Each rollout has a localhost of its own.
	hosts = slices.DeleteFunc(slices.Clone(hosts), inventory.IsLocal)
	return fence, l.store.InsertEach(ctx, tx, `claims (host, rollout_id)`, `ON CONFLICT (host) DO NOTHING`, len(hosts),
		func(i int) []any { return []any{l.keyOf(hosts[i]), l.id} })
}

func (l *lease) releaseClaims(ctx context.Context, tx *sql.Tx) error {
	if _, err := tx.ExecContext(ctx, `DELETE FROM delegate_waits WHERE rollout_id = $1`, l.id); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM claims WHERE rollout_id = $1`, l.id)
	return err
}
