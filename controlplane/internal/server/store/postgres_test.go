package store_test

import (
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

// The driver words an outage by where in an exchange it strikes.
func TestEveryErrorOfAnOutageIsTransient(t *testing.T) {
	postgres := storetest.Start(t)
	s, err := store.Location{Dir: t.TempDir(), URL: postgres.URL}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	work := func(query string) error {
		return s.ParallelTx(t.Context(), func(tx *sql.Tx) error {
			_, err := store.Select(t.Context(), tx, store.ScanValue[int], query)
			return err
		})
	}
	if err := work(`SELECT 1 / 0`); err == nil || s.Transient(err) {
		t.Errorf("a wrong query gave %v", err)
	}
	const workers = 8
	for range 5 {
		failures := make(chan error)
		for range workers {
			go func() {
				var err error
				for err == nil {
					err = work(`SELECT generate_series(1, 50)`)
				}
				failures <- err
			}()
		}
		time.Sleep(50 * time.Millisecond)
		postgres.Stop()
		for range workers {
			if err := <-failures; !s.Transient(err) {
				t.Errorf("not transient: %T %[1]v", err)
			}
		}
		postgres.Resume()
	}
}

func TestTheStoreOpensBehindPgBouncer(t *testing.T) {
	pooled := storetest.Start(t).Pooled()
	// The second round gets the server connections that the first has used.
	for address, want := range map[string]string{pooled: "10s", pooled + "&idle_in_transaction_session_timeout=7s": "7s"} {
		s, err := store.Location{Dir: t.TempDir(), URL: address}.Open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		var got string
		err = s.Tx(t.Context(), func(tx *sql.Tx) error {
			return tx.QueryRowContext(t.Context(), `SHOW idle_in_transaction_session_timeout`).Scan(&got)
		})
		if err := errors.Join(err, s.Close()); err != nil || got != want {
			t.Errorf("an idle transaction ends after %q, want %q: %v", got, want, err)
		}
	}
}
