package store_test

import (
	"path/filepath"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

// wantRestored opens a store as a server does, and runs also on it.
func wantRestored(t *testing.T, where store.Location, want bool, also func(*store.Store) error) {
	t.Helper()
	s, err := where.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got, err := s.Restored(t.Context()); got != want || err != nil {
		t.Errorf("restored is %v (%v), want %v", got, err, want)
	}
	if err := also(s); err != nil {
		t.Fatal(err)
	}
}

func TestABackupIsKnownUntilItIsAdopted(t *testing.T) {
	adopt := func(s *store.Store) error { return s.Adopt(t.Context()) }
	original := store.Location{Dir: t.TempDir()}
	backup := store.Location{Dir: filepath.Join(t.TempDir(), "backup")}
	wantRestored(t, original, false, func(s *store.Store) error { return s.Backup(t.Context(), backup.Dir) })
	wantRestored(t, original, false, adopt)
	wantRestored(t, backup, true, func(*store.Store) error { return nil })
	wantRestored(t, backup, true, adopt)
	wantRestored(t, backup, false, adopt)
}

func TestARestoredDumpIsKnownUntilItIsAdopted(t *testing.T) {
	adopt := func(s *store.Store) error { return s.Adopt(t.Context()) }
	postgres := storetest.Start(t)
	original := store.Location{Dir: t.TempDir(), URL: postgres.URL}
	wantRestored(t, original, false, adopt)
	restored := store.Location{Dir: t.TempDir(), URL: postgres.Restore()}
	wantRestored(t, original, false, adopt)
	wantRestored(t, restored, true, adopt)
	wantRestored(t, restored, false, adopt)
}
