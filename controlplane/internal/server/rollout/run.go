package rollout

import (
	"context"
	"errors"
	"sync"
	"time"
)

// errDrained says that a rollout has been left at a point from which whoever takes it next loses nothing.
var errDrained = errors.New("the server is stopping")

// Run drives rollouts until ctx ends. It then lets running tasks end. Calls that outlast
// the drain are left running on their nodes, for whoever takes the leases next.
func (m *Manager) Run(ctx context.Context) error {
	if err := m.jobs.Start(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	driving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var drivers sync.WaitGroup
	var driven sync.Map
	drive := func(id string) {
		if _, already := driven.LoadOrStore(id, true); !already {
			drivers.Go(func() {
				defer driven.Delete(id)
				m.report(driving, "rollout "+id+" was interrupted, and will be resumed", m.drive(driving, id))
			})
		}
	}
	for sweep, tidy := time.After(0), time.After(0); ctx.Err() == nil; {
		select {
		case id := <-m.wanted:
			drive(id)
		case <-sweep:
			m.sweep(ctx, drive)
			sweep = time.After(pollInterval)
		case <-tidy:
			m.report(ctx, "the work directory was not tidied", m.removeLeftovers(ctx))
			tidy = time.After(time.Minute)
		case <-ctx.Done():
		}
	}
	m.log.Info("draining")
	m.draining.Store(true)
	m.changed.raise()
	defer time.AfterFunc(m.config.Drain, stop).Stop()
	drivers.Wait()
	<-m.jobs.Stopped()
	return m.launcher.close()
}

func (m *Manager) sweep(ctx context.Context, drive func(id string)) {
	full := m.store.Full()
	if full && !m.wasFull {
		m.log.Error("the disk is full, so nothing can be stored; rollouts wait until there is room")
	}
	m.wasFull = full
	ids, err := m.orphans(ctx)
	for _, id := range ids {
		drive(id)
	}
	if err == nil {
		err = m.queueDueSchedules(ctx)
	}
	if err == nil {
		err = m.sweepAbandoned(ctx)
	}
	if !m.store.Transient(err) { // The replica says so once.
		m.report(ctx, "rollouts and schedules could not be read", err)
	}
	m.report(ctx, "dropped secrets were not erased, and that will be tried again", m.scrub(ctx))
}

func (m *Manager) report(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		m.log.Error(what, "error", err)
	}
}

// removeLeftovers deletes the projects of rollouts that ended just before a crash, or on another replica.
func (m *Manager) removeLeftovers(ctx context.Context) (err error) {
	for _, id := range m.launcher.leftovers() {
		if _, inUse := m.previews.Load(id); inUse {
			continue
		}
		r, loadErr := load(ctx, m.store.Reader, id)
		if errors.Is(loadErr, errNoRollout) || loadErr == nil && r.ended() {
			err = errors.Join(err, m.launcher.remove(id))
		}
	}
	return err
}
