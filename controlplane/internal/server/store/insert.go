package store

import (
	"context"
	"database/sql"
	"strconv"
	"strings"
)

// rowsTogether share one round trip to PostgreSQL. SQLite has none, and binds long statements slowly.
const rowsTogether = 128

// InsertEach inserts count rows into a table, which is named with its columns. OnConflict may be empty.
func (s *Store) InsertEach(
	ctx context.Context, tx *sql.Tx, table, onConflict string, count int, row func(i int) []any,
) error {
	first := 0
	sizes := []int{1}
	if s.Shared { // Few lengths, so that few statements are prepared.
		sizes = []int{rowsTogether, rowsTogether / 8, rowsTogether / 32, 1}
	}
	for _, size := range sizes {
		end := count - (count-first)%size
		if end == first {
			continue
		}
		query := `INSERT INTO ` + table + ` VALUES ` + placeholders(size, len(row(first))) + ` ` + onConflict
		if err := execRows(ctx, tx, query, first, end, size, row); err != nil {
			return err
		}
		first = end
	}
	return nil
}

func placeholders(rows, columns int) string {
	var text strings.Builder
	for i := range rows * columns {
		switch {
		case i == 0:
			text.WriteString("($")
		case i%columns == 0:
			text.WriteString("), ($")
		default:
			text.WriteString(", $")
		}
		text.WriteString(strconv.Itoa(i + 1))
	}
	return text.String() + ")"
}

func execRows(ctx context.Context, tx *sql.Tx, query string, first, end, size int, row func(i int) []any) error {
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	var parameters []any
	for ; first < end && ctx.Err() == nil; first += size {
		parameters = parameters[:0]
		for i := range size {
			parameters = append(parameters, row(first+i)...)
		}
		// SQLite's driver would start a goroutine for each row, to watch a context.
		if _, err := statement.ExecContext(context.WithoutCancel(ctx), parameters...); err != nil {
			return err
		}
	}
	return ctx.Err()
}
