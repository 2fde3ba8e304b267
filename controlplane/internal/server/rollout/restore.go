package rollout

import (
	"context"
	"database/sql"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	reasonRestored = "paused, since the server was restored from a backup, and the hosts may have moved on since; " +
		"resuming repeats all that ran after the backup was made"
	reasonSchedulesRestored = "paused, since the server was restored from a backup; `muster rollout schedule resume` lets all schedules go on"
)

// PauseIfRestored keeps a database that has come from a backup from changing any host unasked. It must precede
// [Manager.Run].
func (m *Manager) PauseIfRestored(ctx context.Context) error {
	restored, err := m.store.Restored(ctx)
	if err != nil {
		return err
	}
	if restored || m.config.Restored {
		if err := m.pauseAll(ctx); err != nil {
			return err
		}
		m.log.Warn(
			"the database has been restored from a backup, so its unfinished rollouts and its schedules are paused")
	}
	return m.store.Adopt(ctx)
}

func (m *Manager) pauseAll(ctx context.Context) error {
	ids, err := store.Select(ctx, m.store.Reader, store.ScanValue[string],
		`SELECT id FROM rollouts WHERE finished_at IS NULL`)
	if err != nil {
		return err
	}
	for _, id := range ids {
		_, err := m.change(ctx, id, lockRow(ctx, id), func(_ *sql.Tx, r progress) error {
			r.restore()
			return nil
		})
		if err != nil {
			return err
		}
	}
	return m.store.Tx(ctx, func(tx *sql.Tx) error {
		schedules, err := store.ScanValue[int](tx.QueryRowContext(ctx,
			`SELECT (SELECT count(*) FROM schedules) + (SELECT count(*) FROM template_schedules)`))
		if err != nil || schedules == 0 {
			return err
		}
		return m.setStop(ctx, tx, stopSchedules, reasonSchedulesRestored, "")
	})
}

// restore pauses a rollout. One that was being cancelled ends, but rolls nothing back unasked.
func (p progress) restore() {
	if p.Restored {
		return
	}
	p.Restored = true
	p.RollbackWanted = false
	p.Waits = nil
	if p.Cancelled {
		p.Reason = joinReasons(p.Reason, "the server was restored from a backup")
		return
	}
	p.Reason = joinReasons(p.cause(), reasonRestored)
	p.Queued = false
	p.Paused = true
}

// leaveJournal winds up a restored rollout that has been cancelled, without a worker.
func (d *driver) leaveJournal(ctx context.Context) error {
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		r.Restored = false
		switch {
		case r.wave().GetRollback():
			r.rolledBack("", hosts.shown(hosts.touched()))
			return nil
		case hosts.GetWoundUp():
			return nil
		}
		return d.finishRun(ctx, tx, r, hosts, &workerv1.EndRequest{})
	})
}
