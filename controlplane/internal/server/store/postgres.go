package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/semaphore"
)

// The advisory locks. Their numbers spell "muster".
const (
	writerLock  = 0x6d757374657201
	upgradeLock = 0x6d757374657202
)

const (
	sharedWriters, sharedReaders = 8, 8
	connectPatience              = 5 * time.Second
)

// sessionSettings make PostgreSQL let go of the locks of a replica that is paused
// or cut off, well before its leases run out. The URL may say otherwise.
var sessionSettings = map[string]string{
	"idle_in_transaction_session_timeout": "10s", "tcp_user_timeout": "10s",
	"tcp_keepalives_idle": "5", "tcp_keepalives_interval": "2", "tcp_keepalives_count": "3",
}

// Location says where a store is.
type Location struct {
	// Dir holds the keys, and the database too unless URL names one on PostgreSQL.
	Dir, URL string
}

// Open brings the schema up to date, and makes what is missing.
func (l Location) Open(ctx context.Context) (*Store, error) {
	if l.URL == "" {
		return Open(ctx, l.Dir)
	}
	if exists(filepath.Join(l.Dir, databaseFile)) {
		return nil, fmt.Errorf(
			"%s holds a %s, which --database would leave behind; move it there with `muster server move`, or give another --data",
			l.Dir, databaseFile)
	}
	return l.openShared(ctx)
}

func (l Location) openShared(ctx context.Context) (*Store, error) {
	if err := errors.Join(MakePrivate(l.Dir), MakePrivate(filepath.Join(l.Dir, keyDirectory))); err != nil {
		return nil, err
	}
	s, err := l.OpenExisting()
	if err != nil {
		return nil, err
	}
	if err := s.upgrading(ctx, func() error { return s.migrate(ctx) }); err != nil {
		return nil, errors.Join(fmt.Errorf("--database: %w", err), s.Close())
	}
	return s, nil
}

// OpenExisting leaves the schema as it is.
func (l Location) OpenExisting() (*Store, error) {
	if l.URL == "" {
		return OpenExisting(l.Dir)
	}
	config, err := pgx.ParseConfig(l.URL)
	if err != nil || !strings.HasPrefix(l.URL, "postgres") {
		// The parser's own words could show a password that it failed to recognise.
		return nil, errors.New(
			"--database must be of the form postgres://USER@HOST:PORT/NAME, and the files that it names must exist")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectPatience
	}
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}
	dialer := &net.Dialer{KeepAliveConfig: keepAlive}
	config.DialFunc = dialer.DialContext
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "muster")
	afterConnect := stdlib.OptionAfterConnect(setUpSession(config))
	pool := func(size int) *sql.DB {
		db := stdlib.OpenDB(*config, afterConnect)
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		return db
	}
	dir, err := filepath.Abs(l.Dir)
	return &Store{
		Dir:    dir,
		Shared: true,
		DB:     pool(sharedWriters),
		Reader: pool(sharedReaders),
		turn:   semaphore.NewWeighted(1),
	}, err
}

// setUpSession makes the settings after the login, since PgBouncer refuses a login that carries them.
func setUpSession(config *pgx.ConnConfig) func(context.Context, *pgx.Conn) error {
	var names, settings []string
	for name, setting := range sessionSettings {
		names = append(names, name)
		settings = append(settings, cmp.Or(config.RuntimeParams[name], setting))
		delete(config.RuntimeParams, name)
	}
	return func(ctx context.Context, conn *pgx.Conn) error {
		const query = `SELECT set_config(name, setting, false) FROM unnest($1::text[], $2::text[]) AS s (name, setting)`
		ctx, cancel := context.WithTimeout(ctx, config.ConnectTimeout)
		defer cancel()
		if _, err := conn.Exec(ctx, query, names, settings); err != nil {
			return errors.Join(err, conn.Close(ctx))
		}
		return nil
	}
}

// upgrading keeps replicas that start together from changing the schema at once.
func (s *Store) upgrading(ctx context.Context, work func() error) error {
	conn, err := s.DB.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, `SELECT pg_advisory_lock($1)`, upgradeLock); err != nil {
		return err
	}
	err = work()
	_, unlockErr := conn.ExecContext(context.WithoutCancel(ctx), `SELECT pg_advisory_unlock($1)`, upgradeLock)
	return errors.Join(err, unlockErr)
}

// Transient reports whether an error says that the disk is full or PostgreSQL is away or busy, so that the same work
// may succeed later.
func (s *Store) Transient(err error) bool {
	if !s.Shared || err == nil {
		return s.SaysFull(err)
	}
	if _, refused := errors.AsType[*pgconn.ConnectError](err); refused {
		return true
	}
	if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		// Connection, transaction state (a standby, or a time-out), rollback, resources, and shutdown.
		return slices.Contains([]string{"08", "25", "40", "53", "57"}, said.Code[:min(2, len(said.Code))])
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, pgx.ErrTxClosed) ||
		errors.Is(err, driver.ErrBadConn) || errors.Is(err, sql.ErrConnDone) || errors.Is(err, sql.ErrTxDone)
}
