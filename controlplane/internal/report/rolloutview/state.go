package rolloutview

import (
	"slices"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Compiled reports whether the server has read the project. Plays may have no waves, and old rollouts have no plays.
func Compiled(r *apiv1.Rollout) bool { return len(r.GetPlays()) > 0 || len(r.GetWaves()) > 0 }

// OpenPrompt returns the question that waits for an answer, or nil.
func OpenPrompt(r *apiv1.Rollout) *apiv1.Prompt {
	if r.GetFinished() != nil || r.GetCancelled() || int(r.GetCurrentWave()) >= len(r.GetWaves()) {
		return nil
	}
	wave := r.GetWaves()[r.GetCurrentWave()]
	if wave.GetState() != apiv1.WaveState_WAVE_STATE_RUNNING || len(wave.GetPrompts()) == 0 {
		return nil
	}
	last := wave.GetPrompts()[len(wave.GetPrompts())-1]
	if last.GetApprovedBy() != "" {
		return nil
	}
	return last
}

// AwaitsApproval reports whether an approval would be taken now, be it for a wave or for a prompt.
func AwaitsApproval(r *apiv1.Rollout) bool {
	return r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL
}

// Reason is the rollout's, unless that only repeats the open prompt.
func Reason(r *apiv1.Rollout) string {
	prompt := OpenPrompt(r)
	if prompt != nil && AwaitsApproval(r) && strings.Contains(r.GetReason(), prompt.GetText()) {
		return ""
	}
	return r.GetReason()
}

// CanApproveRest reports whether the current play has further waves that nobody has approved.
func CanApproveRest(r *apiv1.Rollout) bool {
	place := Arrange(r).Place(r.GetCurrentWave())
	return place.Play > 0 && place.Wave < place.Waves && r.GetPlays()[place.Play-1].GetRestApprovedBy() == ""
}

// ResumeFails reports whether the rollout is paused where it can go no further, so that resuming ends it as failed.
func ResumeFails(r *apiv1.Rollout) bool {
	return IsPaused(r) && r.GetStopped() && !Arrange(r).Place(r.GetCurrentWave()).Rollback
}

// Changed counts the hosts that the plays changed. The API counts them by wave, and
// plays may share hosts, so where several plays changed some it is only a lower bound.
func Changed(r *apiv1.Rollout) (hosts uint32, exact bool) {
	byPlay := map[uint32]uint32{}
	for _, wave := range r.GetWaves() {
		if !wave.GetRollback() && wave.GetChanged() > 0 {
			byPlay[wave.GetPlay()] += wave.GetChanged()
			hosts = max(hosts, byPlay[wave.GetPlay()])
		}
	}
	return hosts, len(byPlay) <= 1 || hosts == r.GetHosts()
}

// PlayNotes say what sets a play apart from one that is simply run in waves.
func PlayNotes(r *apiv1.Rollout, group Group) (notes []string) {
	if group.Play.GetWhole() {
		notes = append(notes, "runs whole")
	}
	switch {
	case group.Play.GetBegun() && len(group.Waves) == 0:
		notes = append(notes, "no hosts")
	case group.Play.GetBegun():
	case r.GetFinished() != nil || r.GetStopped():
		notes = append(notes, "never began")
	case len(group.Waves) == 0:
		notes = append(notes, "no hosts yet")
	default:
		notes = append(notes, "forecast")
	}
	return notes
}

// Working reports whether the current wave has begun, and has neither passed nor failed.
func Working(r *apiv1.Rollout) bool {
	if int(r.GetCurrentWave()) >= len(r.GetWaves()) {
		return false
	}
	state := r.GetWaves()[r.GetCurrentWave()].GetState()
	return state == apiv1.WaveState_WAVE_STATE_RUNNING || state == apiv1.WaveState_WAVE_STATE_SOAKING
}

// Reached is the number of the wave that the rollout is at, counting from 1 through all plays. A rollback is stored
// after all waves, those that never ran too, so for it this is the last wave that had begun.
func Reached(r *apiv1.Rollout) uint32 {
	if !slices.ContainsFunc(r.GetWaves(), (*apiv1.Wave).GetRollback) {
		return r.GetCurrentWave() + 1
	}
	reached := 1
	for i, wave := range r.GetWaves() {
		if !wave.GetRollback() && wave.GetState() != apiv1.WaveState_WAVE_STATE_PENDING {
			reached = i + 1
		}
	}
	return uint32(reached)
}

// Failed counts the hosts on which the plays failed. A host that fails is in no later play, so the waves add up.
func Failed(r *apiv1.Rollout) (hosts uint32) {
	for _, wave := range r.GetWaves() {
		if !wave.GetRollback() {
			hosts += wave.GetFailed()
		}
	}
	return hosts
}

// FailedGate reports whether the last wave that began was stopped by a gate.
func FailedGate(r *apiv1.Rollout) (failed bool) {
	for _, wave := range r.GetWaves() {
		if !wave.GetRollback() && wave.GetState() != apiv1.WaveState_WAVE_STATE_PENDING {
			failed = wave.GetState() == apiv1.WaveState_WAVE_STATE_FAILED && wave.GetSoakUntil() != nil
		}
	}
	return failed && len(r.GetPolicy().GetGates()) > 0
}

// IsPaused reports whether a pause keeps the current wave from starting tasks.
func IsPaused(r *apiv1.Rollout) bool { return r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_PAUSED }

// HostPaused reports whether a host that is in the middle of its wave stands still, with no task left to finish.
func HostPaused(r *apiv1.Rollout, host *apiv1.RolloutHost) bool {
	if !IsPaused(r) || host.GetState() != apiv1.HostState_HOST_STATE_RUNNING {
		return false
	}
	return !slices.ContainsFunc(r.GetWaits(), func(wait *apiv1.Wait) bool {
		someUnnamed := int(wait.GetHostCount()) > len(wait.GetHosts())
		return someUnnamed || slices.Contains(wait.GetHosts(), host.GetName())
	})
}
