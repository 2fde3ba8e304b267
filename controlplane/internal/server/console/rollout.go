package console

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// watched is a rollout, and what the visitor may do with its template.
type watched struct {
	*apiv1.Rollout
	survey     []*apiv1.Question
	launchable bool
	// hasTemplate is unset if it came from none, or if that has been deleted.
	hasTemplate bool
	layout      rolloutview.Layout
	// hostsLeft is set once it has ended, if some host did not succeed.
	hostsLeft bool
}

func ended(r *apiv1.Rollout) bool { return r.GetFinished() != nil }

func anyGoing(rollouts []*apiv1.Rollout) bool {
	return slices.ContainsFunc(rollouts, func(r *apiv1.Rollout) bool { return !ended(r) })
}

func (r watched) path(more ...string) string { return pathTo("rollouts", r.GetId(), more...) }

func (r watched) rollingBack() bool {
	return slices.ContainsFunc(r.GetWaves(), (*apiv1.Wave).GetRollback)
}

// retriable only decides whether to offer it. The API has the last word.
func (r watched) retriable() bool {
	return r.hostsLeft && !r.rollingBack() && r.GetRetriedBy() == "" && (r.GetLaunch() == nil || r.launchable)
}

// isSoundWhyRun reports whether it is a why-run that got through, so that launching is the natural next step.
func (r watched) isSoundWhyRun() bool {
	return r.GetPredicted() && r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED
}

func (r watched) asksAgain() bool { return len(askedAgain(r.Rollout, r.survey)) > 0 }

func (v *visit) rollout(id string) (*apiv1.Rollout, error) {
	reply, err := v.rollouts.GetRollout(v.ctx, &apiv1.GetRolloutRequest{Id: id})
	return reply.GetRollout(), err
}

func (v *visit) watch() (r watched, err error) {
	r.Rollout, err = v.rollout(v.r.PathValue("id"))
	if err != nil {
		return r, err
	}
	r.layout = rolloutview.Arrange(r.Rollout)
	r.hostsLeft, err = v.leftHosts(r.Rollout)
	if err != nil {
		return r, err
	}
	v.live = !ended(r.Rollout)
	if r.GetLaunch() == nil {
		return r, nil
	}
	t, launchable, err := v.template(r.GetLaunch().GetTemplate())
	r.survey = t.GetSurvey()
	r.launchable = launchable
	r.hasTemplate = t != nil
	if status.Code(err) == codes.NotFound {
		return r, nil
	}
	return r, err
}

func (v *visit) showRollout() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	hosts, err := v.hosts(r)
	if err != nil {
		return err
	}
	charts, err := v.charts(r)
	if err != nil {
		return err
	}
	log, err := v.firstLog()
	if err != nil {
		return err
	}
	return v.render(rolloutPage(v, r, hosts, charts, log))
}

func (v *visit) retryForm() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	v.live = false
	v.noteAnswers(r.survey)
	return v.render(retryPage(v, r.Rollout, r.survey))
}

func (v *visit) retry() error {
	reply, err := v.rollouts.RetryRollout(v.ctx,
		&apiv1.RetryRolloutRequest{Id: v.r.PathValue("id"), Answers: v.answers()})
	if status.Code(err) == codes.InvalidArgument {
		v.note(err)
		return v.retryForm()
	} else if err != nil {
		return v.steered(err, func(r *apiv1.Rollout) bool { return r.GetRetriedBy() != "" })
	}
	return v.redirect(pathTo("rollouts", reply.GetRollout().GetId()))
}
