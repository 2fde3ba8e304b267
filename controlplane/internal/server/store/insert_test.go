package store_test

import (
	"database/sql"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
)

func TestInsertsOnPostgreSQL(t *testing.T) { storetest.Repeat(t, "^TestEachRow") }

func TestEachRowIsInsertedOnce(t *testing.T) {
	s, err := store.Location{Dir: t.TempDir(), URL: storetest.Database(t)}.Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for _, count := range []int{0, 1, 4, 127, 128, 279} {
		var rows, sum int
		err := s.Tx(t.Context(), func(tx *sql.Tx) error {
			_, err := tx.Exec(`DROP TABLE IF EXISTS pairs; CREATE TABLE pairs (one BIGINT PRIMARY KEY, two BIGINT)`)
			if err != nil {
				return err
			} else if err := s.InsertEach(t.Context(), tx, `pairs (one, two)`, "", count, func(i int) []any { return []any{i, 2 * i} }); err != nil {
				return err
			}
			return tx.QueryRow(`SELECT count(*), coalesce(sum(two), 0) FROM pairs WHERE two = 2 * one`).
				Scan(&rows, &sum)
		})
		if err != nil || rows != count || sum != count*(count-1) {
			t.Errorf("%d rows: found %d that add up to %d, and the error %v", count, rows, sum, err)
		}
	}
}
