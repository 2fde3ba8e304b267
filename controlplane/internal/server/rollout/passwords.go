package rollout

import (
	"bytes"
	"context"
	"database/sql"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// passwordsOwner names, among the stored secrets, the files that the password lookup has made for a template.
func passwordsOwner(team, template string) string {
	return storedsecrets.OwnerIn(team, "passwords of template "+template)
}

// DropPasswords deletes those of a template that is being deleted.
func DropPasswords(ctx context.Context, tx *sql.Tx, team, template string) error {
	return storedsecrets.Drop(ctx, tx, passwordsOwner(team, template))
}

func (d *driver) loadPasswords(ctx context.Context, template string) (passwords []*journalv1.Password, err error) {
	stored, err := storedsecrets.Table{Store: d.store}.Read(ctx, d.store.Reader, passwordsOwner(d.team, template))
	if err != nil {
		return nil, err
	}
	for _, encoded := range stored {
		password := &journalv1.Password{}
		if err := proto.Unmarshal([]byte(encoded), password); err != nil {
			return nil, err
		}
		passwords = append(passwords, password)
	}
	return passwords, nil
}

// KeepPassword implements the gRPC service. Of two launches that make one password, the first counts for both.
func (s *session) KeepPassword(
	ctx context.Context, request *workerv1.KeepPasswordRequest,
) (*workerv1.KeepPasswordResponse, error) {
	d := s.driver
	offered := request.GetPassword()
	if s.template == "" || !filepath.IsLocal(string(offered.GetPath())) {
		return nil, errOutOfTurn
	}
	encoded, err := proto.Marshal(offered)
	if err != nil {
		return nil, err
	}
	secrets := storedsecrets.Table{Store: d.store}
	owner := passwordsOwner(d.team, s.template)
	name := d.key.Digest(offered.GetPath())
	reply := &workerv1.KeepPasswordResponse{}
	keep := func(tx *sql.Tx, _ progress) error {
		stored, err := secrets.Get(ctx, tx, owner, name)
		if err != nil {
			return err
		}
		var earlier journalv1.Password
		if err := proto.Unmarshal([]byte(stored), &earlier); err != nil {
			return err
		}
		reply.Line = earlier.GetLine()
		if completes(earlier.GetLine(), request.GetBefore()) {
			return nil
		}
		reply.Line = offered.GetLine()
		return secrets.Put(ctx, tx, owner, name, string(encoded))
	}
	return reply, d.persist(ctx, func(bool) error { return d.advance(ctx, keep) })
}

// completes reports whether a stored line holds all that a file did, and more: a password, or its salt.
func completes(stored, before []byte) bool {
	if len(before) == 0 {
		return len(stored) > 0
	}
	return bytes.HasPrefix(stored, append(bytes.Clone(before), ' '))
}
