package rolloutview

import (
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
	paused := r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_PAUSED
	return paused && r.GetStopped() && !Arrange(r).Place(r.GetCurrentWave()).Rollback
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
