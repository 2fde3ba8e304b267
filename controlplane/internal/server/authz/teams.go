package authz

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// GroupPrefix begins the name of a group of OpenID Connect among a team's members.
const GroupPrefix = "group:"

// TeamOf returns the team in which the context's caller acts. It is empty for one who acts on the whole server.
// Whatever reads a team's data must keep to it, in the query itself.
func TeamOf(ctx context.Context) string { return CallerOf(ctx).Team }

// InTeam has a caller who acts on the whole server act in one team. It never takes a caller out of theirs.
func InTeam(ctx context.Context, team string) context.Context {
	caller := CallerOf(ctx)
	if caller.Team != "" || team == "" {
		return ctx
	}
	return WithCaller(ctx, caller.Entering(team, ""))
}

// Entering returns the caller acting in a team, with the higher of their role on the server and that in the team.
func (c Caller) Entering(team string, inTeam Role) Caller {
	c.serverRole = c.Role
	c.Team = team
	c.Role = higher(c.Role, inTeam)
	return c
}

// OnServer returns the caller outside any team. That leaves no role to one who has only a team's.
func (c Caller) OnServer() Caller {
	if c.Team != "" {
		c.Role = c.serverRole
		c.Team = ""
	}
	return c
}

func higher(a, b Role) Role {
	if b.rank() > a.rank() {
		return b
	}
	return a
}

// TeamRoles gives a role by the name of a team.
type TeamRoles map[string]Role

// Names lists the teams in order.
func (r TeamRoles) Names() []string { return slices.Sorted(maps.Keys(r)) }

// RolesInTeams returns the highest role in each team that an account has, by its own name or by one of its groups.
func RolesInTeams(ctx context.Context, db store.Querier, user string, groups []string) (TeamRoles, error) {
	roles := TeamRoles{}
	_, err := store.Select(ctx, db, func(row store.Row) (team string, err error) {
		var member string
		var role Role
		err = row.Scan(&team, &member, &role)
		group, isGroup := strings.CutPrefix(member, GroupPrefix)
		if !isGroup || slices.Contains(groups, group) {
			roles[team] = higher(roles[team], role)
		}
		return team, err
	}, `SELECT team, member, role FROM team_members WHERE member = $1 OR member LIKE 'group:%'`, UserPrefix+user)
	return roles, err
}

// CheckTeam refuses the name of a team that does not exist. It is for callers who may know all teams.
func CheckTeam(ctx context.Context, db store.Querier, team string) error {
	var exists bool
	const query = `SELECT EXISTS (SELECT 1 FROM teams WHERE name = $1 AND deleted_at IS NULL)`
	if err := db.QueryRowContext(ctx, query, team).Scan(&exists); err != nil || exists {
		return err
	}
	return status.Errorf(codes.NotFound, "there is no team called %.64q; see `muster team list`", team)
}

// ErrNotInTeam is the same whether or not the team exists.
var ErrNotInTeam = status.Error(codes.PermissionDenied, "you have no role in a team of that name")

// chooseTeam has a token act in the team that its call names, if it names one.
func (g *Guard) chooseTeam(ctx context.Context, caller Caller, team string) (Caller, error) {
	if team == "" || team == caller.Team {
		return caller, nil
	}
	if caller.Team != "" || !caller.Role.Includes(Viewer) {
		return Caller{}, ErrNotInTeam
	}
	return caller.Entering(team, ""), CheckTeam(ctx, g.trail.Store.Reader, team)
}

// checkFitsTeam refuses a call that has chosen a team and would not keep to it, such as a freeze.
func checkFitsTeam(caller Caller, method string) error {
	if caller.Team == "" || forTeams[method] || namingTeams[method] {
		return nil
	}
	return status.Errorf(codes.InvalidArgument,
		"this concerns the whole server, and cannot be kept to the team %s; leave out --team and MUSTER_TEAM", caller.Team)
}
