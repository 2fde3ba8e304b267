package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/proto/enrolment"
)

// KeyPeers are the other replicas, which need the keys that are made while they run.
type KeyPeers interface {
	// Share fails if there are others, and none of them has taken the key.
	Share(ctx context.Context, name string, key []byte) error
	// Fetch returns nil if none of them has it.
	Fetch(ctx context.Context, name string) []byte
}

// KeyPath is where the key or certificate of that name is kept.
func (s *Store) KeyPath(name string) string { return filepath.Join(s.Dir, keyDirectory, name) }

// ReadKey returns a key, from another replica if need be.
func (s *Store) ReadKey(ctx context.Context, name string) ([]byte, error) {
	key, err := os.ReadFile(s.KeyPath(name))
	if errors.Is(err, fs.ErrNotExist) && s.Peers != nil {
		key = s.Peers.Fetch(ctx, name)
		if key != nil {
			err = enrolment.WritePrivate(s.KeyPath(name), key)
		}
	}
	return key, err
}

// WriteKey stores a new key, and gives it to the other replicas before anything depends on it.
func (s *Store) WriteKey(ctx context.Context, name string, key []byte) error {
	if err := enrolment.WritePrivate(s.KeyPath(name), key); err != nil || s.Peers == nil {
		return err
	}
	return s.Peers.Share(ctx, name, key)
}

// CheckSharedKeys fails unless this replica has the keys that the database was first used with.
func (s *Store) CheckSharedKeys(ctx context.Context) error {
	recorded, err := Select(ctx, s.Reader, func(row Row) (key [2]string, err error) {
		err = row.Scan(&key[0], &key[1])
		return key, err
	}, `SELECT name, digest FROM shared_keys ORDER BY name`)
	for _, key := range recorded {
		if digest, _ := s.keyDigest(key[0]); digest != key[1] {
			return fmt.Errorf("%s is missing, or is not this database's; copy %s from a replica that runs",
				s.KeyPath(key[0]), keyDirectory)
		}
	}
	return err
}

// RecordSharedKeys ties the database to these keys, unless another replica has been first.
func (s *Store) RecordSharedKeys(ctx context.Context, names ...string) error {
	for _, name := range names {
		digest, err := s.keyDigest(name)
		if err == nil {
			_, err = s.DB.ExecContext(ctx,
				`INSERT INTO shared_keys (name, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, digest)
		}
		if err == nil {
			err = s.CheckSharedKeys(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) keyDigest(name string) (string, error) {
	key, err := os.ReadFile(s.KeyPath(name))
	return fmt.Sprintf("%x", sha256.Sum256(key)), err
}
