// Package store opens the server's data directory: muster.db, and keys/ for
// all that must stay out of the database. A backup holds those two and no more.
// Replicas have a database on PostgreSQL in place of the file.
//
// Each package writes its own SQL, in the dialect that SQLite and PostgreSQL
// share: $1 for parameters, BYTEA for bytes, [Time] in BIGINT columns. The
// schema changes only by a new file in migrations/.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
	_ "modernc.org/sqlite" // The driver.
)

const (
	databaseFile = "muster.db"
	keyDirectory = "keys"
	readers      = 4
	// busyTimeout is in milliseconds.
	busyTimeout = "10000"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open data directory.
type Store struct {
	Dir string
	// Shared is set on PostgreSQL, and Peers once the other replicas are known.
	Shared bool
	Peers  KeyPeers
	// On SQLite, which takes one writer at a time, DB has a single connection: using
	// it inside a transaction, or with its rows still open, waits for ever.
	DB *sql.DB
	// Reader cannot write, and never waits for a writer.
	Reader *sql.DB
	// turn lets one transaction at a time wait for PostgreSQL's lock. More would
	// use up the pool, and each would hold the lock in turn for a replica that is paused.
	turn *semaphore.Weighted
	// lastFull is when a transaction last failed for lack of room.
	lastFull atomic.Pointer[time.Time]
}

// Querier is a database or a transaction.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Open makes the directory if it is missing, and brings its schema up to date.
func Open(ctx context.Context, dir string) (*Store, error) {
	if err := errors.Join(MakePrivate(dir), MakePrivate(filepath.Join(dir, keyDirectory))); err != nil {
		return nil, err
	}
	// SQLite would make the file readable by all, and gives its mode to the log.
	if _, err := os.Stat(filepath.Join(dir, databaseFile)); errors.Is(err, fs.ErrNotExist) {
		if exists(filepath.Join(dir, movedFile)) {
			return nil, fmt.Errorf("the database of %s has moved to PostgreSQL; name it with --database", dir)
		}
		if err := os.WriteFile(filepath.Join(dir, databaseFile), nil, 0o600); err != nil {
			return nil, err
		}
	}
	s, err := OpenExisting(dir)
	if err != nil {
		return nil, err
	}
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", filepath.Join(dir, databaseFile), err), s.Close())
	}
	return s, nil
}

// OpenExisting leaves the schema as it is, so it is safe beside a running server.
func OpenExisting(dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, databaseFile))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds no %s; give --data the directory that the server runs on", dir, databaseFile)
	} else if err != nil {
		return nil, err
	}
	if err := markIfBackup(path); err != nil {
		return nil, err
	}
	open := func(options string, connections int) (*sql.DB, error) {
		db, err := sql.Open("sqlite",
			(&url.URL{
				Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(" + busyTimeout + ")&" + options,
			}).String())
		if err == nil {
			db.SetMaxOpenConns(connections)
			db.SetMaxIdleConns(connections)
		}
		return db, err
	}
	s := &Store{Dir: filepath.Dir(path)}
	s.DB, err = open(
		"_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=foreign_keys(1)&_pragma=secure_delete(1)",
		1)
	if err != nil {
		return nil, err
	}
	s.Reader, err = open("_pragma=query_only(1)", readers)
	if err != nil {
		return nil, errors.Join(err, s.DB.Close())
	}
	return s, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// MakePrivate makes a directory if it is missing, and gives it mode 0700.
func MakePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, 0o700)
}

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	dialect := goose.DialectSQLite3
	if s.Shared {
		dialect = goose.DialectPostgres
	}
	provider, err := goose.NewProvider(dialect, s.DB, files)
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > latest {
		return fmt.Errorf(
			"a newer muster wrote it (schema %d, and this one knows %d); run that release, or restore a backup from before the upgrade",
			current, latest)
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	return s.migrateQueue(ctx)
}

// Tx commits what change does, unless it fails. Such transactions take turns on either database.
func (s *Store) Tx(ctx context.Context, change func(*sql.Tx) error) error {
	if !s.Shared {
		return s.ParallelTx(ctx, change)
	} else if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	return s.ParallelTx(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, writerLock); err != nil {
			return err
		}
		return change(tx)
	})
}

// ParallelTx is [Store.Tx] for a change that locks the rows it depends on. On PostgreSQL it runs beside all others.
func (s *Store) ParallelTx(ctx context.Context, change func(*sql.Tx) error) (err error) {
	defer func() { s.noteFull(err) }()
	tx, err := s.DB.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// Scrub erases deleted rows from the files. Their pages are zeroed already, but the log still has them.
// Writers wait for it, so it soon gives up on a long reader, such as a backup, and is then not done.
func (s *Store) Scrub(ctx context.Context) (done bool, err error) {
	if s.Shared { // Its files are PostgreSQL's own business.
		return true, nil
	}
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	ctx = context.WithoutCancel(ctx)
	var busy, logged, moved int
	_, shortenErr := conn.ExecContext(ctx, `PRAGMA busy_timeout = 500`)
	err = conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &logged, &moved)
	_, restoreErr := conn.ExecContext(ctx, `PRAGMA busy_timeout = `+busyTimeout)
	return err == nil && busy == 0, errors.Join(shortenErr, err, restoreErr)
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.Reader.Close(), s.DB.Close()) }

// Row is a row to be read.
type Row interface{ Scan(into ...any) error }

// ScanValue reads a row of one column.
func ScanValue[T any](row Row) (v T, err error) {
	err = row.Scan(&v)
	return v, err
}

// Select returns what scan makes of each row of a query.
func Select[T any](ctx context.Context, db Querier, scan func(Row) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, item)
	}
	return all, rows.Err()
}

// Changed reports whether a statement touched any row.
func Changed(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	count, err := result.RowsAffected()
	return count > 0, err
}
