package fleet

import (
	"context"
	"database/sql"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// This file decides which teams find a change to a node in their audit trails.

func ownersOf(ctx context.Context, tx *sql.Tx, node string) ([]string, error) {
	return store.Select(ctx, tx, store.ScanValue[string],
		`SELECT team FROM team_nodes WHERE node = $1 ORDER BY team`, node)
}

// recordFor makes one entry for each team, or one for the server if there is none.
func (f *Fleet) recordFor(ctx context.Context, tx *sql.Tx, teams []string, action, node, detail string) error {
	if len(teams) == 0 {
		teams = []string{""}
	}
	for _, team := range teams {
		if err := f.trail.RecordIn(ctx, tx, team, action, node, detail); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) recordForOwners(ctx context.Context, tx *sql.Tx, action, node, detail string) error {
	owners, err := ownersOf(ctx, tx, node)
	if err != nil {
		return err
	}
	return f.recordFor(ctx, tx, owners, action, node, detail)
}

// nodeChange is a change to a node that has been stored.
type nodeChange struct {
	action, node, detail string
	// owners are the teams that had the node before.
	owners []string
	// endedHold is the hold that the change has ended, if any.
	endedHold *Hold
}

// recordChange tells a team that gains or loses the node only that, since the detail may be about the other team.
func (f *Fleet) recordChange(ctx context.Context, tx *sql.Tx, c nodeChange) error {
	owners, err := ownersOf(ctx, tx, c.node)
	if err != nil {
		return err
	}
	var readers []string
	for _, team := range distinct(slices.Concat(c.owners, owners)) {
		switch {
		case !slices.Contains(owners, team):
			err = f.trail.RecordIn(ctx, tx, team, "team.lose-node", c.node, "")
		case !slices.Contains(c.owners, team):
			err = f.trail.RecordIn(ctx, tx, team, "team.gain-node", c.node, "")
		default:
			readers = append(readers, team)
		}
		if err != nil {
			return err
		}
	}
	if team := authz.TeamOf(ctx); team != "" {
		readers = []string{team}
	} else if c.endedHold != nil && c.endedHold.team != "" { // The detail gives that team's reason.
		readers = []string{c.endedHold.team}
	}
	return f.recordFor(ctx, tx, readers, c.action, c.node, c.detail)
}
