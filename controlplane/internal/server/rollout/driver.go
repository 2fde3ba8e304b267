package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// driver takes one rollout forward. Each step starts from the stored row and
// ends in one transaction, so a step that was cut short is simply taken again.
type driver struct {
	*lease
	options  *apiv1.RunOptions
	roster   *apiv1.Roster
	supplies *apiv1.RunSupplies
}

func (m *Manager) drive(ctx context.Context, id string) error {
	l, err := m.acquire(ctx, id)
	if l == nil || err != nil {
		return err
	}
	if err = m.hold(ctx, l); m.draining.Load() {
		return l.release(ctx)
	}
	return err
}

// hold returns when the rollout has ended, or the lease is lost, or the replica has drained.
func (m *Manager) hold(ctx context.Context, l *lease) (err error) {
	id := l.id
	var keeper sync.WaitGroup
	defer keeper.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	keeper.Go(func() { stop(l.keep(ctx)) })

	d := &driver{lease: l}
	if d.options, d.roster, err = m.inputs(ctx, m.store.Reader, id); err != nil {
		return err
	}
	if d.supplies, err = m.loadSupplies(ctx, id); err != nil {
		return err
	}
	for {
		changed := m.changed.watch()
		r, err := load(ctx, m.store.Reader, id)
		switch {
		case err == nil && r.ended():
			return m.launcher.remove(id)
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

func (d *driver) step(ctx context.Context, r progress, changed <-chan struct{}) error {
	switch state := r.wave().GetState(); {
	case state == apiv1.WaveState_WAVE_STATE_RUNNING:
		return d.converge(ctx, r, changed)
	case r.Cancelled:
		return d.advance(ctx, func(_ *sql.Tx, r progress) error {
			r.cancel()
			return nil
		})
	case r.wave() == nil:
		return d.plan(ctx, r)
	case r.Paused || r.awaitsApproval():
		return await(ctx, changed, pollInterval)
	case state == apiv1.WaveState_WAVE_STATE_SOAKING:
		return d.soak(ctx, r, changed)
	}
	return d.converge(ctx, r, changed)
}

// plan has a worker compile the project, and divides the hosts that it lists into waves.
func (d *driver) plan(ctx context.Context, r progress) error {
	nodes, err := d.fleet.Roster(ctx)
	if err != nil {
		return err
	}
	roster := &apiv1.Roster{Nodes: nodes}
	narrowed := len(d.roster.GetHosts()) > 0
	if narrowed { // A node that was revoked since must not be taken for an SSH host.
		roster.Nodes = d.roster.GetNodes()
	}
	ending, err := d.work(ctx, r, &apiv1.WorkerOrder_Assignment{Roster: roster}, nil)
	if err != nil {
		return err
	}
	roster.Hosts, roster.Delegates = ending.GetRoster().GetHosts(), ending.GetRoster().GetDelegates()
	if narrowed {
		// What the first rollout could delegate to, its retry can too.
		roster.Delegates, roster.Hosts = append(roster.Delegates, names(roster.GetHosts())...), d.roster.GetHosts()
	}
	waves, err := divide(r.Policy, len(roster.GetHosts()))
	fault := ending.GetError()
	if fault == "" && err != nil {
		fault = err.Error()
	} else if fault == "" && len(waves) == 0 {
		fault = "the playbooks select no host; see `muster node list`, or name an inventory with -i"
	}
	d.roster = roster
	return d.advance(ctx, func(tx *sql.Tx, r progress) error {
		if r.Cancelled {
			r.cancel()
			return nil
		} else if fault != "" {
			r.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, fault)
			return nil
		}
		r.Waves, r.Hosts = waves, uint32(len(roster.GetHosts()))
		var waveOf []int
		for i, wave := range waves {
			waveOf = append(waveOf, slices.Repeat([]int{i}, int(wave.GetHosts()))...)
		}
		return errors.Join(d.saveRoster(ctx, tx, d.id, roster),
			d.store.InsertEach(ctx, tx, `rollout_hosts (rollout_id, position, wave, name, state)`, "", len(waveOf),
				func(i int) []any {
					return []any{d.id, i, waveOf[i], clip(roster.GetHosts()[i].GetShown(), longestName), "pending"}
				}))
	})
}

func names(hosts []*apiv1.RosterHost) []string {
	all := make([]string, len(hosts))
	for i, host := range hosts {
		all[i] = host.GetName()
	}
	return all
}

// soak takes the next round of samples, passes the wave, or waits.
func (d *driver) soak(ctx context.Context, r progress, changed <-chan struct{}) error {
	wave := r.wave()
	due, sampling := wave.GetSoakUntil(), slices.ContainsFunc(wave.GetGates(), r.lacksSamples)
	if sampling {
		due = wave.GetNextSample()
	}
	if wait := time.Until(due.AsTime()); wait > 0 {
		return await(ctx, changed, wait)
	}
	var samples []*apiv1.GateSample
	if sampling {
		var err error
		if samples, err = d.sample(ctx, r); err != nil {
			return err
		}
	}
	return d.advance(ctx, func(tx *sql.Tx, r progress) error {
		if r.Paused || r.Cancelled {
			return nil
		} else if !sampling {
			r.pass()
			return nil
		}
		for _, sample := range samples {
			encoded, err := proto.Marshal(sample)
			if err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, `INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ($1, $2, $3, $4)`,
				d.id, sample.GetWave(), store.At(sample.GetTime().AsTime()), encoded); err != nil {
				return err
			}
			if err := d.appendLog(ctx, tx, d.id, r.CurrentWave, sampleEntry(r.Policy, sample)); err != nil {
				return err
			}
		}
		r.sampled(samples)
		return nil
	})
}

// sample asks about the hosts that the rollout has touched. The others could only water down a bad figure.
func (d *driver) sample(ctx context.Context, r progress) (samples []*apiv1.GateSample, err error) {
	touched := func(from, to int) []string {
		return names(slices.DeleteFunc(slices.Clone(d.roster.GetHosts()[from:to]), func(host *apiv1.RosterHost) bool { return !host.GetTouched() }))
	}
	from, to := r.span()
	for i, condition := range r.Policy.GetGates() {
		if !r.lacksSamples(r.wave().GetGates()[i]) {
			continue
		}
		sample := &apiv1.GateSample{Time: timestamppb.Now(), Error: errNoPrometheus.Error()}
		if d.sampler != nil {
			sample = d.sampler.Sample(ctx, condition, touched(from, to), touched(0, to))
		}
		sample.Wave, sample.Gate = r.CurrentWave, uint32(i)
		samples = append(samples, sample)
		d.metrics.countSample(sample)
	}
	return samples, context.Cause(ctx)
}
