-- +goose Up
-- Columns named sealed_* are encrypted under keys/rollouts.key. All others hold only masked text.
CREATE TABLE projects (
  id             TEXT PRIMARY KEY,
  uploaded_at    BIGINT NOT NULL,
  sealed_archive BYTEA NOT NULL
);

CREATE TABLE rollouts (
  id          TEXT PRIMARY KEY,
  project_id  TEXT NOT NULL REFERENCES projects (id),
  schedule_id TEXT NOT NULL,
  state       TEXT NOT NULL,
  created_at  BIGINT NOT NULL,
  finished_at BIGINT,
  -- The lease. Only the holder of the fencing number may write for the rollout.
  owner       TEXT NOT NULL DEFAULT '',
  fence       BIGINT NOT NULL DEFAULT 0,
  lease_until BIGINT NOT NULL DEFAULT 0,
  document    BYTEA NOT NULL -- A muster.api.v1.Rollout.
);
CREATE INDEX rollouts_created ON rollouts (created_at, id);
CREATE INDEX rollouts_finished ON rollouts (finished_at);

CREATE TABLE rollout_inputs (
  rollout_id     TEXT PRIMARY KEY REFERENCES rollouts (id) ON DELETE CASCADE,
  sealed_options BYTEA NOT NULL, -- A muster.api.v1.RunOptions.
  sealed_roster  BYTEA NOT NULL  -- A muster.api.v1.Roster.
);

CREATE TABLE rollout_hosts (
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  position   BIGINT NOT NULL,
  wave       BIGINT NOT NULL,
  name       TEXT NOT NULL,
  state      TEXT NOT NULL,
  message    TEXT NOT NULL DEFAULT '',
  updated    BIGINT NOT NULL DEFAULT 0,
  owed       TEXT NOT NULL DEFAULT 'null', -- A JSON list.
  PRIMARY KEY (rollout_id, position)
);

CREATE TABLE rollout_journal (
  rollout_id  TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  wave        BIGINT NOT NULL, -- Negative for what every wave needs.
  sequence    BIGINT NOT NULL,
  sealed_page BYTEA NOT NULL,  -- A muster.api.v1.JournalPage.
  PRIMARY KEY (rollout_id, wave, sequence)
);

CREATE TABLE rollout_log (
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  sequence   BIGINT NOT NULL,
  at         BIGINT NOT NULL,
  wave       BIGINT NOT NULL,
  host       TEXT NOT NULL,
  task       TEXT NOT NULL,
  as_text    TEXT NOT NULL,
  as_json    TEXT NOT NULL,
  PRIMARY KEY (rollout_id, sequence)
);

CREATE TABLE gate_samples (
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE,
  wave       BIGINT NOT NULL,
  at         BIGINT NOT NULL,
  sample     BYTEA NOT NULL -- A muster.api.v1.GateSample.
);
CREATE INDEX gate_samples_by_wave ON gate_samples (rollout_id, wave, at);

-- A host that a rollout is converging, by a keyed digest of its name.
CREATE TABLE claims (
  host       TEXT PRIMARY KEY,
  rollout_id TEXT NOT NULL REFERENCES rollouts (id) ON DELETE CASCADE
);

CREATE TABLE last_fence (fence BIGINT NOT NULL);
INSERT INTO last_fence (fence) VALUES (0);

CREATE TABLE schedules (
  id             TEXT PRIMARY KEY,
  project_id     TEXT NOT NULL REFERENCES projects (id),
  name           TEXT NOT NULL,
  cron           TEXT NOT NULL,
  created_by     TEXT NOT NULL,
  next_run_at    BIGINT NOT NULL,
  sealed_request BYTEA NOT NULL -- A muster.api.v1.StartRolloutRequest.
);

CREATE TABLE drift (
  schedule_id TEXT NOT NULL REFERENCES schedules (id) ON DELETE CASCADE,
  host        TEXT NOT NULL,
  rollout_id  TEXT NOT NULL,
  checked_at  BIGINT NOT NULL,
  state       TEXT NOT NULL,
  resources   BIGINT NOT NULL
);
CREATE INDEX drift_by_schedule ON drift (schedule_id);
