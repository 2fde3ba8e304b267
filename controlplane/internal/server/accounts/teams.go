package accounts

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// NoRole takes away an account's role on the whole server, and leaves it those in teams.
const NoRole = "none"

var errNoRole = status.Error(codes.PermissionDenied, "your account has no role on the server or in a team; ask an admin")

// addTeams fills in an account's roles in teams.
func addTeams(ctx context.Context, db store.Querier, u *apiv1.User) error {
	roles, err := authz.RolesInTeams(ctx, db, u.GetName(), u.GetGroups())
	u.Teams = map[string]string{}
	for team, role := range roles {
		u.Teams[team] = string(role)
	}
	return err
}

// Places is where somebody who has signed in may act.
type Places struct {
	// Caller acts on the whole server, and has no role if they have only those in teams.
	Caller authz.Caller
	// Teams has each team that they may act in. One with a role on the server may act in all.
	Teams authz.TeamRoles
}

// PlacesOf finds them for a caller from [Service.Identify].
func (p *Service) PlacesOf(ctx context.Context, caller authz.Caller) (Places, error) {
	roles, err := authz.RolesInTeams(ctx, p.store.Reader, strings.TrimPrefix(caller.Name, authz.UserPrefix), caller.Groups)
	if err != nil || caller.Role == "" {
		return Places{caller, roles}, err
	}
	all, err := store.Select(ctx, p.store.Reader, store.ScanValue[string],
		`SELECT name FROM teams WHERE deleted_at IS NULL`)
	for _, team := range all {
		if roles[team] == "" {
			roles[team] = caller.Role
		}
	}
	return Places{caller, roles}, err
}

// All lists the teams in order, after the empty team for one who may act on the whole server.
func (p Places) All() []string {
	if p.Caller.Role == "" {
		return p.Teams.Names()
	}
	return append([]string{""}, p.Teams.Names()...)
}

// Enter returns the caller acting in a team, or with the empty one on the whole server.
func (p Places) Enter(team string) (authz.Caller, error) {
	switch {
	case !slices.Contains(p.All(), team):
		return authz.Caller{}, authz.ErrNotInTeam
	case team == "":
		return p.Caller, nil
	}
	return p.Caller.Entering(team, p.Teams[team]), nil
}
