-- +goose Up
CREATE TABLE users (
  name          TEXT PRIMARY KEY,
  role          TEXT NOT NULL,
  password_hash TEXT NOT NULL, -- Empty for an account of OpenID Connect.
  identity      TEXT UNIQUE,   -- Its issuer and subject.
  user_groups   TEXT NOT NULL DEFAULT 'null', -- A JSON list.
  created_at    BIGINT NOT NULL,
  signed_in_at  BIGINT,
  disabled_at   BIGINT
);
CREATE UNIQUE INDEX users_name_in_any_case ON users (lower(name));

CREATE TABLE sessions (
  hash       TEXT PRIMARY KEY,
  user_name  TEXT NOT NULL REFERENCES users (name) ON DELETE CASCADE,
  expires_at BIGINT NOT NULL
);

CREATE TABLE sign_in_attempts (
  counted_for TEXT PRIMARY KEY,
  attempts    BIGINT NOT NULL,
  expires_at  BIGINT NOT NULL
);

-- The file in keys/ that encrypts the secrets. It has no name until the first is stored.
CREATE TABLE secrets_key (name TEXT NOT NULL);
INSERT INTO secrets_key (name) VALUES ('');

CREATE TABLE secrets (
  owner        TEXT NOT NULL, -- Such as "group staging" or "rollout ID".
  name         TEXT NOT NULL,
  sealed_value BYTEA NOT NULL,
  PRIMARY KEY (owner, name)
);

CREATE TABLE definitions (
  kind     TEXT NOT NULL,
  name     TEXT NOT NULL,
  snapshot TEXT REFERENCES projects (id),
  document BYTEA NOT NULL, -- A muster.api.v1.Credential, Project, VariableGroup or Template, without secrets.
  PRIMARY KEY (kind, name)
);

CREATE TABLE template_schedules (
  template    TEXT NOT NULL,
  position    BIGINT NOT NULL,
  cron        TEXT NOT NULL,
  next_run_at BIGINT NOT NULL,
  last_error  TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (template, position)
);

-- The signatures of incoming webhooks, for as long as they would be believed again.
CREATE TABLE webhook_signatures (
  signature  TEXT PRIMARY KEY,
  expires_at BIGINT NOT NULL
);

ALTER TABLE rollouts ADD COLUMN template TEXT NOT NULL DEFAULT '';
CREATE INDEX rollouts_by_template ON rollouts (template, created_at);

CREATE TABLE node_runs (
  node        TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
  predicted   BIGINT NOT NULL, -- 1 for the last why-run, and 0 for the last real one.
  rollout_id  TEXT NOT NULL,
  finished_at BIGINT NOT NULL,
  state       TEXT NOT NULL,
  updated     BIGINT NOT NULL,
  PRIMARY KEY (node, predicted)
);
INSERT INTO node_runs (node, predicted, rollout_id, finished_at, state, updated)
SELECT host, 1, rollout_id, checked_at, state, resources FROM drift WHERE host IN (SELECT name FROM nodes) ORDER BY checked_at DESC
ON CONFLICT DO NOTHING;
