package fleet

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"database/sql"
	"errors"
	"path"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	"github.com/musterfleet/muster/proto/enrolment"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

var errUsedUp = status.Error(codes.PermissionDenied,
	"the join token has no uses left; make another with `muster node token`")

// Join implements the gRPC service.
func (a Agents) Join(ctx context.Context, request *executorv1.JoinRequest) (*executorv1.JoinResponse, error) {
	if err := checkNodeName(request.GetName()); err != nil {
		return nil, err
	}
	signed, err := x509.ParseCertificateRequest(request.GetCertificateRequest())
	if err != nil {
		return nil, invalid("the certificate request is not PKCS #10")
	}
	if _, ok := signed.PublicKey.(*ecdsa.PublicKey); !ok || signed.CheckSignature() != nil {
		return nil, invalid("the certificate request must be signed with its own ECDSA key")
	}
	certificate, err := a.authority.IssueNode(request.GetName(), signed.PublicKey)
	if err != nil {
		return nil, err
	}
	if err := a.store.Tx(ctx, func(tx *sql.Tx) error { return a.enrol(ctx, tx, certificate) }); err != nil {
		return nil, err
	}
	a.size.Add(1)
	return &executorv1.JoinResponse{Certificate: certificate.Raw}, nil
}

func (f *Fleet) enrol(ctx context.Context, tx *sql.Tx, certificate *x509.Certificate) error {
	caller := authz.CallerOf(ctx)
	name := certificate.Subject.CommonName
	key := enrolment.FingerprintOf(certificate.RawSubjectPublicKeyInfo)
	token, err := scanJoinToken(tx.QueryRowContext(ctx, selectJoinTokens+`WHERE id = $1`, caller.Name))
	if errors.Is(err, sql.ErrNoRows) {
		return errUsedUp
	} else if err != nil {
		return err
	}
	holder, err := f.scanNode(tx.QueryRowContext(ctx, selectNodes+`WHERE lower(name) = lower($2)`, "", name))
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return err
	}
	taken := err == nil && holder.revoked.IsZero()
	returning := taken && holder.key == key && holder.Name == name
	switch matches, _ := path.Match(token.GetNames(), name); {
	// A node whose reply was lost may ask again, though it took the last use.
	case token.GetUsesLeft() == 0 && (!returning || holder.joinToken != token.GetId()):
		return errUsedUp
	case !matches:
		return status.Errorf(codes.PermissionDenied, "the join token is only for names that match %s", token.GetNames())
	case returning:
		if _, err := tx.ExecContext(ctx, `UPDATE nodes SET certificate_expires_at = $2 WHERE name = $1`, name,
			store.At(certificate.NotAfter)); err != nil {
			return err
		}
		return f.recordForOwners(ctx, tx, "node.rejoin", name, "")
	case taken:
		return status.Errorf(codes.AlreadyExists,
			"another node is called %s; choose a different --name, or free this one with `muster node revoke %[1]s`",
			holder.Name)
	case token.created.Before(holder.revoked.Time) || token.GetId() == holder.joinToken:
		return status.Errorf(codes.PermissionDenied,
			"%s has been revoked, and needs a join token that was made after that", holder.Name)
	case holder.key == key:
		return status.Error(codes.FailedPrecondition, "the key has been revoked; make a new one")
	}
	// The teams of a revoked node lose its name here, and their running rollouts must hear of that.
	_, err = tx.ExecContext(ctx,
		`UPDATE teams SET losses = losses + 1 WHERE name IN (SELECT team FROM team_nodes WHERE node = $1)`, holder.Name)
	if err != nil {
		return err
	}
	// What was found on the revoked machine says nothing of this one.
	if _, err := tx.ExecContext(ctx, `DELETE FROM drift WHERE host = $1`, holder.Name); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `DELETE FROM nodes WHERE lower(name) = lower($1)`, name); err != nil {
		return err
	}
	_, err = tx.ExecContext(
		ctx,
		`
		INSERT INTO nodes (name, key_fingerprint, join_token, node_groups, labels, address, enrolled_at, certificate_expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		name,
		key,
		token.GetId(),
		store.JSON(&token.Groups),
		store.JSON(&token.Labels),
		caller.Address,
		store.At(f.trail.Now()),
		store.At(certificate.NotAfter),
	)
	if err != nil {
		return err
	}
	joined := nodepattern.Node{Name: name, Groups: token.GetGroups(), Labels: token.GetLabels()}
	if err := assignNode(ctx, tx, joined); err != nil {
		return err
	}
	spent, err := store.Changed(tx.ExecContext(ctx,
		`UPDATE join_tokens SET uses_left = uses_left - 1 WHERE id = $1 AND uses_left > 0`, token.GetId()))
	if err != nil {
		return err
	} else if !spent {
		return errUsedUp
	}
	return f.recordForOwners(ctx, tx, "node.join", name, describeTraits(token.GetGroups(), token.GetLabels()))
}
