package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// driver takes one rollout forward. Each step starts from the stored row and
// ends in one transaction, so a step that was cut short is simply taken again.
type driver struct {
	*lease
	options *apiv1.RunOptions
	inputs  *journalv1.TemplateInputs
	// roster is as it was last committed. It is replaced, and never changed.
	roster atomic.Pointer[roster]
	// owned is nil unless the rollout is a team's.
	owned atomic.Pointer[ownedNodes]
	// detached holds, by id, each [abandonedCall] that a lost worker has left running.
	detached sync.Map
}

func (m *Manager) drive(ctx context.Context, id string) error {
	l, err := m.acquire(ctx, id)
	if l == nil || err != nil {
		return err
	}
	err = m.driveWhileLeased(ctx, l)
	if m.draining.Load() {
		return l.release(ctx)
	}
	return err
}

// driveWhileLeased returns when the rollout has ended, or the lease is lost, or the server has drained.
func (m *Manager) driveWhileLeased(ctx context.Context, l *lease) error {
	var keeper sync.WaitGroup
	defer keeper.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	keeper.Go(func() { stop(l.keep(ctx)) })

	d := &driver{lease: l}
	l.keyOf = d.hostKey
	if err := d.open(ctx); err != nil {
		return err
	}
	for {
		changed := m.changed.watch()
		r, err := load(ctx, m.store.Reader, l.id)
		switch {
		case err == nil && r.ended():
			return m.launcher.remove(l.id)
		case m.draining.Load():
			return errDrained
		case err == nil:
			err = d.step(ctx, r, changed)
		}
		if err != nil && !errors.Is(err, errContended) {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func (d *driver) open(ctx context.Context) (err error) {
	d.options, err = d.loadOptions(ctx, d.store.Reader, d.id)
	if err != nil {
		return err
	}
	d.inputs, err = d.loadInputs(ctx, d.id)
	if err != nil {
		return err
	}
	if err := d.refreshOwned(ctx); err != nil {
		return err
	}
	return d.refreshRoster(ctx)
}

func (d *driver) refreshRoster(ctx context.Context) error {
	stored, err := d.loadRoster(ctx, d.store.Reader, d.id)
	if err == nil {
		d.roster.Store(stored)
	}
	return err
}

// edit is [lease.advance] for a change that the roster has a part in.
func (d *driver) edit(ctx context.Context, change func(*sql.Tx, progress, *roster) error) error {
	var edited *roster
	err := d.advance(ctx, func(tx *sql.Tx, r progress) (err error) {
		edited, err = d.loadRoster(ctx, tx, d.id)
		if err != nil {
			return err
		}
		if err := change(tx, r, edited); err != nil {
			return err
		}
		return d.saveRoster(ctx, tx, d.id, edited.Roster)
	})
	if err == nil {
		d.roster.Store(edited)
	}
	return err
}

func (d *driver) step(ctx context.Context, r progress, changed <-chan struct{}) error {
	rollback := r.wave().GetRollback()
	switch {
	case d.format != currentFormat:
		return d.endFormatOne(ctx)
	case r.Restored && r.Cancelled:
		return d.leaveJournal(ctx)
	case r.Restored: // Even a paused worker would send the calls that were running when the backup was made.
		return await(ctx, changed, pollInterval)
	case rollback && r.wave().GetState() == apiv1.WaveState_WAVE_STATE_RUNNING:
		return d.rollBack(ctx, r, changed)
	case r.Cancelled && len(r.Plays) == 0:
		return d.endOrRollBack(ctx)
	case !d.roster.Load().GetWoundUp():
		return d.run(ctx, r)
	case r.Cancelled:
		return d.endOrRollBack(ctx)
	case r.Paused:
		return await(ctx, changed, pollInterval)
	case rollback:
		return d.rollBack(ctx, r, changed)
	}
	return d.endOrRollBack(ctx)
}

// run has a worker take the playbooks from their start, or from the journal, to their end.
func (d *driver) run(ctx context.Context, r progress) error {
	// A retry keeps the nodes of the first attempt: one that was revoked since must not be taken for an SSH host.
	if len(r.Plays) == 0 && len(d.roster.Load().GetNodes()) == 0 {
		nodes, err := d.fleet.Roster(ctx, d.team)
		if err != nil {
			return err
		}
		err = d.edit(ctx, func(_ *sql.Tx, _ progress, hosts *roster) error {
			hosts.Nodes = nodes
			return nil
		})
		if err != nil {
			return err
		}
	}
	ending, err := d.work(ctx, workerv1.Job_JOB_RUN, nil)
	if err != nil {
		return err
	}
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		return d.finishRun(ctx, tx, r, hosts, ending)
	})
}

// finishRun says of each host how far it has come, now that no play will follow.
func (d *driver) finishRun(
	ctx context.Context, tx *sql.Tx, r progress, hosts *roster, ending *workerv1.EndRequest,
) error {
	hosts.WoundUp = true
	if r.wave().GetState() == apiv1.WaveState_WAVE_STATE_RUNNING {
		// The worker could not say, so any host of the wave may have been touched.
		wave := hosts.currentWave(r)
		if err := d.storeFates(ctx, tx, r, hosts, wave, unknownFates(wave)); err != nil {
			return err
		}
	}
	if len(r.Plays) > 0 {
		if err := d.settleHosts(ctx, tx, r, hosts, ending); err != nil {
			return err
		}
	}
	fault := ending.GetError()
	if ending.GetComplete() && r.RetryOf != "" && !r.begun() {
		fault = "no play of the retry has selected a host; start a new rollout"
	}
	r.runEnded(fault, ending.GetComplete())
	return d.releaseClaims(ctx, tx)
}
