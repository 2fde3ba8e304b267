package authz

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Service manages API tokens, and lists the audit trail.
type Service struct {
	apiv1.UnimplementedAccessServiceServer
	*Trail
	Authority enrolment.Fingerprint
}

// Hash is what is stored of a token. Tokens are random, so a slow hash would add nothing.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Expiry returns when something with the lifetime that a client asked for ends.
func Expiry(now time.Time, lifetime *durationpb.Duration) (store.Time, error) {
	if lifetime.AsDuration() <= 0 {
		return store.Time{}, status.Error(codes.InvalidArgument, "the lifetime must be more than zero, such as 24h")
	}
	return store.At(now.Add(lifetime.AsDuration())), nil
}

// CreateToken implements the gRPC service.
func (s *Service) CreateToken(
	ctx context.Context, request *apiv1.CreateTokenRequest,
) (*apiv1.CreateTokenResponse, error) {
	name := request.GetName()
	now := store.At(s.Now())
	if !regexp.MustCompile(`^[A-Za-z0-9][\w.@+-]{0,127}$`).MatchString(name) {
		return nil, status.Error(codes.InvalidArgument,
			"a token's name is 1 to 128 letters, digits and _ . @ + -, and starts with a letter or digit")
	}
	role, err := ParseRole(request.GetRole())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	var expires store.Time
	if request.GetLifetime() != nil {
		expires, err = Expiry(now.Time, request.GetLifetime())
		if err != nil {
			return nil, err
		}
	}
	token := &apiv1.Token{
		Name:      name,
		Role:      string(role),
		Team:      request.GetTeam(),
		CreatedBy: CallerOf(ctx).actor(),
		CreatedAt: now.Proto(),
		ExpiresAt: expires.Proto(),
	}
	secret := enrolment.APIToken.New(s.Authority)
	err = s.Store.Tx(ctx, func(tx *sql.Tx) error {
		if token.GetTeam() != "" {
			if err := CheckTeam(ctx, tx, token.GetTeam()); err != nil {
				return err
			}
		}
		created, err := store.Changed(tx.ExecContext(ctx, `
			INSERT INTO tokens (name, hash, role, created_by, created_at, expires_at, team)
			VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`,
			name, Hash(secret), token.GetRole(), token.GetCreatedBy(), now, expires, token.GetTeam()))
		if err != nil {
			return err
		}
		if !created {
			return status.Errorf(codes.AlreadyExists,
				"the name %s is taken; a revoked token keeps its name too, so that the audit trail stays clear", name)
		}
		return s.RecordIn(ctx, tx, token.GetTeam(), "token.create", name, "role "+string(role))
	})
	if err != nil {
		return nil, err
	}
	return &apiv1.CreateTokenResponse{Token: token, Secret: secret}, nil
}

// FirstToken makes a token called admin if there has never been one, and otherwise returns nothing.
func (s *Service) FirstToken(ctx context.Context) (string, error) {
	response, err := s.CreateToken(ctx, &apiv1.CreateTokenRequest{Name: "admin", Role: string(Admin)})
	if status.Code(err) == codes.AlreadyExists {
		return "", nil
	}
	return response.GetSecret(), err
}

// ListTokens implements the gRPC service.
func (s *Service) ListTokens(ctx context.Context, _ *apiv1.ListTokensRequest) (*apiv1.ListTokensResponse, error) {
	tokens, err := store.Select(ctx, s.Store.Reader, scanToken,
		`SELECT name, role, team, created_by, created_at, expires_at, revoked_at FROM tokens ORDER BY name`)
	return &apiv1.ListTokensResponse{Tokens: tokens}, err
}

func scanToken(row store.Row) (*apiv1.Token, error) {
	var token apiv1.Token
	var created, expires, revoked store.Time
	err := row.Scan(&token.Name, &token.Role, &token.Team, &token.CreatedBy, &created, &expires, &revoked)
	token.CreatedAt = created.Proto()
	token.ExpiresAt = expires.Proto()
	token.RevokedAt = revoked.Proto()
	return &token, err
}

// RevokeToken implements the gRPC service.
func (s *Service) RevokeToken(
	ctx context.Context, request *apiv1.RevokeTokenRequest,
) (*apiv1.RevokeTokenResponse, error) {
	name := request.GetName()
	return &apiv1.RevokeTokenResponse{}, s.Store.Tx(ctx, func(tx *sql.Tx) error {
		const revoke = `UPDATE tokens SET revoked_at = $1 WHERE name = $2 AND revoked_at IS NULL RETURNING team`
		var team string
		err := tx.QueryRowContext(ctx, revoke, store.At(s.Now()), name).Scan(&team)
		if errors.Is(err, sql.ErrNoRows) {
			return status.Errorf(codes.NotFound, "no token called %.128q is in use; see `muster token list`", name)
		} else if err != nil {
			return err
		}
		return s.RecordIn(ctx, tx, team, "token.revoke", name, "")
	})
}
