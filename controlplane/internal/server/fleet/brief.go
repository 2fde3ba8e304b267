package fleet

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet/nodequery"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// saveBrief follows a change of a node's facts, in the same transaction.
func saveBrief(ctx context.Context, tx *sql.Tx, name string, facts nodequery.Facts) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO node_briefs (name, facts) SELECT name, $2 FROM nodes WHERE name = $1 AND revoked_at IS NULL
		ON CONFLICT (name) DO UPDATE SET facts = excluded.facts`, name, []byte(facts.Brief()))
	return err
}

// addBriefs makes those of the facts that an earlier release has stored. Until then, a search reads all of them.
func (f *Fleet) addBriefs(ctx context.Context) error {
	missing, err := store.Select(ctx, f.store.Reader, store.ScanValue[string],
		`SELECT name FROM node_facts EXCEPT SELECT name FROM node_briefs
		EXCEPT SELECT name FROM nodes WHERE revoked_at IS NOT NULL`)
	if err != nil {
		return err
	}
	for names := range slices.Chunk(missing, factsAtOnce) {
		if err := f.store.Tx(ctx, func(tx *sql.Tx) error { return addBriefsOf(ctx, tx, names) }); err != nil {
			return err
		}
	}
	return nil
}

func addBriefsOf(ctx context.Context, tx *sql.Tx, names []string) error {
	for _, name := range names {
		var facts []byte
		err := tx.QueryRowContext(ctx, `SELECT facts FROM node_facts WHERE name = $1`, name).Scan(&facts)
		if err == nil {
			err = saveBrief(ctx, tx, name, facts)
		}
		if err != nil && !errors.Is(err, sql.ErrNoRows) { // Another node may have taken the name meanwhile.
			return err
		}
	}
	return nil
}
