package server

import (
	"context"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/access"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/link"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Backup copies a data directory to a new one, whether or not a server is running on it.
func Backup(ctx context.Context, data, target string) error {
	s, err := store.OpenExisting(data)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.Backup(ctx, target)
}

// AdminToken makes an admin's token for one who has lost theirs, but can write the data directory.
func AdminToken(ctx context.Context, data, name string) (string, error) {
	s, err := store.OpenExisting(data)
	if err != nil {
		return "", err
	}
	defer s.Close()
	root, err := link.ReadCertificate(s.KeyPath(authorityCertificate))
	if err != nil {
		return "", err
	}
	tokens := access.Service{Trail: &access.Trail{Store: s, Now: time.Now}, Authority: link.FingerprintOf(root.RawSubjectPublicKeyInfo)}
	response, err := tokens.CreateToken(ctx, &apiv1.CreateTokenRequest{Name: name, Role: string(access.Admin)})
	return response.GetSecret(), err
}
