package authz

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// Withdrawn describes a caller whose access to a team, or with none to the server, an admin has taken away.
// It is empty for any other.
func Withdrawn(ctx context.Context, db store.Querier, team, caller string) (string, error) {
	if name, isUser := strings.CutPrefix(caller, UserPrefix); isUser {
		return withdrawnAccount(ctx, db, team, name)
	}
	var revoked bool
	const query = `SELECT EXISTS (SELECT 1 FROM tokens WHERE name = $1 AND revoked_at IS NOT NULL)`
	if err := db.QueryRowContext(ctx, query, caller).Scan(&revoked); err != nil || !revoked {
		return "", err
	}
	return "the token " + caller + ", which has been revoked", nil
}

func withdrawnAccount(ctx context.Context, db store.Querier, team, name string) (string, error) {
	var disabled bool
	var role Role
	var groups []string
	err := db.QueryRowContext(ctx, `SELECT disabled_at IS NOT NULL, role, user_groups FROM users WHERE name = $1`, name).
		Scan(&disabled, &role, store.JSON(&groups))
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return "", nil
	case err != nil:
		return "", err
	case disabled:
		return "the account " + name + ", which has been disabled", nil
	case role != "" && team == "":
		return "", nil
	}
	// One who is taken out of a team may well stay a viewer of the server.
	roles, err := RolesInTeams(ctx, db, name, groups)
	if err != nil || higher(role, roles[team]).Includes(Operator) {
		return "", err
	}
	return "the account " + name + ", which has lost its role", nil
}
