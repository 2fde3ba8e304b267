-- +goose Up

-- A notification whose last attempt failed. The row goes when a later one succeeds.
CREATE TABLE failing_notifications (
  team       TEXT NOT NULL,
  template   TEXT NOT NULL,
  url_hash   TEXT NOT NULL,
  last_error TEXT NOT NULL,
  PRIMARY KEY (team, template, url_hash)
);

CREATE INDEX webhook_signatures_by_expiry ON webhook_signatures (expires_at);
