package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// This file chooses the hosts of each wave. The choice is made anew as each begins, from how the nodes stand then.

// availability says of a host whether it can be in the next wave.
type availability func(name string) placement.Availability

func allReady(string) placement.Availability { return placement.Ready }

func (m *Manager) availability(hosts *roster, holds map[string]string) availability {
	ungated := setOf(hosts.GetUngated())
	return func(name string) placement.Availability {
		switch {
		case holds[name] != "":
			return placement.Held
		case hosts.isEnrolled(name) && m.fleet.Reach(name) == nil:
			return placement.Absent
		case ungated[name]:
			return placement.Unwatched
		}
		return placement.Ready
	}
}

func rulesFor(policy *apiv1.RolloutPolicy, whole bool) placement.Rules {
	if whole {
		return placement.Whole
	}
	return placement.Of(policy)
}

// inRounds reports whether a cap may divide the waves of a play.
func (p progress) inRounds(play uint32) bool {
	return len(p.Policy.GetMaxPer()) > 0 && !p.Plays[play].GetWhole()
}

// divide returns the waves that are left of a play.
func (r *roster) divide(
	rules placement.Rules, play *journalv1.RosterPlay, standing availability,
) ([]placement.Wave, error) {
	left := setOf(waiting(play))
	hosts := make([]placement.Host, len(play.GetHosts()))
	for i, name := range play.GetHosts() {
		hosts[i] = placement.Host{Name: name, Labels: r.host(name).GetLabels(), Standing: placement.Taken}
		if left[name] {
			hosts[i].Standing = standing(name)
		}
	}
	var past placement.Past
	for _, wave := range play.GetWaves() {
		if countedAsWave(wave) {
			past.Done++
		} else if wave.GetNoCanary() {
			past.WithoutCanary++
		}
	}
	return rules.Divide(hosts, past)
}

func pendingWaves(play uint32, placed []placement.Wave) (waves []*apiv1.Wave) {
	for _, wave := range placed {
		size := len(wave.Hosts) + len(wave.Held)
		waves = append(waves, &apiv1.Wave{State: apiv1.WaveState_WAVE_STATE_PENDING, Play: play, Hosts: uint32(size)})
	}
	return waves
}

// expectWaves returns those of a play that has not begun, as they would be with every host ready.
func (r *roster) expectWaves(
	policy *apiv1.RolloutPolicy, index uint32, whole bool, play *journalv1.RosterPlay,
) ([]*apiv1.Wave, error) {
	placed, err := r.divide(rulesFor(policy, whole), play, allReady)
	waves := pendingWaves(index, placed)
	if earlier := r.GetEarlier(); len(earlier.GetUnproven()) > 0 && earlier.GetUnprovenPlay() == index {
		waves = slices.Insert(waves, 0,
			&apiv1.Wave{State: apiv1.WaveState_WAVE_STATE_PENDING, Play: index, Recheck: true})
	}
	return waves, err
}

// chooseHosts returns those of the current wave, which is about to begin, and the waves of its play that would follow.
func chooseHosts(
	r progress, hosts *roster, standing availability,
) (chosen *journalv1.RosterWave, later []placement.Wave, err error) {
	wave := r.wave()
	chosen = &journalv1.RosterWave{}
	if wave.GetRollback() {
		for _, name := range hosts.touched() {
			if standing(name) == placement.Held {
				chosen.Held = append(chosen.Held, name)
			} else {
				chosen.Hosts = append(chosen.Hosts, name)
			}
		}
		return chosen, nil, nil
	}
	rules := rulesFor(r.Policy, !r.isGuarded(wave))
	waves, err := hosts.divide(rules, hosts.Plays[wave.GetPlay()], standing)
	if err != nil {
		return nil, nil, err
	}
	if wave.GetRecheck() {
		chosen.Called = hosts.GetEarlier().GetUnproven()
		return chosen, waves, nil
	}
	chosen.Held = namesOf(waves[0].Held)
	place := map[string]int{}
	for i, name := range hosts.Plays[wave.GetPlay()].GetHosts() {
		place[name] = i
	}
	for _, round := range rules.Rounds(waves[0].Hosts) {
		// Hosts that go together keep the play's order, whoever is away just now: the first does what runs once.
		names := namesOf(round)
		slices.SortFunc(names, func(a, b string) int { return place[a] - place[b] })
		chosen.Hosts = append(chosen.Hosts, names...)
		chosen.Rounds = append(chosen.Rounds, uint32(len(round)))
	}
	return chosen, waves[1:], nil
}

