package rollout

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// soaks reports whether the current wave has anything to wait for.
func (p progress) soaks() bool {
	wave := p.wave()
	if !p.paced(wave) || wave.GetHeld() == wave.GetHosts() && !wave.GetRecheck() {
		return false
	}
	if len(p.Policy.GetGates()) > 0 {
		return true
	}
	return p.Policy.GetSoak().AsDuration() > 0 && p.mayChangeMore()
}

// mayChangeMore reports whether a later wave may change a node. A play that has no waves yet may get some.
func (p progress) mayChangeMore() bool {
	if slices.ContainsFunc(p.Waves[p.CurrentWave+1:], p.paced) {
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
	wave, now := p.wave(), time.Now()
	wave.State = apiv1.WaveState_WAVE_STATE_SOAKING
	wave.SoakUntil = timestamppb.New(now.Add(p.Policy.GetSoak().AsDuration()))
	wave.NextSample = timestamppb.New(now.Add(p.Policy.GetGateDelay().AsDuration()))
	wave.Gates = nil
	for range p.Policy.GetGates() {
		wave.Gates = append(wave.Gates, &apiv1.GateStatus{})
	}
}

// lacksSamples reports whether a gate has yet to be asked again in this soak.
func (p progress) lacksSamples(status *apiv1.GateStatus) bool {
	return status.GetPassed()+status.GetFailed() < samplesNeeded(p.Policy)
}

// sampled takes in one round of samples. A failed gate outweighs another's errors.
func (p progress) sampled(samples []*apiv1.GateSample) {
	wave := p.wave()
	wave.NextSample = timestamppb.New(samples[0].GetTime().AsTime().Add(p.Policy.GetGateInterval().AsDuration()))
	var failure, silence string
	for _, sample := range samples {
		status, condition := wave.Gates[sample.GetGate()], gate.Describe(p.Policy.GetGates()[sample.GetGate()])
		status.Last = sample
		switch {
		case sample.GetError() != "":
			if status.ErrorsInARow++; status.GetErrorsInARow() > p.Policy.GetGateErrorLimit() {
				silence = fmt.Sprintf("the gate %s could not be queried: %s", condition, sample.GetError())
			}
		case sample.GetPassed():
			status.Passed, status.ErrorsInARow = status.GetPassed()+1, 0
		default:
			if status.Failed, status.ErrorsInARow = status.GetFailed()+1, 0; status.GetFailed() > p.Policy.GetGateFailureLimit() {
				failure = fmt.Sprintf("the gate %s failed in %s: it saw %s", condition, p.waveName(), gate.Seen(sample))
			}
		}
	}
	if failure != "" {
		p.fail(failure, apiv1.Reaction_REACTION_PAUSE)
	} else if silence != "" {
		p.Paused, p.Reason = true, silence
	}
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
