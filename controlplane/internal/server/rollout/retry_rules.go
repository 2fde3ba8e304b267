package rollout

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// takeOver returns what a retry owes of the attempt that has ended, and of those before it. Done are the hosts that it
// will not run.
func takeOver(r progress, hosts *roster, done map[string]bool) *journalv1.EarlierAttempts {
	earlier := &journalv1.EarlierAttempts{}
	proto.Merge(earlier, hosts.GetEarlier())
	earlier.First = cmp.Or(earlier.GetFirst(), r.Id)
	proto.Merge(earlier, &journalv1.EarlierAttempts{RanOnce: hosts.GetRanOnce()})
	if len(r.Waves) > 0 {
		earlier.Began = cmp.Or(earlier.GetBegan(), r.Waves[0].GetStarted())
	}
	admitted := setOf(earlier.GetAdmitted())
	for i, play := range hosts.GetPlays() {
		from, _ := r.wavesOf(uint32(i))
		for number, taken := range play.GetWaves() {
			wave := r.Waves[from+number]
			if r.isGuarded(wave) {
				maps.Copy(admitted, setOf(r.admittedBy(wave, taken)))
				noteSoak(earlier, r.Policy, wave, taken, done)
			}
		}
	}
	// A rollout of format 1 does not list its waves. All that went through them are done.
	if len(r.Plays) == 0 {
		maps.Copy(admitted, done)
	}
	earlier.Admitted = slices.Sorted(maps.Keys(admitted))

	for _, host := range slices.Concat(hosts.GetHosts(), hosts.GetUndoable()) {
		if host.GetTouched() {
			earlier.Touched = append(earlier.Touched,
				&journalv1.RosterHost{Name: host.GetName(), Shown: host.GetShown()})
		}
	}
	// What an attempt that succeeded has finished is meant to stay, whatever becomes of its few failures.
	if r.State == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED {
		earlier.Touched = slices.DeleteFunc(earlier.Touched,
			func(host *journalv1.RosterHost) bool { return done[host.GetName()] })
	}
	return earlier
}

// admittedBy lists the hosts that a wave has let the release reach. Held hosts are listed with a play's last wave,
// and that may be its canary, which would not have had room for them.
func (p progress) admittedBy(wave *apiv1.Wave, taken *journalv1.RosterWave) []string {
	if wave.GetApprovedBy() == "" && p.playOf(wave).GetRestApprovedBy() == "" {
		return taken.GetHosts()
	}
	return slices.Concat(taken.GetHosts(), taken.GetHeld())
}

// noteSoak takes in one wave that has begun. They must come in their order.
func noteSoak(
	earlier *journalv1.EarlierAttempts,
	policy *apiv1.RolloutPolicy,
	wave *apiv1.Wave,
	taken *journalv1.RosterWave,
	done map[string]bool,
) {
	passed := wave.GetState() == apiv1.WaveState_WAVE_STATE_PASSED
	// A wave begins after a failed gate only on somebody's word.
	earlier.GateFailed = wave.GetState() == apiv1.WaveState_WAVE_STATE_FAILED && wave.GetSoakUntil() != nil &&
		len(policy.GetGates()) > 0
	if wave.GetRecheck() && passed {
		earlier.Unproven = nil
	}
	soaks := len(policy.GetGates()) > 0 || policy.GetSoak().AsDuration() > 0
	if passed || wave.GetRecheck() || !soaks {
		return
	}
	// The others go through the play again, and so through its soak.
	unproven := slices.DeleteFunc(slices.Clone(taken.GetCalled()), func(name string) bool { return !done[name] })
	if len(unproven) > 0 {
		earlier.Unproven = append(earlier.Unproven, unproven...)
		earlier.UnprovenPlay = wave.GetPlay()
		earlier.UnprovenSince = wave.GetStarted()
	}
}

// mayUndo lists the hosts of earlier attempts that a retry's rollback would change.
func mayUndo(policy *apiv1.RolloutPolicy, hosts *journalv1.Roster) (names []string) {
	if policy.GetRollbackPlaybook() == "" {
		return nil
	}
	for _, host := range hosts.GetEarlier().GetTouched() {
		names = append(names, host.GetName())
	}
	return names
}

// closes reports whether a play can change nodes, and has only hosts that earlier attempts have finished. If it
// follows a play that the retry runs, it is owed again: it may end what that needs, as "maintenance off" does.
func (r *roster) closes(play *workerv1.Play) bool {
	return !play.GetWhole() && !slices.ContainsFunc(play.GetHosts(), r.isOwed)
}

func (r *roster) isOwed(host *workerv1.Host) bool { return !r.isDone(host.GetName()) }

// takeAgain has a retry run the hosts of the plays that it owes again. They go through their earlier plays too, such
// as "maintenance on".
func (r *roster) takeAgain(plays []*workerv1.Play) {
	var again []*workerv1.Host
	follows := false
	for _, play := range plays {
		if follows && r.closes(play) {
			again = append(again, play.GetHosts()...)
		}
		unknown := play.GetProvisional() && len(play.GetHosts()) == 0
		follows = follows || !play.GetWhole() && (unknown || slices.ContainsFunc(play.GetHosts(), r.isOwed))
	}
	r.reopen(again)
}

// reopen has hosts no longer count as done.
func (r *roster) reopen(hosts []*workerv1.Host) {
	names := map[string]bool{}
	for _, host := range hosts {
		names[host.GetName()] = true
	}
	r.Done = slices.DeleteFunc(r.Done, func(name string) bool { return names[name] })
	*r = *newRoster(r.Roster)
}

// mayTakeAgain lists all hosts of which [roster.takeAgain] may choose some, in a retry of this attempt.
func (r *roster) mayTakeAgain(p progress, done map[string]bool) (names []string) {
	follows := false
	for i, play := range r.GetPlays() {
		if p.Plays[i].GetWhole() {
			continue
		}
		all := slices.Concat(play.GetHosts(), play.GetLeftOut())
		if follows && !slices.ContainsFunc(all, func(name string) bool { return !done[name] }) {
			names = append(names, all...)
		}
		follows = true
	}
	return names
}
