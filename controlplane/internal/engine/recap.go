package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

func (r *run) recap(interrupted bool, elapsed time.Duration) Verdict {
	secrets := r.env.Secrets
	verdict := Verdict{Interrupted: interrupted, Hosts: map[string]HostVerdict{}, Facts: r.hosts.reportedFacts()}
	recap := event.Recap{Predicted: r.engine.Options.Check, Interrupted: interrupted, Elapsed: elapsed}
	if r.stats.Len() > 0 {
		recap.Stats = secrets.Value(&r.stats)
	}
	for _, name := range slices.Sorted(maps.Keys(r.hosts.byName)) {
		h := r.hosts.byName[name]
		fate := HostVerdict{Failed: h.failed.Load(), Unreachable: h.unreachable.Load()}
		verdict.Failed = verdict.Failed || fate.Failed
		verdict.Unreachable = verdict.Unreachable || fate.Unreachable
		recap.Updated += h.updated
		recap.Resources += h.resources
		if h.lastPlay != nil {
			verdict.Hosts[name] = fate
		}
		if h.counts != (event.Counts{}) {
			line := event.HostRecap{Host: secrets.Host(name), Counts: h.counts}
			for _, handler := range h.neverRan {
				line.Owed = append(line.Owed, secrets.Name(handler))
			}
			recap.Hosts = append(recap.Hosts, line)
		}
	}
	verdict.Updated = recap.Updated
	r.env.Sink.Emit(recap)
	return verdict
}
