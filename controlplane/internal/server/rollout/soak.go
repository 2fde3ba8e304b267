package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// soak takes the next round of samples, passes the wave, or waits.
func (d *driver) soak(ctx context.Context, r progress, changed <-chan struct{}) error {
	sampling := len(r.unfinishedGates()) > 0
	due := r.wave().GetSoakUntil()
	if sampling {
		due = r.wave().GetNextSample()
	}
	if wait := time.Until(due.AsTime()); wait > 0 {
		return await(ctx, changed, wait)
	}
	began := time.Now()
	looks := d.lookAtGates(ctx, r, began)
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return d.advance(ctx, func(tx *sql.Tx, r progress) error {
		if r.Paused || r.Cancelled {
			return nil
		}
		if !sampling {
			r.pass()
			return nil
		}
		for _, index := range slices.Sorted(maps.Keys(looks)) {
			if err := d.storeLook(ctx, tx, r, index, looks[index]); err != nil {
				return err
			}
		}
		r.recordReadings(began, looks)
		return nil
	})
}

// storeLook keeps a sample. Of a wait, only its beginning is worth a line of the log.
func (d *driver) storeLook(ctx context.Context, tx *sql.Tx, r progress, index int, look gate.Reading) error {
	condition := r.Policy.GetGates()[index]
	var entry *apiv1.RolloutLogEntry
	switch {
	case look.Sample != nil:
		encoded, err := proto.Marshal(look.Sample)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ($1, $2, $3, $4)`,
			d.id, r.CurrentWave, store.At(look.Sample.GetTime().AsTime()), encoded)
		if err != nil {
			return err
		}
		entry = sampleEntry(r.Policy, look.Sample)
	case look.Skipped != "":
		entry = gateEntry(condition, r.CurrentWave, "skipped", look.Skipped)
	case r.wave().GetGates()[index].GetWaiting() == "":
		entry = gateEntry(condition, r.CurrentWave, "waiting", "for "+look.Waiting)
	default:
		return nil
	}
	return d.appendLog(ctx, tx, d.id, r.CurrentWave, entry)
}

// lookAtGates looks at those that are due, and returns what it found by their index.
func (d *driver) lookAtGates(ctx context.Context, r progress, now time.Time) map[int]gate.Reading {
	looks := map[int]gate.Reading{}
	due := slices.DeleteFunc(r.unfinishedGates(), func(index int) bool { return r.gateDue(index).After(now) })
	if len(due) == 0 {
		return looks
	}
	hosts := d.roster.Load()
	change, skipped := hosts.changeOf(r)
	sampler, err := d.teamsSampler(ctx)
	for _, index := range due {
		var look gate.Reading
		change.ScrapeInterval = r.wave().GetGates()[index].GetScrapeInterval().AsDuration()
		switch {
		case skipped != "":
			look.Skipped = skipped
		case err != nil:
			look.Sample = &apiv1.GateSample{Time: timestamppb.Now(), Error: err.Error()}
		default:
			look = sampler.Read(ctx, r.Policy.GetGates()[index], change)
		}
		hosts.maskNames(&look)
		if look.Sample != nil {
			look.Sample.Wave = r.CurrentWave
			look.Sample.Gate = uint32(index)
			d.metrics.countSample(look.Sample)
		}
		looks[index] = look
	}
	return looks
}

// changeOf describes the current wave to its gates, or says why they have nothing to judge.
// They ask about the hosts that the rollout has sent a call. The others could only water down a bad figure.
func (r *roster) changeOf(p progress) (change gate.Change, skipped string) {
	ungated := setOf(r.GetUngated())
	gated := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return ungated[name] })
	}
	wave := p.wave()
	inWave, inAll := r.called(p)
	change = gate.Change{
		Hosts: promql.Hosts{Wave: gated(inWave), All: gated(inAll)},
		First: cmp.Or(p.Waves[0].GetStarted(), wave.GetStarted()).AsTime(),
		Began: wave.GetStarted().AsTime(),
		Ended: cmp.Or(wave.GetSoakBegan(), wave.GetConverged()).AsTime(),
		Delay: p.Policy.GetGateDelay().AsDuration(),
		Soak:  p.Policy.GetSoak().AsDuration(),
	}
	// An earlier attempt may have killed a host already, so what counts is how it was before that.
	if earlier := r.GetEarlier(); earlier.GetBegan() != nil {
		change.First = earlier.GetBegan().AsTime()
		judged := setOf(inWave)
		if slices.ContainsFunc(earlier.GetTouched(),
			func(host *journalv1.RosterHost) bool { return judged[host.GetName()] }) {
			change.Began = change.First
		}
	}
	play := r.Plays[wave.GetPlay()]
	change.Control = gated(waiting(play))
	if len(change.Control) == 0 {
		// The last wave has no unchanged hosts beside it. Those of the earlier waves have been found no worse than
		// they.
		for _, earlier := range play.GetWaves()[:len(play.GetWaves())-1] {
			change.Control = append(change.Control, gated(earlier.GetCalled())...)
		}
	}
	switch {
	case len(change.Hosts.Wave) == 0 && len(gated(r.currentWave(p).GetHosts())) == 0:
		skipped = "no host of the wave matches --gate-hosts"
	case len(change.Hosts.Wave) == 0 && wave.GetFailed() == 0:
		skipped = "no task ran on the hosts that it judges"
	}
	return change, skipped
}

// maskNames hides the secrets that the names of hosts may hold.
func (r *roster) maskNames(look *gate.Reading) {
	var pairs []string
	for _, host := range r.GetHosts() {
		if host.GetShown() != host.GetName() {
			pairs = append(pairs, host.GetName(), host.GetShown())
		}
	}
	masker := strings.NewReplacer(pairs...)
	look.Waiting = masker.Replace(look.Waiting)
	for i, name := range look.Sample.GetMissingHosts() {
		look.Sample.MissingHosts[i] = masker.Replace(name)
	}
	for _, v := range look.Sample.GetValues() {
		v.Labels = masker.Replace(v.GetLabels())
	}
}
