package server

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func wantPrivate(t *testing.T, dir string) {
	t.Helper()
	wantError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && must(entry.Info()).Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others", path)
		}
		return err
	}), "")
}

func TestABackupOfABusyServerRestores(t *testing.T) {
	storetest.OnlySQLite(t)
	r := newRig(t)
	r.run(r.enrol("web1", "web"))
	r.await("web1")
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			r.token(fmt.Sprint("busy", i), "viewer")
		}
	})
	backup := filepath.Join(t.TempDir(), "odd ?name#", "backup")
	err := Backup(t.Context(), Config{Data: r.Data}, backup)
	stop()
	writing.Wait()
	wantError(t, err, "")
	wantError(t, Backup(t.Context(), Config{Data: r.Data}, backup), "is in the way")
	wantError(t, Backup(t.Context(), Config{Data: t.TempDir()}, backup+"2"), "holds no muster.db")
	wantPrivate(t, backup)
	wantPrivate(t, r.Data)

	r.enrol("later")
	r.restart(backup)
	wantEqual(t, "the node, on the restored server", r.stdout(r.await("web1"), shellCall("1", "echo here")), "here")
	wantEqual(t, "nodes", len(must(r.Fleet.Nodes(t.Context(), ""))), 1)
	var tokens, audited int
	wantError(
		t,
		r.Store.Reader.QueryRow(`SELECT (SELECT count(*) FROM tokens), count(*) FROM audit WHERE action = 'token.create'`).
			Scan(&tokens, &audited),
		"",
	)
	wantEqual(t, "tokens with an entry in the audit trail", audited, tokens)
}

func TestALostAdminTokenCanBeReplaced(t *testing.T) {
	r := newRig(t)
	must(r.tokens.RevokeToken(t.Context(), &apiv1.RevokeTokenRequest{Name: "admin"}))
	tokens := apiv1.NewAccessServiceClient(r.dial(must(AdminToken(t.Context(), r.Config, "rescue"))))
	wantEqual(t, "tokens", len(must(tokens.ListTokens(t.Context(), &apiv1.ListTokensRequest{})).GetTokens()), 2)
	r.restart(r.Data)
	wantEqual(t, "the first token after it was revoked", r.FirstToken, "")
}

func TestAServerRefusesADirectoryThatItWouldHarm(t *testing.T) {
	storetest.OnlySQLite(t)
	r := newRig(t)
	open := func() error { return second(Open(t.Context(), r.Config)) }
	wantError(t, open(), "another server is running")

	fresh := r.Config
	fresh.Data = t.TempDir()
	fresh.Listen = r.Address()
	wantError(t, second(Open(t.Context(), fresh)), "give --listen a free HOST:PORT")
	r.restart(fresh.Data)
	wantEqual(t, "a first token after a start that failed", strings.HasPrefix(r.FirstToken, "muster-api."), true)
	r.stop()

	key := r.Store.KeyPath(authorityKey)
	wantError(t, os.WriteFile(key, []byte("damaged"), 0o600), "")
	wantError(t, open(), "does not hold the private key")
	wantError(t, os.Remove(key), "")
	wantError(t, open(), "no node would trust a new one")

	s := must(store.OpenExisting(r.Data))
	must(s.DB.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (99999, TRUE)`))
	wantError(t, s.Close(), "")
	wantError(t, open(), "a newer muster wrote it")
}
