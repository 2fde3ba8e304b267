package server

import (
	"context"
	"errors"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Backup copies a data directory to a new one, whether or not a server is running on it.
func Backup(ctx context.Context, config Config, target string) error {
	if config.Database != "" {
		return errors.New(
			"back up PostgreSQL with its own tools, such as pg_dump, and beside it the directory keys of one replica")
	}
	s, err := store.OpenExisting(config.Data)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Backup(ctx, target)
}

// Move takes a data directory's database to PostgreSQL, and returns the number of rows.
func Move(ctx context.Context, config Config) (rows int64, err error) {
	s := &Server{Config: config}
	if err = s.lock(ctx); err == nil {
		rows, err = config.location().Move(ctx, sharedKeys...)
	}
	return rows, errors.Join(err, s.close())
}

// AdminToken makes an admin's token for one who has lost theirs, but can write the data directory.
func AdminToken(ctx context.Context, config Config, name string) (string, error) {
	s, err := config.location().OpenExisting()
	if err != nil {
		return "", err
	}
	defer s.Close()
	root, err := enrolment.ReadCertificate(s.KeyPath(authorityCertificate))
	if err != nil {
		return "", err
	}
	tokens := authz.Service{
		Trail:     &authz.Trail{Store: s, Now: time.Now},
		Authority: enrolment.FingerprintOf(root.RawSubjectPublicKeyInfo),
	}
	response, err := tokens.CreateToken(ctx, &apiv1.CreateTokenRequest{Name: name, Role: string(authz.Admin)})
	return response.GetSecret(), err
}
