package fleet

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
)

// The table team_nodes says which team owns which node, so that every query can keep to a team. This file writes it.

// OfTeam is the condition that the team in $1 owns a row of the table nodes. The empty team owns all.
const OfTeam = `($1 = '' OR EXISTS (SELECT 1 FROM team_nodes WHERE team = $1 AND node = nodes.name))`

// AssignTeam gives a team the nodes that match a pattern, and no others.
func AssignTeam(ctx context.Context, s *store.Store, tx *sql.Tx, team string, pattern nodepattern.Pattern) error {
	nodes, err := store.Select(ctx, tx, func(row store.Row) (n nodepattern.Node, err error) {
		err = row.Scan(&n.Name, store.JSON(&n.Groups), store.JSON(&n.Labels))
		return n, err
	}, `SELECT name, node_groups, labels FROM nodes`)
	if err != nil {
		return err
	}
	owned, err := store.Select(ctx, tx, store.ScanValue[string], `SELECT node FROM team_nodes WHERE team = $1`, team)
	if err != nil {
		return err
	}
	nodes = slices.DeleteFunc(nodes, func(n nodepattern.Node) bool { return !pattern.Matches(n) })
	matched := map[string]bool{}
	for _, node := range nodes {
		matched[node.Name] = true
	}
	for _, node := range owned {
		if matched[node] {
			continue
		}
		if err := takeNode(ctx, tx, team, node); err != nil {
			return err
		}
	}
	return s.InsertEach(ctx, tx, `team_nodes (team, node)`, `ON CONFLICT (team, node) DO NOTHING`, len(nodes),
		func(i int) []any { return []any{team, nodes[i].Name} })
}

// ReleaseTeam takes all its nodes from a team that is deleted, and the drift that no run could clear any more.
func ReleaseTeam(ctx context.Context, tx *sql.Tx, team string) error {
	for _, statement := range []string{`DELETE FROM team_nodes WHERE team = $1`, `DELETE FROM drift WHERE team = $1`} {
		if _, err := tx.ExecContext(ctx, statement, team); err != nil {
			return err
		}
	}
	return noteLoss(ctx, tx, team)
}

// noteLoss tells the team's running rollouts to look again at which nodes they may call.
func noteLoss(ctx context.Context, tx *sql.Tx, team string) error {
	_, err := tx.ExecContext(ctx, `UPDATE teams SET losses = losses + 1 WHERE name = $1`, team)
	return err
}

// assignNode gives a node to the teams whose patterns it matches now, and takes it from the others.
func assignNode(ctx context.Context, tx *sql.Tx, node nodepattern.Node) error {
	type team struct{ name, pattern string }
	teams, err := store.Select(ctx, tx, func(row store.Row) (t team, err error) {
		err = row.Scan(&t.name, &t.pattern)
		return t, err
	}, `SELECT name, nodes FROM teams WHERE deleted_at IS NULL`)
	if err != nil {
		return err
	}
	for _, t := range teams {
		pattern, err := nodepattern.Parse(t.pattern)
		if err != nil {
			return err
		}
		if pattern.Matches(node) {
			_, err = tx.ExecContext(ctx, `INSERT INTO team_nodes (team, node) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
				t.name, node.Name)
		} else {
			err = takeNode(ctx, tx, t.name, node.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func takeNode(ctx context.Context, tx *sql.Tx, team, node string) error {
	had, err := store.Changed(tx.ExecContext(ctx, `DELETE FROM team_nodes WHERE team = $1 AND node = $2`, team, node))
	if !had {
		return err
	}
	// The team can neither check nor repair what it has found there.
	if _, err := tx.ExecContext(ctx, `DELETE FROM drift WHERE team = $1 AND host = $2`, team, node); err != nil {
		return err
	}
	return noteLoss(ctx, tx, team)
}

// checkHoldIsNotAnothers keeps a team from ending or replacing the hold of one with which it shares the node.
func checkHoldIsNotAnothers(n Node, team string, owners []string) error {
	if n.Hold == nil || team == "" || n.Hold.team == team || !slices.Contains(owners, n.Hold.team) {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition,
		"%s is held by another team; that team can release it, and so can an operator of the whole server", n.Name)
}

// Owns reports whether a node is enrolled and a team's now. The empty team owns every name.
func (f *Fleet) Owns(ctx context.Context, team, node string) (bool, error) {
	if team == "" {
		return true, nil
	}
	_, err := f.node(ctx, f.store.Reader, team, node)
	if errors.Is(err, ErrNotEnrolled) {
		return false, nil
	}
	return err == nil, err
}

// OutsideOf lists the nodes that a team does not own, the revoked ones too.
func (f *Fleet) OutsideOf(ctx context.Context, team string) ([]string, error) {
	return store.Select(ctx, f.store.Reader, store.ScanValue[string],
		`SELECT name FROM nodes WHERE NOT `+OfTeam, team)
}

// Losses changes whenever a team loses a node.
func (f *Fleet) Losses(ctx context.Context, team string) (count int64, err error) {
	err = f.store.Reader.QueryRowContext(ctx, `SELECT losses FROM teams WHERE name = $1`, team).Scan(&count)
	return count, err
}
