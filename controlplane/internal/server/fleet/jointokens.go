package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"path"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type joinToken struct {
	*apiv1.JoinToken
	created store.Time
}

const selectJoinTokens = `SELECT id, node_groups, labels, names, uses_left, created_by, created_at, expires_at FROM join_tokens `

func scanJoinToken(row store.Row) (joinToken, error) {
	t := joinToken{JoinToken: &apiv1.JoinToken{}}
	var expires store.Time
	err := row.Scan(&t.Id, store.JSON(&t.Groups), store.JSON(&t.Labels), &t.Names, &t.UsesLeft, &t.CreatedBy,
		&t.created, &expires)
	t.ExpiresAt = expires.Proto()
	return t, err
}

// CreateJoinToken implements the gRPC service.
func (s Service) CreateJoinToken(
	ctx context.Context, request *apiv1.CreateJoinTokenRequest,
) (*apiv1.CreateJoinTokenResponse, error) {
	now := s.trail.Now()
	expires, err := authz.Expiry(now, request.GetLifetime())
	t := &apiv1.JoinToken{
		Id:        strings.ToLower(rand.Text()[:12]),
		Groups:    distinct(request.GetGroups()),
		Labels:    request.GetLabels(),
		Names:     cmp.Or(request.GetNames(), "*"),
		UsesLeft:  request.GetUses(),
		CreatedBy: authz.CallerOf(ctx).Name,
		ExpiresAt: expires.Proto(),
	}
	err = cmp.Or(err, checkTraits(t.GetGroups(), t.GetLabels()), checkText("the pattern of names", t.GetNames()))
	if err != nil {
		return nil, err
	}
	if _, err := path.Match(t.GetNames(), ""); err != nil {
		return nil, invalid("%q is not a pattern of names; write one such as web-*", t.GetNames())
	}
	if t.GetUsesLeft() == 0 {
		return nil, invalid("a join token needs at least one use")
	}
	secret := enrolment.JoinToken.New(s.authority.Fingerprint())
	return &apiv1.CreateJoinTokenResponse{Token: t, Secret: secret}, s.store.Tx(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(
			ctx,
			`
			INSERT INTO join_tokens (id, hash, node_groups, labels, names, uses_left, created_by, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
			t.GetId(),
			authz.Hash(secret),
			store.JSON(&t.Groups),
			store.JSON(&t.Labels),
			t.GetNames(),
			t.GetUsesLeft(),
			t.GetCreatedBy(),
			store.At(now),
			expires,
		)
		if err != nil {
			return err
		}
		return s.trail.Record(ctx, tx, "join-token.create", t.GetId(), fmt.Sprintf("uses %d, names %s, %s",
			t.GetUsesLeft(), t.GetNames(), describeTraits(t.GetGroups(), t.GetLabels())))
	})
}

// ListJoinTokens implements the gRPC service.
func (s Service) ListJoinTokens(
	ctx context.Context, _ *apiv1.ListJoinTokensRequest,
) (*apiv1.ListJoinTokensResponse, error) {
	tokens, err := store.Select(ctx, s.store.Reader, scanJoinToken,
		selectJoinTokens+`WHERE uses_left > 0 AND expires_at > $1 ORDER BY created_at, id`, store.At(s.trail.Now()))
	response := &apiv1.ListJoinTokensResponse{}
	for _, token := range tokens {
		response.Tokens = append(response.Tokens, token.JoinToken)
	}
	return response, err
}

// RevokeJoinToken implements the gRPC service.
func (s Service) RevokeJoinToken(
	ctx context.Context, request *apiv1.RevokeJoinTokenRequest,
) (*apiv1.RevokeJoinTokenResponse, error) {
	return &apiv1.RevokeJoinTokenResponse{}, s.store.Tx(ctx, func(tx *sql.Tx) error {
		deleted, err := store.Changed(tx.ExecContext(ctx, `DELETE FROM join_tokens WHERE id = $1`, request.GetId()))
		if err != nil {
			return err
		}
		if !deleted {
			return status.Error(codes.NotFound, "there is no join token with that id; see `muster node token list`")
		}
		return s.trail.Record(ctx, tx, "join-token.revoke", request.GetId(), "")
	})
}
