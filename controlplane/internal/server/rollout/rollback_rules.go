package rollout

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// react ends a rollout whose run has stopped short, or begins its rollback. Touched says whether anything may have
// changed.
func (p progress) react(touched bool) {
	state := apiv1.RolloutState_ROLLOUT_STATE_FAILED
	wanted := p.reaction(apiv1.Reaction_REACTION_STOP) == apiv1.Reaction_REACTION_ROLLBACK
	if p.Cancelled {
		state = apiv1.RolloutState_ROLLOUT_STATE_CANCELLED
		wanted = p.RollbackWanted
	}
	switch {
	case !wanted || len(p.Plays) == 0:
		p.end(state, p.Reason)
	case !touched:
		p.end(state, joinReasons(p.Reason, "nothing had changed, so nothing was rolled back"))
	default:
		p.beginRollback()
	}
}

func (p progress) beginRollback() {
	p.Waves = append(p.Waves, &apiv1.Wave{State: apiv1.WaveState_WAVE_STATE_PENDING, Rollback: true})
	p.CurrentWave = uint32(len(p.Waves) - 1)
	p.Paused = false
	p.Restored = false
	p.PauseAfterWaveBy = ""
	p.Cancelled = false
	p.RollbackWanted = false
}

// rolledBack decides what follows the rollback. Fault is set if its run as a whole broke.
func (p progress) rolledBack(fault string, unrestored []string) {
	wave := p.wave()
	wave.Converged = timestamppb.Now()
	left := ""
	if len(unrestored) > 0 {
		left = fmt.Sprintf("the rollback did not restore %d of %d hosts, which may still be on the new release: %s",
			len(unrestored), max(int(wave.GetHosts()), len(unrestored)), rolloutview.Some(unrestored, len(unrestored)))
	}
	switch {
	case p.Cancelled:
		wave.State = apiv1.WaveState_WAVE_STATE_CANCELLED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_CANCELLED, joinReasons(p.Reason, left))
	case fault != "":
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, joinReasons(p.Reason, left, "the rollback failed: "+fault))
	case left != "":
		wave.State = apiv1.WaveState_WAVE_STATE_FAILED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_FAILED, joinReasons(p.Reason, left))
	default:
		wave.State = apiv1.WaveState_WAVE_STATE_PASSED
		p.end(apiv1.RolloutState_ROLLOUT_STATE_ROLLED_BACK, p.Reason)
	}
}
