package placement

import (
	"fmt"
	"slices"
)

// MostWaves bounds those of one play.
const MostWaves = 1000

// maxWavesWithoutCanary is how many canaries in a row may try nothing before the next takes at least 1% of the hosts. That
// bounds the waves of a play which skips every host.
const maxWavesWithoutCanary = 10

// Past counts the waves that a play has had.
type Past struct {
	// Done have used up their sizes. WithoutCanary have tried nothing, and have not.
	Done, WithoutCanary int
}

// Availability says whether a host can be in the next wave.
type Availability uint8

// The ways in which a host can stand.
const (
	Ready Availability = iota
	// Unwatched is a host that no gate judges. It would make a poor canary, so it goes after those that are ready.
	Unwatched
	// Absent is a node that is not connected. It goes last.
	Absent
	// Held is a node under a hold. It is left out if it is still held at the play's last wave.
	Held
	// Taken is a host that an earlier wave has had.
	Taken
)

// Host is one of a play's.
type Host struct {
	Name     string
	Labels   map[string]string
	Standing Availability
}

// Wave is the hosts that go through a play between two soaks.
type Wave struct {
	Hosts []Host
	// Held are those that it leaves out.
	Held []Host
}

// Divide returns the waves that are left of a play, as they would be if nothing changed. Sizes
// are as Ansible's serial takes them.
func (r Rules) Divide(hosts []Host, past Past) (waves []Wave, err error) {
	var held []Host
	for _, group := range watchedFirst(groupBy(hosts, r.By)) {
		// Spreading the whole group first lets each wave begin with the value after the one that the last ended on.
		group = interleave(group, r.Spread)
		held = append(held, withStanding(group, Held)...)
		ready := interleave(withStanding(group, Ready), r.Spread)
		queue := slices.Concat(ready, withStanding(group, Unwatched), withStanding(group, Absent))
		for len(queue) > 0 {
			number := past.Done + len(waves)
			if number == MostWaves {
				return nil, fmt.Errorf(
					"%d hosts would take more than the limit of %d waves; make the last wave larger", len(hosts),
					MostWaves)
			}
			size := r.Sizes[min(number, len(r.Sizes)-1)].Of(len(hosts))
			if number == 0 && past.WithoutCanary >= maxWavesWithoutCanary {
				size = max(size, (len(hosts)+99)/100)
			}
			count := min(len(queue), max(1, size))
			waves = append(waves, Wave{Hosts: queue[:count]})
			queue = queue[count:]
		}
	}
	if len(held) == 0 {
		return waves, nil
	}
	if len(waves) == 0 {
		waves = []Wave{{}}
	}
	waves[len(waves)-1].Held = held
	return waves, nil
}

// watchedFirst puts off the groups in which no gate would judge any host, unless they have begun.
func watchedFirst(groups [][]Host) [][]Host {
	var first, last [][]Host
	for _, group := range groups {
		has := func(standing Availability) bool { return len(withStanding(group, standing)) > 0 }
		if has(Unwatched) && !has(Ready) && !has(Taken) {
			last = append(last, group)
		} else {
			first = append(first, group)
		}
	}
	return slices.Concat(first, last)
}

func withStanding(hosts []Host, standing Availability) (found []Host) {
	for _, host := range hosts {
		if host.Standing == standing {
			found = append(found, host)
		}
	}
	return found
}

// groupBy keeps the order of the hosts, and orders the groups by their first hosts.
func groupBy(hosts []Host, label string) (groups [][]Host) {
	indexes := map[string]int{}
	for _, host := range hosts {
		index, known := indexes[host.Labels[label]]
		if !known {
			index = len(groups)
			indexes[host.Labels[label]] = index
			groups = append(groups, nil)
		}
		groups[index] = append(groups[index], host)
	}
	return groups
}

// interleave takes one host of each value of a label in turn.
func interleave(hosts []Host, label string) []Host {
	if label == "" {
		return hosts
	}
	mixed := make([]Host, 0, len(hosts))
	groups := groupBy(hosts, label)
	for len(groups) > 0 {
		for i, group := range groups {
			mixed = append(mixed, group[0])
			groups[i] = group[1:]
		}
		groups = slices.DeleteFunc(groups, func(group []Host) bool { return len(group) == 0 })
	}
	return mixed
}
