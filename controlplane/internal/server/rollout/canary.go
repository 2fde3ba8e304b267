package rollout

import (
	"slices"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// This file decides what the hosts of a wave have proved, beyond that they did not fail.

// judgeWave takes in how the hosts of the current wave have fared.
func (r *roster) judgeWave(p progress, fates []*workerv1.HostReport) {
	wave, own := p.wave(), r.currentWave(p)
	all := r.Plays[wave.GetPlay()].GetWaves()
	earlier := all[:len(all)-1]
	if len(own.GetHosts()) == 0 {
		return
	}
	if r.followsItsGroup(own, earlier, p.Policy.GetBy()) {
		for _, fate := range fates {
			if fate.GetFate() == workerv1.HostFate_HOST_FATE_FINISHED && fate.GetLost() && !fate.GetCalled() {
				wave.Stragglers++
			}
		}
	}
	wave.Touched = slices.ContainsFunc(fates, (*workerv1.HostReport).GetTouched) ||
		r.touchedEarlier(own.GetHosts())
	if p.isGuarded(wave) && !p.Predicted && !slices.ContainsFunc(earlier, countedAsWave) {
		wave.NoCanary = !slices.ContainsFunc(fates, triedTheChange)
		own.NoCanary = wave.GetNoCanary()
		wave.Unjudged = !wave.GetNoCanary() && r.missedTheGates(r.Plays[wave.GetPlay()], own, fates)
	}
}

// missedTheGates reports whether gates judge some hosts of a play, but none that has tried the change in this wave.
// Those go first, so they are held or away, or the play has had nothing to do on them.
func (r *roster) missedTheGates(
	play *journalv1.RosterPlay, wave *journalv1.RosterWave, fates []*workerv1.HostReport,
) bool {
	ungated := setOf(r.GetUngated())
	for i, name := range wave.GetHosts() {
		if !ungated[name] && triedTheChange(fates[i]) {
			return false
		}
	}
	return slices.ContainsFunc(play.GetHosts(), func(name string) bool { return !ungated[name] })
}

// touchedEarlier reports whether an earlier attempt has touched one of the hosts, which may thus hold the release.
func (r *roster) touchedEarlier(names []string) bool {
	wanted := setOf(names)
	return slices.ContainsFunc(r.GetEarlier().GetTouched(),
		func(host *journalv1.RosterHost) bool { return wanted[host.GetName()] })
}

// followsItsGroup reports whether an earlier wave has had hosts with the same value of a label, which may be empty.
// Absent nodes go last, so the first wave of a value has none unless it has to.
func (r *roster) followsItsGroup(wave *journalv1.RosterWave, earlier []*journalv1.RosterWave, by string) bool {
	group := r.host(wave.GetHosts()[0]).GetLabels()[by]
	return slices.ContainsFunc(earlier, func(other *journalv1.RosterWave) bool {
		return len(other.GetHosts()) > 0 && r.host(other.GetHosts()[0]).GetLabels()[by] == group
	})
}

// countedAsWave reports whether a wave counts as one of those that the policy lists.
func countedAsWave(wave *journalv1.RosterWave) bool {
	return len(wave.GetHosts()) > 0 && !wave.GetNoCanary()
}

// triedTheChange reports whether a host has tried the release, and survived it.
func triedTheChange(fate *workerv1.HostReport) bool {
	finished := fate.GetFate() == workerv1.HostFate_HOST_FATE_FINISHED
	return finished && fate.GetTried() && !fate.GetLost() && !fate.GetCleared()
}

// idle reports whether the playbook has had nothing to do on any host of a canary. It then has nothing to soak, and
// the wave that takes its place needs no approval of its own.
func idle(wave *apiv1.Wave) bool {
	return wave.GetNoCanary() && !wave.GetTouched() && wave.GetFailed()+wave.GetExcused() == 0
}
