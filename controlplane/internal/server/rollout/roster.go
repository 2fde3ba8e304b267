package rollout

import (
	"context"
	"database/sql"
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// reasonDone says why a retry leaves a host out of a play.
const reasonDone = "had succeeded before this retry"

// roster holds the real names of a rollout's hosts, and which waves they are in. Its methods do no I/O.
type roster struct {
	*journalv1.Roster
	// positions finds a host by its name.
	positions map[string]int
	// isDone reports whether an earlier attempt has finished a host.
	isDone func(name string) bool
	// isEnrolled reports whether a name is that of a node which the rollout was given.
	isEnrolled func(name string) bool
}

func newRoster(stored *journalv1.Roster) *roster {
	r := &roster{Roster: stored, positions: make(map[string]int, len(stored.GetHosts()))}
	for position, host := range stored.GetHosts() {
		r.positions[host.GetName()] = position
	}
	done := sync.OnceValue(func() map[string]bool { return setOf(stored.GetDone()) })
	only := sync.OnceValue(func() map[string]bool { return setOf(stored.GetOnly()) })
	r.isDone = func(name string) bool { return done()[name] || len(only()) > 0 && !only()[name] }
	enrolled := sync.OnceValue(func() map[string]bool {
		names := make(map[string]bool, len(stored.GetNodes()))
		for _, node := range stored.GetNodes() {
			names[node.GetName()] = true
		}
		return names
	})
	r.isEnrolled = func(name string) bool { return enrolled()[name] }
	return r
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (m *Manager) loadRoster(ctx context.Context, db store.Querier, id string) (*roster, error) {
	sealed, err := store.ScanValue[[]byte](
		db.QueryRowContext(ctx, `SELECT sealed_roster FROM rollout_inputs WHERE rollout_id = $1`, id))
	if err != nil {
		return nil, err
	}
	stored := &journalv1.Roster{}
	if err := m.unseal("the roster of rollout "+id, sealed, stored); err != nil {
		return nil, err
	}
	return newRoster(stored), nil
}

func (m *Manager) saveRoster(ctx context.Context, tx *sql.Tx, id string, stored *journalv1.Roster) error {
	sealed, err := m.sealed("the roster of rollout "+id, stored)
	if err == nil {
		_, err = tx.ExecContext(ctx, `UPDATE rollout_inputs SET sealed_roster = $2 WHERE rollout_id = $1`, id, sealed)
	}
	return err
}

// host returns nil for a name that no play has selected.
func (r *roster) host(name string) *journalv1.RosterHost {
	position, known := r.positions[name]
	if !known {
		return nil
	}
	return r.Hosts[position]
}

func (r *roster) addHost(host *workerv1.Host) {
	if known := r.host(host.GetName()); known != nil {
		if len(host.GetLabels()) > 0 {
			known.Labels = host.GetLabels()
		}
		return
	}
	r.positions[host.GetName()] = len(r.Hosts)
	r.Hosts = append(r.Hosts,
		&journalv1.RosterHost{Name: host.GetName(), Shown: shownName(host), Labels: host.GetLabels()})
}

func shownName(host *workerv1.Host) string {
	if host.GetShown() != "" {
		return clip(host.GetShown(), longestName)
	}
	return clip(host.GetName(), longestName)
}

// admit divides a play's hosts into those that its waves will take, and the others. A host
// that has missed one play takes part in no later one, since that may build on it.
func (r *roster) admit(play *workerv1.Play) *journalv1.RosterPlay {
	admitted := &journalv1.RosterPlay{}
	seen := make(map[string]bool, len(play.GetHosts()))
	for _, host := range play.GetHosts() {
		name := host.GetName()
		if seen[name] {
			continue
		}
		seen[name] = true
		// A retry runs a whole play again, for what it sets.
		if r.isDone(name) && !play.GetWhole() {
			r.leaveOut(name, reasonDone)
		}
		alwaysRuns := play.GetWhole() && inventory.IsLocal(name)
		if r.LeftOut[name] != "" && !alwaysRuns {
			admitted.LeftOut = append(admitted.LeftOut, name)
			continue
		}
		r.addHost(host)
		admitted.Hosts = append(admitted.Hosts, name)
	}
	return admitted
}

func (r *roster) leaveOut(name, reason string) {
	if r.LeftOut == nil {
		r.LeftOut = map[string]string{}
	}
	if r.LeftOut[name] == "" {
		r.LeftOut[name] = reason
	}
}

// allHeld reports whether holds have kept every host out of a play, up to its last wave so far.
func (r *roster) allHeld(play *journalv1.RosterPlay) bool {
	held := func(name string) bool { return r.LeftOut[name] == worker.ReasonHeld }
	free := func(name string) bool { return !held(name) }
	all := slices.Concat(play.GetHosts(), play.GetLeftOut())
	return len(all) > 0 && !slices.ContainsFunc(all, free)
}

// waiting returns the hosts of a play that no wave has taken yet, in their order.
func waiting(play *journalv1.RosterPlay) []string {
	taken := map[string]bool{}
	for _, wave := range play.GetWaves() {
		for _, name := range slices.Concat(wave.GetHosts(), wave.GetHeld()) {
			taken[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(play.GetHosts()), func(name string) bool { return taken[name] })
}

// currentWave returns the hosts of the wave that the rollout has reached, which must have begun.
func (r *roster) currentWave(p progress) *journalv1.RosterWave {
	wave := p.wave()
	if wave.GetRollback() {
		return r.GetRollback()
	}
	from, _ := p.wavesOf(wave.GetPlay())
	return r.Plays[wave.GetPlay()].GetWaves()[int(p.CurrentWave)-from]
}

// called lists the hosts that the current wave has sent a call, and those that any paced wave has.
func (r *roster) called(p progress) (inWave, inAll []string) {
	listed := map[string]bool{}
	for i, play := range r.GetPlays() {
		for _, wave := range play.GetWaves() {
			for _, name := range wave.GetCalled() {
				if !listed[name] && !p.Plays[i].GetWhole() {
					listed[name] = true
					inAll = append(inAll, name)
				}
			}
		}
	}
	return r.currentWave(p).GetCalled(), inAll
}

// inPlaysAfter returns the hosts that later plays are expected to have.
func (r *roster) inPlaysAfter(play uint32) map[string]bool {
	later := map[string]bool{}
	for _, next := range r.Plays[play+1:] {
		for _, name := range next.GetHosts() {
			later[name] = true
		}
	}
	return later
}

// mayChange lists the hosts that the plays, or a rollback, are expected to change. A play whose hosts are not known
// yet may have any.
func (r *roster) mayChange(p progress) (names []string) {
	unknown := slices.ContainsFunc(p.Plays,
		func(play *apiv1.Play) bool { return play.GetProvisional() && !play.GetWhole() })
	for i, play := range r.GetPlays() {
		if unknown || !p.Plays[i].GetWhole() {
			names = append(names, play.GetHosts()...)
		}
	}
	return append(names, mayUndo(p.Policy, r.Roster)...)
}

// shown returns the names of hosts as people see them.
func (r *roster) shown(names []string) (shown []string) {
	for _, name := range names {
		shown = append(shown, r.host(name).GetShown())
	}
	return shown
}

// mayCall reports whether the rollout may send calls to a node.
func (r *roster) mayCall(node string) bool {
	return r.host(node) != nil || r.LeftOut[node] != "" || slices.Contains(r.GetDelegates(), node) ||
		slices.Contains(r.GetDone(), node)
}
