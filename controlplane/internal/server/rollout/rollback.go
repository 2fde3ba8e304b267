package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// touched lists the hosts that a rollback is for. Its own plays on localhost run in any case.
func (r *roster) touched() (names []string) {
	for _, host := range r.GetHosts() {
		if host.GetTouched() && !inventory.IsLocal(host.GetName()) {
			names = append(names, host.GetName())
		}
	}
	return names
}

// noteUndoable keeps the hosts that the rollback playbook selects beyond those of the plays.
func (r *roster) noteUndoable(plays []*workerv1.Play) {
	noted := map[string]bool{}
	for _, play := range plays {
		for _, host := range play.GetHosts() {
			if name := host.GetName(); r.host(name) == nil && !noted[name] {
				noted[name] = true
				r.Undoable = append(r.Undoable, &journalv1.RosterHost{Name: name, Shown: shownName(host)})
			}
		}
	}
}

// touchDelegates only notes one that the rollback playbook does not select, since its tasks may delegate to it in turn.
func (r *roster) touchDelegates(delegates []*workerv1.Host) {
	for _, delegate := range delegates {
		name := delegate.GetName()
		host := r.host(name)
		i := slices.IndexFunc(r.GetUndoable(),
			func(other *journalv1.RosterHost) bool { return other.GetName() == name })
		switch {
		case i >= 0:
			r.Undoable[i].Touched = true
		case host != nil:
			host.Touched = true
		case !inventory.IsLocal(name) && !slices.Contains(r.OtherDelegates, shownName(delegate)):
			r.OtherDelegates = append(r.OtherDelegates, shownName(delegate))
		}
	}
}

// delegatesLeftAlone says which of the release's delegates no task of the rollback has changed, if there are any.
func (r *roster) delegatesLeftAlone(rollback []*workerv1.HostReport) string {
	left := setOf(r.GetOtherDelegates())
	for _, report := range rollback {
		for _, delegate := range report.GetTouchedDelegates() {
			delete(left, shownName(delegate))
		}
	}
	if len(left) == 0 {
		return ""
	}
	names := slices.Sorted(maps.Keys(left))
	return "the rollback did nothing on " + rolloutview.Some(names, len(names)) +
		", where delegated tasks had made changes"
}

// othersTouched lists the hosts that a rollback is for, though they may be in none of this rollout's waves.
func (r *roster) othersTouched() []*journalv1.RosterHost {
	untouched := func(host *journalv1.RosterHost) bool { return !host.GetTouched() }
	return slices.Concat(r.GetEarlier().GetTouched(), slices.DeleteFunc(slices.Clone(r.GetUndoable()), untouched))
}

// endOrRollBack ends a rollout whose run has stopped short, or begins its rollback.
func (d *driver) endOrRollBack(ctx context.Context) error {
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		if r.Paused && !r.Cancelled {
			return errContended
		}
		if r.wave().GetRollback() { // It was cancelled before it began.
			r.rolledBack("", hosts.shown(hosts.touched()))
			return nil
		}
		others := hosts.othersTouched()
		r.react(len(others) > 0 || slices.ContainsFunc(hosts.GetHosts(), (*journalv1.RosterHost).GetTouched))
		if r.ended() || len(others) == 0 {
			return nil
		}
		for _, host := range others {
			hosts.addHost(&workerv1.Host{Name: host.GetName(), Shown: host.GetShown()})
			hosts.host(host.GetName()).Touched = true
		}
		return d.placeHosts(ctx, tx, r, hosts)
	})
}

// checkRollback refuses a rollback playbook that would leave out a host which the plays may change.
func checkRollback(request *workerv1.PlanRequest, path string) error {
	selected := map[string]bool{}
	for _, play := range request.GetRollback() {
		if play.GetProvisional() { // Only the rollback itself can tell.
			return nil
		}
		for _, host := range play.GetHosts() {
			selected[host.GetName()] = true
		}
	}
	var missing []string
	for _, play := range request.GetPlays() {
		for _, host := range play.GetHosts() {
			if !play.GetWhole() && !selected[host.GetName()] && !inventory.IsLocal(host.GetName()) {
				selected[host.GetName()] = true
				missing = append(missing, shownName(host))
			}
		}
	}
	if path == "" || len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("the rollback playbook %s does not select %s, which the rollout may change; "+
		"give it a play for them, with no tasks if they need none", path, rolloutview.Some(missing, len(missing)))
}

// rollBack has a worker take the touched hosts through the rollback playbook, as a run of its own and in one wave.
func (d *driver) rollBack(ctx context.Context, r progress, changed <-chan struct{}) error {
	chosen, fence, err := d.beginWave(ctx, r, changed)
	if chosen == nil {
		return err
	}
	ending, err := d.work(ctx, workerv1.Job_JOB_ROLLBACK,
		newWaveHosts(d.roster.Load(), r.CurrentWave, chosen.GetHosts(), fence))
	if err != nil {
		return err
	}
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		wave := hosts.GetRollback()
		fates := ending.GetHosts()
		if len(fates) != len(wave.GetHosts()) {
			fates = unknownFates(wave)
		}
		r.withdrawPrompt()
		if err := d.storeFates(ctx, tx, r, hosts, wave, fates); err != nil {
			return err
		}
		fault := ending.GetError()
		if fault == "" && !ending.GetComplete() && r.wave().GetFailed() == 0 {
			fault = "it stopped before the end of its last play"
		}
		unrestored := slices.Clone(wave.GetHeld())
		var skipped []string
		for i, name := range wave.GetHosts() {
			if fates[i].GetFate() == workerv1.HostFate_HOST_FATE_SKIPPED {
				skipped = append(skipped, name)
			}
			if fates[i].GetFate() != workerv1.HostFate_HOST_FATE_FINISHED {
				unrestored = append(unrestored, name)
			}
		}
		if fault == "" && len(skipped) > 0 {
			fault = "it skipped or failed every task that could change " +
				rolloutview.Some(hosts.shown(skipped), len(skipped))
		}
		r.Reason = joinReasons(r.Reason, hosts.delegatesLeftAlone(fates))
		r.rolledBack(fault, hosts.shown(unrestored))
		return nil
	})
}
