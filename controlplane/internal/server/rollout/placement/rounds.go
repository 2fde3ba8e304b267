package placement

// Rounds divides a wave into the hosts that may work at once.
func (r Rules) Rounds(hosts []Host) (rounds [][]Host) {
	// A bucket is the hosts that one cap counts together.
	type bucket struct {
		cap   int
		value string
	}
	// A bucket's hosts keep their order, so each needs only its last round, and how many it has there.
	type fill struct{ round, count int }
	fills := map[bucket]fill{}
	for _, host := range hosts {
		round := 0
		for i, limit := range r.Caps {
			last := fills[bucket{i, host.Labels[limit.Label]}]
			round = max(round, last.round)
			if last.count == limit.Most {
				round = max(round, last.round+1)
			}
		}
		for i, limit := range r.Caps {
			key := bucket{i, host.Labels[limit.Label]}
			next := fill{round: round, count: 1}
			if fills[key].round == round {
				next.count += fills[key].count
			}
			fills[key] = next
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], host)
	}
	return rounds
}