func namesOf(hosts []placement.Host) (names []string) {
	for _, host := range hosts {
		names = append(names, host.Name)
	}
	return names
}

// expectAfter puts these waves in the place of those that were to follow the current one in its play.
func (p progress) expectAfter(later []placement.Wave) {
	play := p.wave().GetPlay()
	_, to := p.wavesOf(play)
	p.Waves = slices.Replace(p.Waves, int(p.CurrentWave)+1, to, pendingWaves(play, later)...)
}

// updateForecast corrects the forecast, where a host has given its place to another. The rows of the current wave's
// hosts must have been written.
func (d *driver) updateForecast(
	ctx context.Context, tx *sql.Tx, r progress, hosts *roster, later []placement.Wave,
) error {
	if r.wave().GetRollback() {
		return nil
	}
	before := len(r.Waves)
	r.expectAfter(later)
	displaced, err := d.countPending(ctx, tx, r.CurrentWave)
	// Writing every waiting host's row at every wave would make a large rollout slow.
	if err != nil || len(r.Waves) == before && displaced == 0 {
		return err
	}
	return d.placeHosts(ctx, tx, r, hosts)
}

// replaceCanary corrects the forecast after a wave that was none.
func (d *driver) replaceCanary(ctx context.Context, tx *sql.Tx, r progress, hosts *roster) error {
	later, err := hosts.divide(placement.Of(r.Policy), hosts.Plays[r.wave().GetPlay()], allReady)
	if err != nil {
		return workerLost{err}
	}
	r.expectAfter(later)
	return d.placeHosts(ctx, tx, r, hosts)
}

// firstWaves gives, for each host that no wave has taken yet, the index of the first that is expected to.
func (r *roster) firstWaves(p progress) map[string]int {
	first := map[string]int{}
	for i, play := range r.GetPlays() {
		from, to := p.wavesOf(uint32(i))
		next := from + len(play.GetWaves())
		if next < to && p.Waves[next].GetRecheck() {
			next++
		}
		if next >= to {
			continue
		}
		waves, _ := r.divide(rulesFor(p.Policy, p.Plays[i].GetWhole()), play, allReady) // It was divided before.
		for number, wave := range waves {
			for _, host := range wave.Hosts {
				if _, placed := first[host.Name]; !placed {
					first[host.Name] = min(next+number, to-1)
				}
			}
		}
	}
	return first
}

// checkLabels refuses a label that no host has, or only some of a play's. A play whose hosts all lack it is not
// divided by it.
func checkLabels(policy *apiv1.RolloutPolicy, plays []*workerv1.Play) error {
	for _, label := range placement.Of(policy).Labels() {
		used := false
		for _, play := range plays {
			var lacking []string
			for _, host := range play.GetHosts() {
				if host.GetLabels()[label] == "" {
					lacking = append(lacking, shownName(host))
				}
			}
			some := len(lacking) < len(play.GetHosts())
			if some && len(lacking) > 0 && !play.GetWhole() {
				return fmt.Errorf(
					"there is no label or variable %s on %s, though other hosts of the play %q have it; set it there too",
					label, rolloutview.Some(lacking, len(lacking)), play.GetName())
			}
			used = used || some
		}
		if !used {
			return fmt.Errorf(
				"no host has a label or a variable called %s; see `muster node list`, or set it in the inventory",
				label)
		}
	}
	return nil
}
