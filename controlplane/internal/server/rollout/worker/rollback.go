package worker

import (
	"context"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// rollbackScheduler runs every play as one wave, on the hosts that the server has claimed for the rollback.
type rollbackScheduler struct {
	*scheduler
	hosts []string
	// fates holds how each of those stands after the plays so far. One that is in none is passed over.
	fates map[string]*engine.HostReport
	// due holds those that a play has had work for. A play that cannot change a node says that its hosts need none.
	due map[string]bool
	// next are the hosts of the current play.
	next []string
}

func newRollbackScheduler(s *scheduler, wave *journalv1.RosterWave) *rollbackScheduler {
	r := &rollbackScheduler{
		scheduler: s,
		hosts:     wave.GetHosts(),
		fates:     map[string]*engine.HostReport{},
		due:       map[string]bool{},
	}
	for _, name := range r.hosts {
		r.fates[name] = &engine.HostReport{
			Name:  name,
			State: engine.HostPassedOver,
			Owed:  wave.GetOwed()[name].GetNames(),
		}
	}
	return r
}

func (r *rollbackScheduler) BeginPlay(_ context.Context, play engine.Play) (engine.Schedule, error) {
	schedule := engine.Schedule{LeftOut: map[string]string{}}
	local := !slices.ContainsFunc(play.Hosts, func(name string) bool { return !inventory.IsLocal(name) })
	r.next = nil
	for _, name := range play.Hosts {
		if local || r.fates[name] != nil {
			r.next = append(r.next, name)
			r.due[name] = r.due[name] || !play.Whole
		} else {
			schedule.LeftOut[name] = "is not being rolled back"
		}
	}
	schedule.Waves = min(1, len(r.next))
	return schedule, nil
}

func (r *rollbackScheduler) BeginWave(context.Context, int, int) (engine.Wave, error) {
	wave := engine.Wave{Hosts: r.next, Owed: map[string][]string{}}
	for _, name := range r.next {
		if fate := r.fates[name]; fate != nil {
			wave.Owed[name] = fate.Owed
		}
	}
	return wave, nil
}

func (r *rollbackScheduler) EndWave(report engine.WaveReport) error {
	for _, host := range report.Hosts {
		if fate := r.fates[host.Name]; fate != nil && host.State != engine.HostPassedOver {
			host.Updated += fate.Updated
			// A later play makes up for nothing that an earlier one has missed.
			failed := fate.State == engine.HostFailed || fate.State == engine.HostUnreachable
			host.Cleared = host.Cleared || fate.Cleared || failed
			host.Lost = host.Lost || fate.Lost
			host.Tried = host.Tried || fate.Tried
			host.TouchedDelegates = slices.Concat(fate.TouchedDelegates, host.TouchedDelegates)
			*fate = host
		}
	}
	return r.files.keep()
}

// reports says how each host has fared. If the run is not complete, a later play may have had more for any of them.
func (r *rollbackScheduler) reports(complete bool) (reports []*workerv1.HostReport) {
	for _, name := range r.hosts {
		fate := *r.fates[name]
		switch {
		case fate.State != engine.HostFinished:
		case fate.Lost:
			fate.State = engine.HostUnreachable
		case fate.Cleared:
			fate.State = engine.HostFailed
		case !complete:
			fate.State = engine.HostInterrupted
		}
		report := describeHost(r.secrets, fate)
		if fate.State == engine.HostFinished && r.due[name] && !fate.Tried {
			report.Fate = workerv1.HostFate_HOST_FATE_SKIPPED
		}
		reports = append(reports, report)
	}
	return reports
}
