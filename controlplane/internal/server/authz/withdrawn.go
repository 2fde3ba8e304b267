package authz

import (
	"context"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// Withdrawn describes a caller whose access an admin has taken away, and is empty for any other.
func Withdrawn(ctx context.Context, db store.Querier, caller string) (string, error) {
	query := `SELECT count(*) FROM tokens WHERE name = $1 AND revoked_at IS NOT NULL`
	described := "the token " + caller + ", which has been revoked"
	name, isUser := strings.CutPrefix(caller, UserPrefix)
	if isUser {
		query = `SELECT count(*) FROM users WHERE name = $1 AND disabled_at IS NOT NULL`
		described = "the account " + name + ", which has been disabled"
	}
	var count int
	if err := db.QueryRowContext(ctx, query, name).Scan(&count); err != nil || count == 0 {
		return "", err
	}
	return described, nil
}
