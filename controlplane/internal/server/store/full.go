package store

import (
	"errors"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// fullMemory outlasts the pause between two tries of a write.
	fullMemory       = 3 * time.Second
	postgresDiskFull = "53100"
)

// Full reports whether the database has no room to grow.
func (s *Store) Full() bool {
	if last := s.lastFull.Load(); last != nil && time.Since(*last) < fullMemory {
		return true
	}
	return !s.Shared && s.noRoom()
}

func (s *Store) noRoom() bool {
	var disk unix.Statfs_t
	if unix.Statfs(s.Dir, &disk) != nil || disk.Blocks == 0 {
		return false
	}
	if os.Geteuid() == 0 { // Some blocks are kept for root.
		return disk.Bfree == 0
	}
	return disk.Bavail == 0
}

// SaysFull reports whether an error comes from a full disk.
func (s *Store) SaysFull(err error) bool {
	if said, ok := errors.AsType[*pgconn.PgError](err); ok {
		return said.Code == postgresDiskFull
	}
	said, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return false
	}
	const primary = 0xff // The other bits of a code give details.
	return said.Code()&primary == sqlite3.SQLITE_FULL || said.Code()&primary == sqlite3.SQLITE_IOERR && s.noRoom()
}

func (s *Store) noteFull(err error) {
	if s.SaysFull(err) {
		now := time.Now()
		s.lastFull.Store(&now)
	}
}
