-- +goose Up
CREATE TABLE join_tokens (
  id          TEXT PRIMARY KEY,
  hash        TEXT NOT NULL UNIQUE,
  node_groups TEXT NOT NULL, -- A JSON list.
  labels      TEXT NOT NULL, -- A JSON object.
  names       TEXT NOT NULL,
  uses_left   BIGINT NOT NULL,
  created_by  TEXT NOT NULL,
  created_at  BIGINT NOT NULL,
  expires_at  BIGINT NOT NULL
);

CREATE TABLE nodes (
  name                   TEXT PRIMARY KEY,
  key_fingerprint        TEXT NOT NULL,
  join_token             TEXT NOT NULL,
  node_groups            TEXT NOT NULL,
  labels                 TEXT NOT NULL,
  address                TEXT NOT NULL DEFAULT '',
  platform               TEXT NOT NULL DEFAULT '',
  enrolled_at            BIGINT NOT NULL,
  last_seen_at           BIGINT,
  certificate_expires_at BIGINT NOT NULL,
  revoked_at             BIGINT,
  hold_reason            TEXT NOT NULL DEFAULT '',
  hold_by                TEXT NOT NULL DEFAULT '',
  hold_expires_at        BIGINT
);
CREATE UNIQUE INDEX nodes_name_in_any_case ON nodes (lower(name));

CREATE TABLE node_facts (
  name  TEXT PRIMARY KEY REFERENCES nodes (name) ON DELETE CASCADE,
  facts BYTEA NOT NULL -- A masked muster.value.v1.Map.
);
