package rollout

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// progress holds the rules by which a rollout moves. They do no I/O.
type progress struct{ *apiv1.Rollout }

// Word spells a value of one of the API's enumerations for people, and for labels.
func Word(constant fmt.Stringer) string {
	_, word, _ := strings.Cut(constant.String(), "_STATE_")
	return strings.ToLower(word)
}

func (p progress) ended() bool { return p.Finished != nil }

// wave is nil until the rollout has been planned.
func (p progress) wave() *apiv1.Wave {
	if len(p.Waves) == 0 {
		return nil
	}
	return p.Waves[p.CurrentWave]
}

func (p progress) awaitsApproval() bool {
	wave := p.wave()
	return p.Policy.GetApproval() != apiv1.Approval_APPROVAL_UNSPECIFIED && p.CurrentWave > 0 &&
		wave.GetState() == apiv1.WaveState_WAVE_STATE_PENDING && !wave.GetRollback() && wave.GetApprovedBy() == ""
}

// derive sets the state that people see from all the rest.
func (p progress) derive() {
	switch wave := p.wave(); {
	case p.ended():
	case p.Cancelled:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_CANCELLING
	case p.Paused:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_PAUSED
	case wave.GetRollback():
		p.State = apiv1.RolloutState_ROLLOUT_STATE_ROLLING_BACK
	case p.awaitsApproval():
		p.State = apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL
	case wave == nil || wave.GetState() == apiv1.WaveState_WAVE_STATE_PENDING:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_QUEUED
	case wave.GetState() == apiv1.WaveState_WAVE_STATE_SOAKING:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_SOAKING
	default:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_RUNNING
	}
}

func (p progress) end(state apiv1.RolloutState, reason string) {
	p.State, p.Reason, p.Finished, p.Paused = state, reason, timestamppb.Now(), false
}

// span gives the positions in the roster of the current wave's hosts. A rollback spans all.
func (p progress) span() (from, to int) {
	if p.wave().GetRollback() {
		return 0, int(p.Hosts)
	}
	for _, wave := range p.Waves[:p.CurrentWave] {
		from += int(wave.GetHosts())
	}
	return from, from + int(p.wave().GetHosts())
}

func (p progress) failures() (failed uint32) {
	for _, wave := range p.Waves {
		failed += wave.GetFailed()
	}
	return failed
}

// converged decides what follows the tasks of a wave. Fault is set if the run as a whole broke.
func (p progress) converged(fault string) {
	wave := p.wave()
	wave.Converged = timestamppb.Now()
	budget, _ := parseShare(p.Policy.GetMaxFailures())
	switch allowed, failed := budget.of(int(p.Hosts)), int(p.failures()-p.ForgivenFailures); {
	case p.Cancelled:
		p.cancel()
	case wave.GetRollback() && (fault != "" || wave.GetFailed() > 0):
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, strings.TrimSpace(fmt.Sprintf("%s; the rollback failed on %d of %d hosts\n%s", p.Reason, wave.GetFailed(), wave.GetHosts(), fault)))
	case wave.GetRollback():
		wave.State = apiv1.WaveState_WAVE_STATE_PASSED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_ROLLED_BACK, p.Reason)
	case fault != "":
		p.fail(fault, apiv1.Reaction_REACTION_STOP)
	case failed > allowed:
		p.fail(fmt.Sprintf("%d of %d hosts failed, and the budget is %d", failed, p.Hosts, allowed), apiv1.Reaction_REACTION_STOP)
	default:
		p.beginSoak()
	}
}

func (p progress) beginSoak() {
	wave, now := p.wave(), time.Now()
	last, gates := int(p.CurrentWave) == len(p.Waves)-1, p.Policy.GetGates()
	if len(gates) == 0 && (last || p.Policy.GetSoak().AsDuration() == 0) || wave.GetHeld() == wave.GetHosts() {
		p.pass()
		return
	}
	wave.State, wave.Gates = apiv1.WaveState_WAVE_STATE_SOAKING, nil
	wave.SoakUntil = timestamppb.New(now.Add(p.Policy.GetSoak().AsDuration()))
	wave.NextSample = timestamppb.New(now.Add(p.Policy.GetGateDelay().AsDuration()))
	for range gates {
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
				failure = fmt.Sprintf("the gate %s failed in wave %d: it saw %s", condition, p.CurrentWave+1, gate.Seen(sample))
			}
		}
	}
	if failure != "" {
		p.fail(failure, apiv1.Reaction_REACTION_PAUSE)
	} else if silence != "" {
		p.Paused, p.Reason = true, silence
	}
}

func (p progress) pass() {
	p.wave().State = apiv1.WaveState_WAVE_STATE_PASSED
	switch {
	case int(p.CurrentWave) < len(p.Waves)-1:
		p.CurrentWave++
	case p.failures() > 0:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED, fmt.Sprintf("%d of %d hosts failed", p.failures(), p.Hosts))
	default:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED, "")
	}
}

// fail reacts as the policy says, or else with a rollback, or else with fallback.
func (p progress) fail(reason string, fallback apiv1.Reaction) {
	p.wave().State, p.Reason = apiv1.WaveState_WAVE_STATE_FAILED, reason
	reaction := p.Policy.GetOnFailure()
	if reaction == apiv1.Reaction_REACTION_UNSPECIFIED {
		if reaction = fallback; p.Policy.GetRollbackPlaybook() != "" {
			reaction = apiv1.Reaction_REACTION_ROLLBACK
		}
	}
	switch reaction {
	case apiv1.Reaction_REACTION_PAUSE:
		p.Paused = true
	case apiv1.Reaction_REACTION_ROLLBACK:
		p.beginRollback()
	default:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, reason)
	}
}

func (p progress) beginRollback() {
	p.Waves = append(p.Waves, &apiv1.Wave{State: apiv1.WaveState_WAVE_STATE_PENDING, Rollback: true})
	p.CurrentWave, p.Cancelled, p.RollbackWanted = uint32(len(p.Waves)-1), false, false
}

// cancel carries out a cancellation, once no task is running.
func (p progress) cancel() {
	wave := p.wave()
	if state := wave.GetState(); state == apiv1.WaveState_WAVE_STATE_RUNNING || state == apiv1.WaveState_WAVE_STATE_SOAKING {
		wave.State = apiv1.WaveState_WAVE_STATE_CANCELLED
	}
	if p.Paused = false; p.RollbackWanted && wave != nil && !wave.GetRollback() {
		p.beginRollback()
	} else {
		p.end(apiv1.RolloutState_ROLLOUT_STATE_CANCELLED, p.Reason)
	}
}

// resume goes on. After a failure, it forgives the failed hosts, and the wave soaks afresh.
func (p progress) resume() {
	wave := p.wave()
	if p.Paused = false; !wave.GetRollback() {
		p.Reason = ""
	}
	for _, status := range wave.GetGates() {
		status.ErrorsInARow = 0
	}
	if wave.GetState() == apiv1.WaveState_WAVE_STATE_FAILED {
		if wave.GetSoakUntil() == nil {
			p.ForgivenFailures = p.failures()
		}
		p.beginSoak()
	}
}
