-- +goose Up

-- Set if a team's rollout has reserved an enrolled node. The reservation then counts only while the team owns it.
ALTER TABLE reservations ADD COLUMN node TEXT NOT NULL DEFAULT '';
