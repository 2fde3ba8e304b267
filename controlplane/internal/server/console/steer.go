package console

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// steered leads back to the rollout. Done reports whether it is already as was asked, as after a double click.
// Any other refusal heads the rollout's page, which shows how things stand now.
func (v *visit) steered(err error, done func(*apiv1.Rollout) bool) error {
	id := v.r.PathValue("id")
	if err == nil {
		return v.redirect(pathTo("rollouts", id))
	}
	if status.Code(err) != codes.FailedPrecondition {
		return err
	}
	if r, err := v.rollout(id); err == nil && done != nil && done(r) {
		return v.redirect(pathTo("rollouts", id))
	}
	v.note(err)
	return v.showRollout()
}

func (v *visit) pause() error {
	_, err := v.rollouts.PauseRollout(v.ctx,
		&apiv1.PauseRolloutRequest{Id: v.r.PathValue("id"), AfterWave: v.query.Has("after_wave")})
	return v.steered(err, (*apiv1.Rollout).GetPaused)
}

func (v *visit) resume() error {
	_, err := v.rollouts.ResumeRollout(v.ctx, &apiv1.ResumeRolloutRequest{Id: v.r.PathValue("id")})
	return v.steered(err, func(r *apiv1.Rollout) bool { return !r.GetPaused() && !r.GetCancelled() })
}

func (v *visit) cancel() error {
	rollback := v.form().flag("rollback")
	_, err := v.rollouts.CancelRollout(v.ctx, &apiv1.CancelRolloutRequest{Id: v.r.PathValue("id"), Rollback: rollback})
	return v.steered(err, func(r *apiv1.Rollout) bool {
		if rollback {
			return r.GetRollbackWanted() || watched{Rollout: r}.rollingBack()
		}
		return r.GetCancelled() && !r.GetRollbackWanted()
	})
}
