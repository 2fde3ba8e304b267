package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// soaks reports whether the current wave has anything to wait for.
func (p progress) soaks() bool {
	wave := p.wave()
	if !p.isGuarded(wave) || idle(wave) || wave.GetHeld() == wave.GetHosts() && !wave.GetRecheck() {
		return false
	}
	if len(p.Policy.GetGates()) > 0 {
		return true
	}
	return p.Policy.GetSoak().AsDuration() > 0 && p.mayChangeMore()
}

// mayChangeMore reports whether a later wave may change a node. A play that has no waves yet may get some.
func (p progress) mayChangeMore() bool {
	if slices.ContainsFunc(p.Waves[p.CurrentWave+1:], p.isGuarded) {
		return true
	}
	later := p.Plays[p.wave().GetPlay()+1:]
	return slices.ContainsFunc(later, func(play *apiv1.Play) bool { return !play.GetWhole() && play.GetProvisional() })
}

func (p progress) beginSoak() {
	if !p.soaks() {
		p.pass()
		return
	}
	wave := p.wave()
	now := time.Now()
	wave.State = apiv1.WaveState_WAVE_STATE_SOAKING
	wave.SoakBegan = timestamppb.New(now)
	wave.SoakUntil = timestamppb.New(now.Add(p.Policy.GetSoak().AsDuration()))
	wave.NextSample = timestamppb.New(now.Add(p.Policy.GetGateDelay().AsDuration()))
	wave.Gates = nil
	for range p.Policy.GetGates() {
		wave.Gates = append(wave.Gates, &apiv1.GateStatus{})
	}
}

// lacksSamples reports whether a gate has yet to be asked again in this soak.
func (p progress) lacksSamples(index int) bool {
	status := p.wave().GetGates()[index]
	switch {
	case status.GetSkipped() != "":
		return false
	case p.Policy.GetGates()[index].GetTolerance() != nil:
		// Each sample of a comparison covers the whole soak. A second that is inconclusive follows a person's resume.
		return status.GetPassed() == 0 && status.GetInconclusive() < 2
	}
	return status.GetPassed()+status.GetFailed() < samplesNeeded(p.Policy)
}

// unfinishedGates returns the indexes of those that lack samples.
func (p progress) unfinishedGates() (indexes []int) {
	for i := range p.wave().GetGates() {
		if p.lacksSamples(i) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// gateDue is when a gate is to be looked at next.
func (p progress) gateDue(index int) time.Time {
	return cmp.Or(p.wave().GetGates()[index].GetNextSample(), p.wave().GetNextSample()).AsTime()
}

// recordReadings takes in one round of looks at gates, which began at this time.
func (p progress) recordReadings(began time.Time, looks map[int]gate.Reading) {
	wave := p.wave()
	interval := p.Policy.GetGateInterval().AsDuration()
	var samples []*apiv1.GateSample
	for _, index := range slices.Sorted(maps.Keys(looks)) {
		look := looks[index]
		status := wave.Gates[index]
		status.Waiting = look.Waiting
		status.Skipped = look.Skipped
		status.ScrapeInterval = durationpb.New(look.ScrapeInterval)
		status.NextSample = timestamppb.New(began.Add(min(interval, cmp.Or(look.Again, interval))))
		if look.Sample != nil {
			samples = append(samples, look.Sample)
		} else {
			status.ErrorsInARow = 0
		}
	}
	p.sampled(samples)
	p.scheduleSamples()
}

// scheduleSamples says when the next is due, and puts off the end of a soak that has lost time.
func (p progress) scheduleSamples() {
	wave := p.wave()
	var dues []time.Time
	for _, index := range p.unfinishedGates() {
		last := p.gateDue(index)
		dues = append(dues, last)
		if p.Policy.GetGates()[index].GetTolerance() == nil {
			further := samplesNeeded(p.Policy) - wave.Gates[index].GetPassed() - wave.Gates[index].GetFailed() - 1
			last = last.Add(time.Duration(further) * p.Policy.GetGateInterval().AsDuration())
		}
		if last.After(wave.GetSoakUntil().AsTime()) {
			wave.SoakUntil = timestamppb.New(last)
		}
	}
	if len(dues) > 0 {
		wave.NextSample = timestamppb.New(slices.MinFunc(dues, time.Time.Compare))
	}
}

// sampled counts samples. A failed gate outweighs another that cannot tell.
func (p progress) sampled(samples []*apiv1.GateSample) {
	var failure, doubt string
	for _, sample := range samples {
		status := p.wave().Gates[sample.GetGate()]
		condition := gate.Describe(p.Policy.GetGates()[sample.GetGate()])
		status.Last = withoutTraces(sample)
		result := gate.ResultOf(sample)
		if result != gate.Unanswered {
			status.ErrorsInARow = 0
		}
		switch result {
		case gate.Unanswered:
			status.ErrorsInARow++
			if status.GetErrorsInARow() > p.Policy.GetGateErrorLimit() {
				doubt = fmt.Sprintf("the gate %s could not be queried: %s", condition, sample.GetError())
			}
		case gate.Passed:
			status.Passed++
		case gate.Inconclusive:
			status.Inconclusive++
			if status.GetInconclusive() == 1 {
				const text = "the comparison %s is inconclusive in %s: %s. " +
					"Resuming compares once more, and goes on unless the wave proves worse"
				doubt = fmt.Sprintf(text, condition, p.waveName(), sample.GetComparison().GetSummary())
			}
		case gate.Failed:
			status.Failed++
			if status.GetFailed() > p.Policy.GetGateFailureLimit() || sample.GetComparison() != nil {
				failure = fmt.Sprintf("the gate %s failed in %s: it saw %s", condition, p.waveName(),
					gate.DescribeWorst(sample))
			}
		}
	}
	if failure != "" {
		p.fail(failure, apiv1.Reaction_REACTION_PAUSE)
	} else if doubt != "" {
		p.Paused = true
		p.Reason = doubt
	}
}

// withoutTraces keeps a rollout's row small. The stored sample has them.
func withoutTraces(sample *apiv1.GateSample) *apiv1.GateSample {
	brief := proto.CloneOf(sample)
	if brief.GetComparison() != nil {
		brief.Comparison.Wave = nil
		brief.Comparison.Control = nil
	}
	return brief
}

// waveName is such as "wave 2", or "wave 2 of play 3" where there are several plays.
func (p progress) waveName() string {
	play := p.wave().GetPlay()
	from, _ := p.wavesOf(play)
	name := fmt.Sprintf("wave %d", int(p.CurrentWave)-from+1)
	if len(p.Plays) > 1 {
		name += fmt.Sprintf(" of play %d", play+1)
	}
	return name
}
