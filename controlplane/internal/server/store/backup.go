package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/proto/enrolment"
)

// Backup makes a new data directory at target, of this one as it is now. It
// holds up no writer, and target appears only when it is whole.
func (s *Store) Backup(ctx context.Context, target string) error {
	target = filepath.Clean(target)
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is in the way; name a directory that does not exist yet", target)
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(target), ".muster-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	// The keys come first and last, so that the rows' key is among them though it be rotated meanwhile.
	keys := filepath.Join(partial, keyDirectory)
	err = errors.Join(s.copyKeys(keys), s.copyDatabase(ctx, filepath.Join(partial, databaseFile)), s.copyKeys(keys))
	if err != nil {
		return err
	}
	return os.Rename(partial, target)
}

func (s *Store) copyDatabase(ctx context.Context, path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := s.DB.ExecContext(ctx, `VACUUM INTO $1`, path); err != nil {
		return err
	}
	return file.Sync()
}

func (s *Store) copyKeys(dir string) error {
	keys, err := fs.Glob(os.DirFS(s.KeyPath("")), "[^.]*")
	if err := errors.Join(err, MakePrivate(dir)); err != nil {
		return err
	}
	for _, name := range keys {
		key, err := os.ReadFile(s.KeyPath(name))
		if err != nil {
			return err
		}
		if err := enrolment.WritePrivate(filepath.Join(dir, name), key); err != nil {
			return err
		}
	}
	return nil
}
