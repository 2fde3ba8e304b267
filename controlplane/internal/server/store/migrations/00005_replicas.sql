-- +goose Up
-- The servers that share a PostgreSQL database. Each renews its own row.
CREATE TABLE replicas (
  address    TEXT PRIMARY KEY, -- Where the others reach it.
  owner      TEXT NOT NULL,    -- As in rollouts.
  live_until BIGINT NOT NULL
);

-- The files in keys/ that every replica must have, by their SHA-256.
CREATE TABLE shared_keys (
  name   TEXT PRIMARY KEY,
  digest TEXT NOT NULL
);
