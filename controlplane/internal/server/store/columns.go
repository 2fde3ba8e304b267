package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// Time is stored as milliseconds since 1970, and its zero value as NULL.
type Time struct{ time.Time }

// At returns t as a parameter.
func At(t time.Time) Time { return Time{t} }

// Value implements [driver.Valuer].
func (t Time) Value() (driver.Value, error) {
	if t.IsZero() {
		return nil, nil
	}
	return t.UnixMilli(), nil
}

// Scan implements [sql.Scanner].
func (t *Time) Scan(column any) error {
	var milliseconds sql.NullInt64
	err := milliseconds.Scan(column)
	*t = (Time{})
	if milliseconds.Valid {
		t.Time = time.UnixMilli(milliseconds.Int64).UTC()
	}
	return err
}

// Proto returns nil for the zero value.
func (t Time) Proto() *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t.Time)
}

// JSONColumn is a value in a TEXT column.
type JSONColumn[T any] struct{ target *T }

// JSON makes target a parameter, or a place to scan into.
func JSON[T any](target *T) JSONColumn[T] { return JSONColumn[T]{target} }

// Value implements [driver.Valuer].
func (j JSONColumn[T]) Value() (driver.Value, error) {
	text, err := json.Marshal(j.target)
	return string(text), err
}

// Scan implements [sql.Scanner].
func (j JSONColumn[T]) Scan(column any) error {
	var text sql.NullString
	if err := text.Scan(column); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text.String), j.target)
}
