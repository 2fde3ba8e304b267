package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// progress holds the rules by which a rollout moves. They do no I/O.
type progress struct{ *apiv1.Rollout }

// EnumName spells a value of one of the API's enumerations for people, and for labels.
func EnumName(constant fmt.Stringer) string {
	_, word, _ := strings.Cut(constant.String(), "_STATE_")
	return strings.ToLower(word)
}

func (p progress) ended() bool { return p.Finished != nil }

// wave is nil for as long as no play is known to have hosts.
func (p progress) wave() *apiv1.Wave {
	if len(p.Waves) == 0 {
		return nil
	}
	return p.Waves[p.CurrentWave]
}

// playOf is nil for a rollback.
func (p progress) playOf(wave *apiv1.Wave) *apiv1.Play {
	if wave == nil || wave.GetRollback() || int(wave.GetPlay()) >= len(p.Plays) {
		return nil
	}
	return p.Plays[wave.GetPlay()]
}

// isGuarded reports whether soaks, gates and approvals apply to a wave.
func (p progress) isGuarded(wave *apiv1.Wave) bool {
	play := p.playOf(wave)
	return play != nil && !play.GetWhole()
}

// wavesOf returns the range of the waves of a play. It is empty, and in its place, if there are none.
func (p progress) wavesOf(play uint32) (from, to int) {
	for _, wave := range p.Waves {
		if wave.GetRollback() || wave.GetPlay() > play {
			break
		}
		to++
		if wave.GetPlay() < play {
			from++
		}
	}
	return from, to
}

// begun reports whether any host has been let into a play.
func (p progress) begun() bool {
	return len(p.Waves) > 0 && p.Waves[0].GetState() != apiv1.WaveState_WAVE_STATE_PENDING
}

// goesOn reports whether the run may go further, now or after a pause.
func (p progress) goesOn() bool { return !p.Stopped && !p.Cancelled && !p.ended() }

// derive sets the state that people see from all the rest.
func (p progress) derive() {
	wave := p.wave()
	p.keepClock(time.Now())
	switch {
	case p.ended():
	case p.Cancelled:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_CANCELLING
	case p.Paused:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_PAUSED
	case p.awaitsApproval() || p.openPrompt() != nil:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL
	case wave.GetRollback():
		p.State = apiv1.RolloutState_ROLLOUT_STATE_ROLLING_BACK
	case wave == nil || p.queued():
		p.State = apiv1.RolloutState_ROLLOUT_STATE_QUEUED
	case wave.GetState() == apiv1.WaveState_WAVE_STATE_SOAKING:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_SOAKING
	default:
		p.State = apiv1.RolloutState_ROLLOUT_STATE_RUNNING
	}
}

// queued reports whether the run has yet to do anything, or is held up.
func (p progress) queued() bool { return p.Waves[0].GetStarted() == nil || p.Queued }

func (p progress) end(state apiv1.RolloutState, reason string) {
	p.State = state
	p.Reason = reason
	p.Finished = timestamppb.Now()
	p.Paused = false
	p.Queued = false
	p.Restored = false
	p.PauseAfterWaveBy = ""
	p.Waits = nil
}

// pause is for somebody's wish. What has stopped the run stays the reason.
func (p progress) pause(reason string) {
	p.Paused = true
	p.PauseAfterWaveBy = ""
	if !p.Stopped {
		p.Queued = false
		p.Reason = reason
	}
}

func (p progress) working() bool { return rolloutview.Working(p.Rollout) }

// beginPlay puts a play's real waves in the place of their forecast.
func (p progress) beginPlay(index uint32, play *apiv1.Play, waves []*apiv1.Wave) {
	from, to := p.wavesOf(index)
	play.Begun = true
	p.Plays[index] = play
	p.Waves = slices.Replace(p.Waves, from, to, waves...)
	p.CurrentWave = uint32(from)
	if len(waves) == 0 {
		p.CurrentWave = uint32(max(0, from-1))
	}
}

// dropRestOfPlay removes the waves that the playbook has left nothing to do.
func (p progress) dropRestOfPlay() {
	_, to := p.wavesOf(p.wave().GetPlay())
	p.Waves = slices.Delete(p.Waves, int(p.CurrentWave)+1, to)
}

