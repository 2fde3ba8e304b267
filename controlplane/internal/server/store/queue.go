package store

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
)

// Queue returns the driver of River, whose tables are beside muster's own.
func (s *Store) Queue() riverdriver.Driver[*sql.Tx] {
	if s.Shared {
		return riverdatabasesql.New(s.DB)
	}
	return riversqlite.New(s.DB)
}

func (s *Store) migrateQueue(ctx context.Context) error {
	migrator, err := rivermigrate.New(s.Queue(), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	}
	return err
}
