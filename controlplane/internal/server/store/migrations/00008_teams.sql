-- +goose Up
CREATE TABLE teams (
  name       TEXT PRIMARY KEY,
  nodes      TEXT NOT NULL, -- A pattern.
  version    BIGINT NOT NULL,
  losses     BIGINT NOT NULL DEFAULT 0, -- Grows whenever the team loses a node.
  created_at BIGINT NOT NULL,
  deleted_at BIGINT -- The row stays, so that no new team inherits the old one's history.
);

-- The nodes that match each team's pattern. It changes in the transaction that changes either.
CREATE TABLE team_nodes (
  team TEXT NOT NULL REFERENCES teams (name),
  node TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
  PRIMARY KEY (team, node)
);
CREATE INDEX team_nodes_by_node ON team_nodes (node);

CREATE TABLE team_members (
  team   TEXT NOT NULL REFERENCES teams (name),
  member TEXT NOT NULL, -- user:NAME or group:NAME.
  role   TEXT NOT NULL,
  PRIMARY KEY (team, member)
);

-- In each of these, the empty team is the server as a whole.
ALTER TABLE tokens ADD COLUMN team TEXT NOT NULL DEFAULT '';
ALTER TABLE audit ADD COLUMN team TEXT NOT NULL DEFAULT '';
CREATE INDEX audit_by_team ON audit (team, id);
ALTER TABLE projects ADD COLUMN team TEXT NOT NULL DEFAULT '';
ALTER TABLE schedules ADD COLUMN team TEXT NOT NULL DEFAULT '';
ALTER TABLE rollouts ADD COLUMN team TEXT NOT NULL DEFAULT '';
CREATE INDEX rollouts_by_team ON rollouts (team, created_at);

-- Each team has names of its own, and SQLite cannot alter a primary key.
CREATE TABLE team_definitions (
  team     TEXT NOT NULL DEFAULT '',
  kind     TEXT NOT NULL,
  name     TEXT NOT NULL,
  snapshot TEXT REFERENCES projects (id),
  document BYTEA NOT NULL, -- A muster.api.v1.Credential, Project, VariableGroup or Template, without secrets.
  PRIMARY KEY (team, kind, name)
);
INSERT INTO team_definitions (kind, name, snapshot, document) SELECT kind, name, snapshot, document FROM definitions;
DROP TABLE definitions;
ALTER TABLE team_definitions RENAME TO definitions;

CREATE TABLE team_template_schedules (
  team        TEXT NOT NULL DEFAULT '',
  template    TEXT NOT NULL,
  position    BIGINT NOT NULL,
  cron        TEXT NOT NULL,
  next_run_at BIGINT NOT NULL,
  last_error  TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (team, template, position)
);
INSERT INTO team_template_schedules (template, position, cron, next_run_at, last_error)
SELECT template, position, cron, next_run_at, last_error FROM template_schedules;
DROP TABLE template_schedules;
ALTER TABLE team_template_schedules RENAME TO template_schedules;
