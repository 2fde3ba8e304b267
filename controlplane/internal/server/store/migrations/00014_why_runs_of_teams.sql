-- +goose Up

-- Teams that share a node each have their own last why-run of it. SQLite cannot change a primary key.
CREATE TABLE all_node_runs (
  node        TEXT NOT NULL REFERENCES nodes (name) ON DELETE CASCADE,
  predicted   BIGINT NOT NULL, -- 1 for the last why-run, and 0 for the last real one.
  team        TEXT NOT NULL,   -- Empty for a real run, which concerns all who have the node.
  rollout_id  TEXT NOT NULL,
  finished_at BIGINT NOT NULL,
  state       TEXT NOT NULL,
  updated     BIGINT NOT NULL,
  PRIMARY KEY (node, predicted, team)
);
INSERT INTO all_node_runs (node, predicted, team, rollout_id, finished_at, state, updated)
SELECT n.node, n.predicted, coalesce(r.team, ''), n.rollout_id, n.finished_at, n.state, n.updated
FROM node_runs n LEFT JOIN rollouts r ON r.id = n.rollout_id AND n.predicted = 1;
DROP TABLE node_runs;
ALTER TABLE all_node_runs RENAME TO node_runs;
