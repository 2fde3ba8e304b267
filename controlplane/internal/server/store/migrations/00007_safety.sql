-- +goose Up
-- Rollouts that share hosts run in the order of their turns. A why-run has none.
ALTER TABLE rollouts ADD COLUMN turn BIGINT NOT NULL DEFAULT 0;
-- 1 once its reservations are known.
ALTER TABLE rollouts ADD COLUMN planned BIGINT NOT NULL DEFAULT 0;
ALTER TABLE rollouts ADD COLUMN stalled BIGINT NOT NULL DEFAULT 0;

-- The hosts that a rollout means to change, until it ends.
CREATE TABLE reservations (
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  host       TEXT NOT NULL, -- A keyed digest of its name.
  PRIMARY KEY (rollout_id, host)
);

-- The delegates that a rollout waits for while another has claimed them.
CREATE TABLE delegate_waits (
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  host       TEXT NOT NULL, -- A keyed digest of its name.
  PRIMARY KEY (rollout_id, host)
);

-- Calls that may still be running, though nobody waits for them. They are cancelled when their node is back.
CREATE TABLE abandoned_calls (
  node     TEXT NOT NULL,
  call_id  TEXT NOT NULL,
  instance TEXT NOT NULL,
  fence    BIGINT NOT NULL,
  PRIMARY KEY (node, call_id)
);

-- What holds up the whole installation: a freeze, or the pause of all schedules.
CREATE TABLE stops (
  name   TEXT PRIMARY KEY,
  reason TEXT NOT NULL,
  set_by TEXT NOT NULL,
  set_at BIGINT NOT NULL
);

-- Tells a database on PostgreSQL from a restored dump of it.
CREATE TABLE database_identity (
  identity TEXT PRIMARY KEY
);

-- Stands in for a long as_json, and is compressed with as_text as its dictionary.
ALTER TABLE rollout_log ADD COLUMN packed_json BYTEA;
