package fleet

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// lastSeen is stored in batches, since a whole fleet connects at once after a restart.
type lastSeen struct {
	address, platform      string
	at, certificateExpires store.Time
}

// noteLastSeen needs the lock.
func (f *Fleet) noteLastSeen(c *connection) {
	f.sightings[c.name] = lastSeen{
		c.address,
		c.platform,
		store.At(f.trail.Now()),
		store.At(c.certificate.Load().NotAfter),
	}
}

// Upkeep renews the certificates that are due, stores which nodes were seen,
// and deletes expired join tokens. It waits for no node.
func (f *Fleet) Upkeep(ctx context.Context) error {
	for _, c := range f.connections() {
		f.sendPending(c)
	}
	var err error
	if f.store.Shared {
		err = f.recheck(ctx)
	}
	return cmp.Or(f.SaveSightings(ctx), err, f.addBriefs(ctx), f.store.Tx(ctx, func(tx *sql.Tx) error {
		var size int64
		if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM nodes WHERE revoked_at IS NULL`).
			Scan(&size); err != nil {
			return err
		}
		f.size.Store(size)
		_, err := tx.ExecContext(ctx, `DELETE FROM join_tokens WHERE expires_at <= $1`, store.At(f.trail.Now()))
		return err
	}))
}

// SaveSightings stores which nodes were seen, a few at a time, so that other writers get their turn.
func (f *Fleet) SaveSightings(ctx context.Context) error {
	const together = 250
	f.mu.Lock()
	sightings := f.sightings
	f.sightings = map[string]lastSeen{}
	f.dropEmptyAttachments()
	f.mu.Unlock()
	for names := range slices.Chunk(slices.Collect(maps.Keys(sightings)), together) {
		err := f.store.Tx(ctx, func(tx *sql.Tx) error {
			update, err := tx.PrepareContext(ctx,
				`UPDATE nodes SET address = $2, platform = $3, last_seen_at = $4, certificate_expires_at = $5 WHERE name = $1`)
			if err != nil {
				return err
			}
			defer update.Close()
			for _, name := range names {
				seen := sightings[name]
				_, err := update.ExecContext(ctx, name, seen.address, seen.platform, seen.at, seen.certificateExpires)
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// sendPending sends a node what it is owed, in the background, unless it has yet to read the last lot.
func (f *Fleet) sendPending(c *connection) {
	if c.tending.Swap(true) {
		return
	}
	go func() {
		defer c.tending.Store(false)
		c.client.Flush()
		if f.authority.Due(c.certificate.Load()) {
			if err := f.renew(c); err != nil {
				f.log.Warn("a node's certificate was not renewed", "node", c.name, "error", err)
			}
		}
	}()
}

func (f *Fleet) renew(c *connection) error {
	certificate, err := f.authority.IssueNode(c.name, c.certificate.Load().PublicKey)
	if err != nil {
		return err
	}
	err = c.send(&executorv1.ServerFrame{Frame: &executorv1.ServerFrame_Certificate{Certificate: certificate.Raw}})
	if err != nil {
		return err
	}
	c.certificate.Store(certificate)
	f.metrics.renewals.Inc()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteLastSeen(c)
	return nil
}
