package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"
)

func TestADirectoryFromBeforeTheConsoleKeepsItsRows(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(os.WriteFile(filepath.Join(dir, databaseFile), nil, 0o600))
	old, err := OpenExisting(dir)
	check(err)
	files, err := fs.Sub(migrations, "migrations")
	check(err)
	provider, err := goose.NewProvider(goose.DialectSQLite3, old.DB, files)
	check(err)
	_, err = provider.UpTo(t.Context(), 3)
	check(err)
	_, err = old.DB.Exec(`
		INSERT INTO nodes (name, key_fingerprint, join_token, node_groups, labels, enrolled_at, certificate_expires_at) VALUES ('web1', '', '', '[]', '{}', 1, 2);
		INSERT INTO projects VALUES ('p', 1, 'files');
		INSERT INTO rollouts (id, project_id, schedule_id, state, created_at, document) VALUES ('r', 'p', '', 'paused', 1, 'its document');
		INSERT INTO schedules VALUES ('s', 'p', 'nightly', '@daily', 'admin', 1, 'request');
		INSERT INTO drift VALUES ('s', 'web1', 'older', 1, 'succeeded', 1), ('s', 'web1', 'newer', 2, 'succeeded', 3), ('s', 'ssh-host', 'newer', 2, 'failed', 0)`)
	check(err)
	check(old.Close())

	s, err := Open(t.Context(), dir)
	check(err)
	defer s.Close()
	var got string
	check(
		s.Reader.QueryRow(`SELECT r.document || '|' || r.template || '|' || group_concat(n.node || ' ' || n.rollout_id || ' ' || n.updated) FROM rollouts r, node_runs n`).
			Scan(&got),
	)
	if want := "its document||web1 newer 3"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
