// Package teams manages teams: the nodes that each owns, and who has a role in it.
//
// It enforces nothing. The guard puts each caller in a team, and whatever reads data keeps to [authz.TeamOf].
package teams

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// nameForm fits a path, a cookie and gRPC's metadata as it is.
var nameForm = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)

// Service is the gRPC service.
type Service struct {
	apiv1.UnimplementedTeamServiceServer
	*authz.Trail
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func parseNodes(text string) (nodepattern.Pattern, error) {
	pattern, err := nodepattern.Parse(text)
	if err != nil {
		return pattern, invalid("the pattern of nodes: %s", err)
	}
	return pattern, nil
}

// CreateTeam implements the gRPC service.
func (s Service) CreateTeam(ctx context.Context, request *apiv1.CreateTeamRequest) (*apiv1.CreateTeamResponse, error) {
	name := request.GetName()
	if !nameForm.MatchString(name) {
		return nil, invalid("a team's name is 1 to 63 letters, digits and _ . -, and starts with a letter or digit")
	}
	nodes := strings.TrimSpace(request.GetNodes())
	pattern, err := parseNodes(nodes)
	if err != nil {
		return nil, err
	}
	response := &apiv1.CreateTeamResponse{}
	return response, s.Store.Tx(ctx, func(tx *sql.Tx) error {
		var taken bool
		const find = `SELECT EXISTS (SELECT 1 FROM teams WHERE lower(name) = lower($1))`
		if err := tx.QueryRowContext(ctx, find, name).Scan(&taken); err != nil {
			return err
		}
		if taken {
			return status.Errorf(codes.AlreadyExists,
				"the name %s is taken; a deleted team keeps its name too, so that no other inherits its history", name)
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO teams (name, nodes, version, created_at) VALUES ($1, $2, 1, $3)`,
			name, nodes, store.At(s.Now()))
		if err != nil {
			return err
		}
		if err := fleet.AssignTeam(ctx, s.Store, tx, name, pattern); err != nil {
			return err
		}
		response.Team, err = loadTeam(ctx, tx, name)
		return cmp.Or(err, s.RecordIn(ctx, tx, name, "team.create", name, "nodes "+nodes))
	})
}

// ListTeams implements the gRPC service.
func (s Service) ListTeams(ctx context.Context, _ *apiv1.ListTeamsRequest) (*apiv1.ListTeamsResponse, error) {
	teams, err := load(ctx, s.Store.Reader, authz.TeamOf(ctx))
	return &apiv1.ListTeamsResponse{Teams: teams}, err
}

// UpdateTeam implements the gRPC service.
func (s Service) UpdateTeam(ctx context.Context, request *apiv1.UpdateTeamRequest) (*apiv1.UpdateTeamResponse, error) {
	name := request.GetName()
	nodes := strings.TrimSpace(request.GetNodes())
	pattern, err := parseNodes(nodes)
	if err != nil {
		return nil, err
	}
	response := &apiv1.UpdateTeamResponse{}
	return response, s.Store.Tx(ctx, func(tx *sql.Tx) error {
		before, err := loadTeam(ctx, tx, name)
		response.Team = before
		if err != nil || before.GetNodes() == nodes {
			return err
		}
		if version := request.GetVersion(); version != 0 && version != before.GetVersion() {
			return status.Errorf(codes.Aborted,
				"somebody has changed the team's nodes to %s since you read them; nothing was saved", before.GetNodes())
		}
		_, err = tx.ExecContext(ctx, `UPDATE teams SET nodes = $2, version = version + 1 WHERE name = $1`, name, nodes)
		if err != nil {
			return err
		}
		if err := fleet.AssignTeam(ctx, s.Store, tx, name, pattern); err != nil {
			return err
		}
		response.Team, err = loadTeam(ctx, tx, name)
		detail := fmt.Sprintf("nodes from %s to %s", before.GetNodes(), nodes)
		return cmp.Or(err, s.RecordIn(ctx, tx, name, "team.update", name, detail))
	})
}

// DeleteTeam implements the gRPC service.
func (s Service) DeleteTeam(ctx context.Context, request *apiv1.DeleteTeamRequest) (*apiv1.DeleteTeamResponse, error) {
	name := request.GetName()
	return &apiv1.DeleteTeamResponse{}, s.Store.Tx(ctx, func(tx *sql.Tx) error {
		if err := authz.CheckTeam(ctx, tx, name); err != nil {
			return err
		}
		if err := checkUnused(ctx, tx, name); err != nil {
			return err
		}
		now := store.At(s.Now())
		for _, statement := range []string{
			`UPDATE teams SET deleted_at = $2 WHERE name = $1`,
			`UPDATE tokens SET revoked_at = $2 WHERE team = $1 AND revoked_at IS NULL`,
		} {
			if _, err := tx.ExecContext(ctx, statement, name, now); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM team_members WHERE team = $1`, name); err != nil {
			return err
		}
		if err := fleet.ReleaseTeam(ctx, tx, name); err != nil {
			return err
		}
		return s.RecordIn(ctx, tx, name, "team.delete", name, "")
	})
}

// checkUnused refuses to delete a team with all that it has made.
func checkUnused(ctx context.Context, tx *sql.Tx, team string) error {
	const mostNamed = 20
	left, err := store.Select(ctx, tx, store.ScanValue[string], `
		SELECT kind || ' ' || name FROM definitions WHERE team = $1
		UNION SELECT 'schedule ' || id FROM schedules WHERE team = $1
		UNION SELECT 'running rollout ' || id FROM rollouts WHERE team = $1 AND finished_at IS NULL
		ORDER BY 1`, team)
	if err != nil || len(left) == 0 {
		return err
	}
	if len(left) > mostNamed {
		left = append(left[:mostNamed], fmt.Sprintf("%d more", len(left)-mostNamed))
	}
	return status.Errorf(codes.FailedPrecondition, "the team %s still has: %s; delete or cancel those first",
		team, strings.Join(left, ", "))
}
