-- +goose Up
-- What a rollout has run: its playbooks, and the flags that chose a part of them.
ALTER TABLE rollouts ADD COLUMN playbooks TEXT NOT NULL DEFAULT '';
ALTER TABLE rollouts ADD COLUMN part TEXT NOT NULL DEFAULT '';

-- The name is cut short, since an index on PostgreSQL refuses a long one.
CREATE INDEX rollout_hosts_by_name ON rollout_hosts (lower(substr(name, 1, 253)), rollout_id);
CREATE INDEX rollout_hosts_troubled ON rollout_hosts (rollout_id, position)
WHERE state IN ('failed', 'unreachable', 'rolled_back');

-- Drift no longer needs a schedule, and SQLite cannot drop a constraint.
CREATE TABLE all_drift (
  host        TEXT NOT NULL,
  team        TEXT NOT NULL,
  template    TEXT NOT NULL, -- This and the next three are as in rollouts.
  playbooks   TEXT NOT NULL,
  part        TEXT NOT NULL,
  schedule_id TEXT NOT NULL,
  rollout_id  TEXT NOT NULL,
  checked_at  BIGINT NOT NULL,
  state       TEXT NOT NULL,
  resources   BIGINT NOT NULL,
  repaired    BIGINT NOT NULL DEFAULT 0 -- 1 if rollout_id is the real run that put the host right.
);
-- A schedule is named after its playbooks, unless it was given a name. Its next run corrects that.
INSERT INTO all_drift (host, team, template, playbooks, part, schedule_id, rollout_id, checked_at, state, resources)
SELECT substr(d.host, 1, 253), s.team, '', s.name, '', s.id, d.rollout_id, d.checked_at, d.state, d.resources
FROM drift d JOIN schedules s ON s.id = d.schedule_id;
-- A node's last why-run still stands, unless its template has run there since.
INSERT INTO all_drift (host, team, template, playbooks, part, schedule_id, rollout_id, checked_at, state, resources)
SELECT n.node, r.team, r.template, '', '', '', n.rollout_id, n.finished_at, n.state, n.updated
FROM node_runs n JOIN rollouts r ON r.id = n.rollout_id
WHERE n.predicted = 1 AND r.template <> '' AND NOT EXISTS (
  SELECT 1 FROM rollouts later JOIN rollout_hosts h ON h.rollout_id = later.id
  WHERE later.team = r.team AND later.template = r.template AND later.finished_at > n.finished_at
    AND lower(substr(h.name, 1, 253)) = lower(n.node) AND h.state = 'succeeded'
);
DROP TABLE drift;
ALTER TABLE all_drift RENAME TO drift;
CREATE INDEX drift_by_host ON drift (host);

-- The smallest of each node's masked facts, which settle most searches.
CREATE TABLE node_briefs (
  name  TEXT PRIMARY KEY REFERENCES nodes (name) ON DELETE CASCADE,
  facts BYTEA NOT NULL
);
