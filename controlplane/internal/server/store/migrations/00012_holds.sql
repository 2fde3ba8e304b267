-- +goose Up

-- The team in which a hold was set. It is empty for one that was set on the whole server.
ALTER TABLE nodes ADD COLUMN hold_team TEXT NOT NULL DEFAULT '';
