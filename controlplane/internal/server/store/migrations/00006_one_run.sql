-- +goose Up
-- A rollout of format 1 ran its playbooks once for each wave, and cannot go on.
ALTER TABLE rollouts ADD COLUMN format BIGINT NOT NULL DEFAULT 1;
-- The new name also keeps a replica that knows only format 1 from driving any rollout.
ALTER TABLE rollouts RENAME COLUMN lease_until TO lease_expires_at;

-- A muster.journal.v1.Facts. The column facts is their masked copy, and is never used as data.
ALTER TABLE node_facts ADD COLUMN sealed_facts BYTEA;

CREATE TABLE owed_handlers (
  host            TEXT PRIMARY KEY, -- A keyed digest of its name.
  sealed_handlers BYTEA NOT NULL    -- A muster.journal.v1.Handlers.
);

-- What a rollout has written in its project.
CREATE TABLE rollout_files (
  rollout_id  TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  inherited   BIGINT NOT NULL, -- 1 if it came from the rollout that this one retries.
  path        TEXT NOT NULL,   -- A keyed digest.
  kind        BIGINT NOT NULL, -- A muster.journal.v1.FileKind.
  size        BIGINT NOT NULL,
  content     TEXT NOT NULL,   -- Names its chunks.
  sealed_file BYTEA NOT NULL,  -- A muster.journal.v1.File.
  PRIMARY KEY (rollout_id, inherited, path)
);

CREATE TABLE rollout_file_chunks (
  rollout_id   TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  content      TEXT NOT NULL,
  sequence     BIGINT NOT NULL,
  sealed_chunk BYTEA NOT NULL,
  PRIMARY KEY (rollout_id, content, sequence)
);
