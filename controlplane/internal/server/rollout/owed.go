package rollout

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// A handler that was notified on a host and never ran to its end stays owed to that host, from rollout to rollout
// of one team.

func owedPlace(digest string) string { return "the handlers owed to host " + digest }

// loadOwed returns what is owed to those of the hosts that are owed anything.
func (m *Manager) loadOwed(
	ctx context.Context, db store.Querier, keyOf func(host string) string, hosts []string,
) (map[string]*journalv1.Handlers, error) {
	sealed := map[string][]byte{}
	_, err := store.Select(ctx, db, func(row store.Row) (digest string, err error) {
		var handlers []byte
		err = row.Scan(&digest, &handlers)
		sealed[digest] = handlers
		return digest, err
	}, `SELECT host, sealed_handlers FROM owed_handlers`)
	if err != nil || len(sealed) == 0 {
		return nil, err
	}
	owed := map[string]*journalv1.Handlers{}
	for _, name := range hosts {
		digest := keyOf(name)
		if sealed[digest] == nil {
			continue
		}
		owed[name] = &journalv1.Handlers{}
		err = errors.Join(err, m.unseal(owedPlace(digest), sealed[digest], owed[name]))
	}
	return owed, err
}

// saveOwed replaces what is owed to the host that has this key.
func (m *Manager) saveOwed(ctx context.Context, tx *sql.Tx, digest string, handlers []string) error {
	if len(handlers) == 0 {
		_, err := tx.ExecContext(ctx, `DELETE FROM owed_handlers WHERE host = $1`, digest)
		return err
	}
	sealed, err := m.sealed(owedPlace(digest), &journalv1.Handlers{Names: handlers})
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO owed_handlers (host, sealed_handlers) VALUES ($1, $2)
		ON CONFLICT (host) DO UPDATE SET sealed_handlers = excluded.sealed_handlers`, digest, sealed)
	return err
}

// addOwed adds to what is owed to each host of a rollout of no team.
func (m *Manager) addOwed(ctx context.Context, tx *sql.Tx, more map[string][]string) error {
	owed, err := m.loadOwed(ctx, tx, m.sharedKey, slices.Collect(maps.Keys(more)))
	if err != nil {
		return err
	}
	for host, handlers := range more {
		all := slices.Concat(owed[host].GetNames(), handlers)
		slices.Sort(all)
		if err := m.saveOwed(ctx, tx, m.sharedKey(host), slices.Compact(all)); err != nil {
			return err
		}
	}
	return nil
}
