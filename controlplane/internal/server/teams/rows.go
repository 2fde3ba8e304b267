package teams

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func scanTeam(row store.Row) (*apiv1.Team, error) {
	var team apiv1.Team
	var created store.Time
	err := row.Scan(&team.Name, &team.Nodes, &team.Version, &created, &team.NodeCount)
	team.CreatedAt = created.Proto()
	return &team, err
}

func scanMember(row store.Row) (*apiv1.TeamMember, error) {
	member := &apiv1.TeamMember{}
	return member, row.Scan(&member.Name, &member.Role)
}

// load returns one team, or all if name is empty.
func load(ctx context.Context, db store.Querier, name string) ([]*apiv1.Team, error) {
	teams, err := store.Select(ctx, db, scanTeam, `
		SELECT name, nodes, version, created_at, (
			SELECT count(*) FROM team_nodes o JOIN nodes n ON n.name = o.node
			WHERE o.team = teams.name AND n.revoked_at IS NULL)
		FROM teams WHERE deleted_at IS NULL AND $1 IN ('', name) ORDER BY lower(name)`, name)
	if err != nil {
		return nil, err
	}
	for _, team := range teams {
		team.Members, err = store.Select(ctx, db, scanMember,
			`SELECT member, role FROM team_members WHERE team = $1 ORDER BY member`, team.GetName())
		if err != nil {
			return nil, err
		}
		if authz.TeamOf(ctx) != "" {
			continue
		}
		team.SharesWith, err = store.Select(ctx, db, store.ScanValue[string], `
			SELECT DISTINCT other.team FROM team_nodes own
			JOIN team_nodes other ON other.node = own.node JOIN nodes n ON n.name = own.node
			WHERE own.team = $1 AND other.team <> $1 AND n.revoked_at IS NULL ORDER BY other.team`, team.GetName())
		if err != nil {
			return nil, err
		}
	}
	return teams, nil
}

func loadTeam(ctx context.Context, db store.Querier, name string) (*apiv1.Team, error) {
	if err := authz.CheckTeam(ctx, db, name); err != nil {
		return nil, err
	}
	teams, err := load(ctx, db, name)
	if err != nil {
		return nil, err
	}
	return teams[0], nil
}
