package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// movedFile is what the SQLite database is called once PostgreSQL has its rows.
const movedFile = databaseFile + ".moved"

// Move copies a data directory's database into an unused one on PostgreSQL, all
// or nothing, and returns the number of rows. No server may be running on either.
// The keys named are those that every replica must have.
func (l Location) Move(ctx context.Context, keys ...string) (rows int64, err error) {
	from, err := OpenExisting(l.Dir)
	if err != nil {
		return 0, err
	}
	defer from.Close()
	to, err := l.openShared(ctx)
	if err != nil {
		return 0, err
	}
	defer to.Close()
	if err := errors.Join(from.migrate(ctx), from.RecordSharedKeys(ctx, keys...)); err != nil {
		return 0, err
	}
	conn, err := to.DB.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := conn.Raw(func(raw any) error {
		return pgx.BeginFunc(ctx, raw.(*stdlib.Conn).Conn(), func(tx pgx.Tx) (err error) {
			rows, err = from.copyInto(ctx, tx)
			return err
		})
	}); err != nil {
		return 0, err
	}
	// Closing folds the log into the file, which stays as a backup.
	return rows, errors.Join(from.Close(),
		os.Rename(filepath.Join(from.Dir, databaseFile), filepath.Join(from.Dir, movedFile)))
}

func (s *Store) copyInto(ctx context.Context, tx pgx.Tx) (rows int64, err error) {
	var used bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM tokens) OR EXISTS (SELECT 1 FROM shared_keys)`).
		Scan(&used); err != nil {
		return 0, err
	} else if used {
		return 0, errors.New("a server has used that database already; name an empty one")
	}
	// A table was made after those that it refers to.
	tables, err := Select(ctx, s.Reader, ScanValue[string], `
		SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'river%'
		AND name NOT LIKE 'goose%' ORDER BY rowid`)
	if err != nil {
		return 0, err
	}
	for _, table := range tables {
		// The migrations have put a row in some.
		if _, err := tx.Exec(ctx, `DELETE FROM `+pgx.Identifier{table}.Sanitize()); err != nil {
			return 0, err
		}
		copied, err := s.copyRows(ctx, tx, table, `SELECT * FROM `+pgx.Identifier{table}.Sanitize())
		rows += copied
		if err != nil {
			return 0, fmt.Errorf("the table %s: %w", table, err)
		}
	}
	// The jobs that are still owed start afresh.
	jobs, err := s.copyRows(ctx, tx, "river_job",
		`SELECT kind, json(args) AS args, queue, max_attempts FROM river_job WHERE finalized_at IS NULL`)
	return rows + jobs, err
}

func (s *Store) copyRows(ctx context.Context, tx pgx.Tx, table, query string) (int64, error) {
	rows, err := s.Reader.QueryContext(ctx, query)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	if err != nil {
		return 0, err
	}
	columns := make([]string, len(types))
	for i, column := range types {
		columns[i] = column.Name()
	}
	return tx.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		return scanAll(rows, len(columns))
	}))
}

func scanAll(rows *sql.Rows, count int) ([]any, error) {
	values := make([]any, count)
	places := make([]any, count)
	for i := range values {
		places[i] = &values[i]
	}
	err := rows.Scan(places...)
	for i, v := range values {
		if data, ok := v.([]byte); ok { // SQLite's driver gives nil for no bytes, which would become NULL.
			values[i] = slices.Grow(data, 1)
		}
	}
	return values, err
}
