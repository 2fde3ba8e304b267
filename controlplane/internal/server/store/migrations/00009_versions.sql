-- +goose Up
-- An edit names the version that it was made from. The last edits, as JSON, say what a stale one has missed.
ALTER TABLE definitions ADD COLUMN version TEXT NOT NULL DEFAULT 'first';
ALTER TABLE definitions ADD COLUMN edits TEXT NOT NULL DEFAULT '[]';
ALTER TABLE users ADD COLUMN version TEXT NOT NULL DEFAULT 'first';
ALTER TABLE users ADD COLUMN edits TEXT NOT NULL DEFAULT '[]';
