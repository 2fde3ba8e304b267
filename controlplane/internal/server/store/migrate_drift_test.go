package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"
)

func TestDriftFromBeforeItWasKeptForEachTemplateStands(t *testing.T) {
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
	_, err = provider.UpTo(t.Context(), 5)
	check(err)
	_, err = old.DB.Exec(`
		INSERT INTO nodes (name, key_fingerprint, join_token, node_groups, labels, enrolled_at, certificate_expires_at)
		VALUES ('drifted', '', '', '[]', '{}', 1, 2), ('repaired', '', '', '[]', '{}', 1, 2);
		INSERT INTO projects VALUES ('p', 1, 'files');
		INSERT INTO rollouts (id, project_id, schedule_id, state, created_at, finished_at, document, template)
		VALUES ('why', 'p', '', 'succeeded', 1, 2, '', 'site'), ('real', 'p', '', 'succeeded', 3, 4, '', 'site');
		INSERT INTO rollout_hosts (rollout_id, position, wave, name, state)
		VALUES ('real', 0, 0, 'repaired', 'succeeded'), ('real', 1, 0, 'drifted', 'failed');
		INSERT INTO node_runs VALUES ('drifted', 1, 'why', 2, 'succeeded', 3), ('repaired', 1, 'why', 2, 'succeeded', 3);
		INSERT INTO schedules VALUES ('s', 'p', 'base.yml', '@daily', 'admin', 1, 'request');
		INSERT INTO drift VALUES ('s', 'ssh-host', 'nightly', 2, 'succeeded', 1)`)
	check(err)
	check(old.Close())

	s, err := Open(t.Context(), dir)
	check(err)
	defer s.Close()
	var got string
	check(s.Reader.QueryRow(`
		SELECT group_concat(concat_ws(' ', host, template || playbooks, rollout_id, resources), ', ' ORDER BY host)
		FROM drift`).Scan(&got))
	if want := "drifted site why 3, ssh-host base.yml nightly 1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
