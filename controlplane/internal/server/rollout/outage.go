package rollout

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// retryInterval is how often a database that is away is tried.
const retryInterval = 500 * time.Millisecond

// leaseClock says how far a lease can be relied on, by this process's own steady clock.
type leaseClock struct {
	// renewed is when the last renewal that succeeded was begun.
	renewed atomic.Pointer[time.Time]
	// lapses counts the renewals that failed.
	lapses atomic.Int64
}

// isCertain reports whether no other replica can have taken the lease yet.
func (t *leaseClock) isCertain() bool { return time.Since(*t.renewed.Load()) < leaseTerm-time.Second }

// awaitFirm holds up a replica that was paused or cut off, until it has renewed the lease or learnt that it is lost.
func (t *leaseClock) awaitFirm(ctx context.Context) error {
	for !t.isCertain() {
		if err := await(ctx, nil, retryInterval/5); err != nil {
			return err
		}
	}
	return nil
}

// keep renews the lease until ctx ends or it is lost. An outage does not lose it.
func (l *lease) keep(ctx context.Context) error {
	for wait := leaseTerm / 5; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
		began := time.Now()
		patient, cancel := context.WithTimeout(ctx, leaseTerm/3)
		err := l.renew(patient, l.store.DB)
		cancel()
		switch {
		case err == nil:
			wait = leaseTerm / 5
			l.renewed.Store(&began)
		case l.store.Transient(err) || errors.Is(err, context.DeadlineExceeded):
			wait = retryInterval
			l.lapses.Add(1)
		default:
			return err
		}
	}
}

// persist repeats work for as long as the database is away, so that the worker,
// and the tasks that it runs over SSH, live through an outage. A commit whose
// answer was lost may have happened, so work is told when it is being repeated.
func (l *lease) persist(ctx context.Context, work func(again bool) error) error {
	for again := false; ; again = true {
		err := work(again)
		if !l.store.Transient(err) {
			return err
		}
		l.lapses.Add(1)
		if err := await(ctx, nil, retryInterval); err != nil {
			return err
		}
	}
}

// release lets another replica take over at once.
func (l *lease) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTerm/3)
	defer cancel()
	_, err := l.store.DB.ExecContext(ctx,
		`UPDATE rollouts SET owner = '', lease_expires_at = 0 WHERE id = $1 AND fence = $2`, l.id, l.fence)
	return err
}

// orphans lists the rollouts whose leases this process could take, or holds. Just
// after an outage every lease has run out, and their holders get time to renew them.
func (m *Manager) orphans(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTerm/3)
	defer cancel()
	expired := store.At(m.trail.Now())
	if time.Since(m.lastOutage) < leaseTerm/3 {
		expired = store.At(time.UnixMilli(1))
	}
	ids, err := store.Select(ctx, m.store.Reader, store.ScanValue[string],
		`SELECT id FROM rollouts WHERE `+available+` ORDER BY created_at`, m.owner, expired)
	if err != nil && m.store.Shared {
		m.lastOutage = time.Now()
	}
	return ids, err
}