// waveTasksEnded decides what follows the tasks of a wave. Halt is set if the run cannot go on, whatever the budget.
func (p progress) waveTasksEnded(halt string) {
	wave := p.wave()
	wave.Converged = timestamppb.Now()
	p.Waits = nil
	spent := p.overBudget()
	switch {
	case p.Cancelled:
		wave.State = apiv1.WaveState_WAVE_STATE_CANCELLED
	case wave.GetTimedOut():
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		p.halt(p.Reason)
	case halt != "":
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		p.halt(joinReasons(spent, halt))
	case spent != "":
		p.fail(spent, apiv1.Reaction_REACTION_STOP)
	case wave.GetUnjudged():
		p.fail("no gate can judge "+p.waveName()+", since none of --gate-hosts has tried the change",
			apiv1.Reaction_REACTION_PAUSE)
	default:
		p.beginSoak()
	}
}

func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
}

func (p progress) pass() {
	wave := p.wave()
	wave.State = apiv1.WaveState_WAVE_STATE_PASSED
	if _, to := p.wavesOf(wave.GetPlay()); int(p.CurrentWave)+1 < to {
		p.CurrentWave++
		if idle(wave) {
			p.wave().ApprovedBy = wave.GetApprovedBy()
		}
	}
	if by := p.PauseAfterWaveBy; by != "" {
		p.pause("paused between waves by " + by)
	}
}

// reaction is what the policy says, or else a rollback, or else fallback.
func (p progress) reaction(fallback apiv1.Reaction) apiv1.Reaction {
	if chosen := p.Policy.GetOnFailure(); chosen != apiv1.Reaction_REACTION_UNSPECIFIED {
		return chosen
	}
	if p.Policy.GetRollbackPlaybook() != "" {
		return apiv1.Reaction_REACTION_ROLLBACK
	}
	return fallback
}

// fail is for a wave that did not pass, after which the run could go on if somebody chose so.
func (p progress) fail(reason string, fallback apiv1.Reaction) {
	p.wave().State = apiv1.WaveState_WAVE_STATE_FAILED
	p.Reason = reason
	p.Paused = p.reaction(fallback) == apiv1.Reaction_REACTION_PAUSE
	p.Stopped = !p.Paused
}

// halt is for a run that cannot go on. A pause then only leaves the choice of rolling back.
func (p progress) halt(reason string) {
	p.Reason = reason
	p.Stopped = true
	p.Paused = p.begun() && p.Policy.GetOnFailure() == apiv1.Reaction_REACTION_PAUSE
}

// cause is the reason, if that is a failure which nobody has gone on past. Whatever happens next is added to it.
func (p progress) cause() string {
	if p.Stopped || p.wave().GetState() == apiv1.WaveState_WAVE_STATE_FAILED {
		return p.Reason
	}
	return ""
}

// runEnded takes in the worker's final report. Fault is set if the run as a whole broke.
func (p progress) runEnded(fault string, complete bool) {
	wave := p.wave()
	earlier := p.cause()
	p.Waits = nil
	p.Queued = false
	if p.working() {
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		if p.Cancelled {
			wave.State = apiv1.WaveState_WAVE_STATE_CANCELLED
		}
	}
	switch {
	case p.Cancelled || p.Stopped:
		p.Stopped = true
	case fault != "":
		p.halt(joinReasons(earlier, fault))
	case !complete:
		p.halt(joinReasons(earlier, "the run ended before its last play did"))
	case !p.reachedAny():
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, "it reached no host")
	case p.failures() > 0 && p.Predicted:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, fmt.Sprintf("%d of %d hosts failed", p.failures(), p.Hosts))
	case p.failures() > 0:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED, fmt.Sprintf("%d of %d hosts failed", p.failures(), p.Hosts))
	default:
		p.end(apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED, p.heldNote())
	}
}

// heldNote says how many hosts were left out under a hold, if any were.
func (p progress) heldNote() string {
	var held uint32
	for _, wave := range p.Waves {
		held += wave.GetHeld()
	}
	if held == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d hosts were held, and left out", held, p.Hosts)
}

// askCancel has the run stop. The driver carries that out.
func (p progress) askCancel(reason string, rollback bool) {
	p.Reason = joinReasons(p.cause(), reason)
	p.Queued = false
	p.Cancelled = true
	p.RollbackWanted = rollback
}

// resume goes on. After a failure, it forgives the failed hosts, and the wave soaks afresh.
func (p progress) resume() {
	p.Paused = false
	p.Restored = false
	if p.Stopped {
		return
	}
	wave := p.wave()
	p.Reason = p.openPrompt().GetText()
	if p.awaitsApproval() {
		p.Reason = wave.GetOwedApproval()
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
