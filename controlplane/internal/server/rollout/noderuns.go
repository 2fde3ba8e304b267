package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// recordNodeRuns makes a rollout that has ended the last of each enrolled node that it got to.
func recordNodeRuns(ctx context.Context, tx *sql.Tx, r progress) error {
	predicted := 0
	team := ""
	if r.Predicted {
		predicted = 1
		team = r.Team
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO node_runs (node, predicted, team, rollout_id, finished_at, state, updated)
		SELECT h.name, CAST($2 AS BIGINT), CAST($3 AS TEXT), r.id, r.finished_at, h.state, h.updated
		FROM rollouts r JOIN rollout_hosts h ON h.rollout_id = r.id JOIN nodes n ON n.name = h.name
		WHERE r.id = $1 AND h.state NOT IN ('missed', 'held')
			AND (r.team = '' OR EXISTS (SELECT 1 FROM team_nodes t WHERE t.team = r.team AND t.node = n.name))
		ON CONFLICT (node, predicted, team) DO UPDATE
		SET rollout_id = excluded.rollout_id, finished_at = excluded.finished_at, state = excluded.state,
			updated = excluded.updated`, r.Id, predicted, team)
	return err
}

// ListNodeRuns implements the gRPC service. A team is told how its nodes fared in any real rollout, but only its own
// ids, why-runs and drift.
func (s Service) ListNodeRuns(
	ctx context.Context, request *apiv1.ListNodeRunsRequest,
) (*apiv1.ListNodeRunsResponse, error) {
	nodes := request.GetNodes()
	if len(nodes) == 0 {
		return &apiv1.ListNodeRunsResponse{}, nil
	} else if len(nodes) > store.PageSize(0) {
		return nil, invalid(errors.New("ask for at most 1,000 nodes at a time"))
	}
	places := make([]string, len(nodes))
	arguments := []any{authz.TeamOf(ctx)}
	for i, node := range nodes {
		places[i] = fmt.Sprintf("$%d", i+2)
		arguments = append(arguments, node)
	}
	runs, err := store.Select(ctx, s.store.Reader, func(row store.Row) (*apiv1.NodeRun, error) {
		var run apiv1.NodeRun
		var finished store.Time
		var state string
		err := row.Scan(&run.Node, &run.Predicted, &run.RolloutId, &finished, &state, &run.Updated)
		run.Finished = finished.Proto()
		run.State = hostState(state)
		return &run, err
	}, `SELECT n.node, n.predicted = 1, CASE WHEN $1 IN ('', r.team) THEN n.rollout_id ELSE '' END,
			n.finished_at, n.state, n.updated
		FROM node_runs n JOIN nodes ON nodes.name = n.node LEFT JOIN rollouts r ON r.id = n.rollout_id
		WHERE `+fleet.OfTeam+` AND (n.predicted = 0 OR $1 IN ('', r.team))
			AND n.node IN (`+strings.Join(places, ", ")+`) ORDER BY n.node, n.predicted, n.finished_at DESC`, arguments...)
	if err != nil {
		return nil, err
	}
	// On the whole server, the latest of the teams' why-runs counts.
	runs = slices.CompactFunc(runs, func(a, b *apiv1.NodeRun) bool {
		return a.GetNode() == b.GetNode() && a.GetPredicted() == b.GetPredicted()
	})
	// A host of that name was another if it was checked before the node enrolled, or by a team that lacks the node.
	drift, err := store.Select(ctx, s.store.Reader, scanDrift, selectDrift+`
		AND host IN (`+strings.Join(places, ", ")+`)
		AND checked_at >= (SELECT enrolled_at FROM nodes WHERE name = drift.host)
		AND (team = '' OR EXISTS (SELECT 1 FROM team_nodes t WHERE t.team = drift.team AND t.node = drift.host))`+
		driftOrder, arguments...)
	return &apiv1.ListNodeRunsResponse{Runs: runs, Drift: drift}, err
}
