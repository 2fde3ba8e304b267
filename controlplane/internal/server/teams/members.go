package teams

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const longestGroup = 512

// SetTeamRole implements the gRPC service.
func (s Service) SetTeamRole(
	ctx context.Context, request *apiv1.SetTeamRoleRequest,
) (*apiv1.SetTeamRoleResponse, error) {
	response := &apiv1.SetTeamRoleResponse{}
	return response, s.Store.Tx(ctx, func(tx *sql.Tx) (err error) {
		if err := SetRole(ctx, s.Trail, tx, request.GetTeam(), request.GetMember()); err != nil {
			return err
		}
		response.Team, err = loadTeam(ctx, tx, request.GetTeam())
		return err
	})
}

// SetRole gives a member a role in a team, or with no role takes the member out.
func SetRole(ctx context.Context, trail *authz.Trail, tx *sql.Tx, team string, member *apiv1.TeamMember) error {
	if err := authz.CheckTeam(ctx, tx, team); err != nil {
		return err
	}
	name, err := resolveMember(ctx, tx, member.GetName())
	if err != nil {
		return err
	}
	role := member.GetRole()
	if _, err := authz.ParseRole(role); err != nil && role != "" {
		return invalid("%s", err)
	}
	before, err := store.ScanValue[string](tx.QueryRowContext(ctx,
		`DELETE FROM team_members WHERE team = $1 AND member = $2 RETURNING role`, team, name))
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	if role == "" && before == "" {
		return status.Errorf(codes.NotFound, "%s has no role in the team %s; see `muster team show %[2]s`", name, team)
	}
	if role == "" {
		return trail.RecordIn(ctx, tx, team, "team.revoke", team, name+", who was "+before)
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO team_members (team, member, role) VALUES ($1, $2, $3)`, team, name, role)
	if err != nil || role == before {
		return err
	}
	return trail.RecordIn(ctx, tx, team, "team.grant", team, name+" from "+cmp.Or(before, "no role")+" to "+role)
}

// resolveMember spells an account's name as the account does. The account must exist: a name alone proves nothing,
// and whoever first signed in under it would get the role.
func resolveMember(ctx context.Context, tx *sql.Tx, member string) (string, error) {
	if group, isGroup := strings.CutPrefix(member, authz.GroupPrefix); isGroup {
		if group == "" || group == "*" || len(group) > longestGroup || strings.ContainsFunc(group, unicode.IsControl) {
			return "", invalid("name one group as the provider sends it, in at most %d bytes", longestGroup)
		}
		return member, nil
	}
	user, isUser := strings.CutPrefix(member, authz.UserPrefix)
	if !isUser {
		return "", invalid("a member is user:NAME or group:NAME, not %.64q; a token gets its team when it is made", member)
	}
	name, err := store.ScanValue[string](
		tx.QueryRowContext(ctx, `SELECT name FROM users WHERE lower(name) = lower($1)`, user))
	if errors.Is(err, sql.ErrNoRows) {
		return "", status.Errorf(codes.NotFound, "there is no account called %.128q; see `muster user list`", user)
	}
	return authz.UserPrefix + name, err
}
