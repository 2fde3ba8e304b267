package store

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// restoredFile marks a data directory that has come from a backup, until a server has started on it.
const restoredFile = "restored"

// markIfBackup must precede the opening of the file. A backup, of any release, is the only database that is not in WAL
// mode yet.
func markIfBackup(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// See "File format version numbers" in SQLite's "Database File Format".
	const writeVersion, withoutWAL = 18, 1
	var version [1]byte
	_, err = file.ReadAt(version[:], writeVersion)
	if errors.Is(err, io.EOF) || err == nil && version[0] != withoutWAL {
		return nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(filepath.Dir(path), restoredFile), nil, 0o600)
}

// identity differs in a restored dump, which makes the tables anew. A standby, and a copy of the files, keep it.
const identity = `(SELECT oid::text FROM pg_database WHERE datname = current_database()) || '.' || 'rollouts'::regclass::oid::text`

// Restored reports whether the database has come from a backup since [Store.Adopt].
func (s *Store) Restored(ctx context.Context) (restored bool, err error) {
	if exists(filepath.Join(s.Dir, restoredFile)) {
		return true, nil
	}
	if s.Shared {
		err = s.DB.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM database_identity WHERE identity <> `+identity+
			`)`).
			Scan(&restored)
	}
	return restored, err
}

// Adopt takes the database, as it is now, for the installation's own.
func (s *Store) Adopt(ctx context.Context) error {
	if err := os.Remove(filepath.Join(s.Dir, restoredFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !s.Shared {
		return nil
	}
	return s.Tx(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `DELETE FROM database_identity`); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO database_identity SELECT `+identity)
		return err
	})
}
