package console

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const historyRows = 50

// watched is a rollout, and what the visitor may do with its template.
type watched struct {
	*apiv1.Rollout
	survey     []*apiv1.Question
	launchable bool
	layout     rolloutview.Layout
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

func (r watched) asksSecrets() bool {
	return slices.ContainsFunc(r.survey,
		func(q *apiv1.Question) bool { return q.GetKind() == templates.SecretQuestion })
}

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
	if status.Code(err) == codes.NotFound {
		return r, nil
	}
	return r, err
}

func (v *visit) history() error {
	reply, err := v.rollouts.ListRollouts(v.ctx, &apiv1.ListRolloutsRequest{
		Limit: historyRows, Before: v.query.Get("before"), Template: v.query.Get("template"),
		State: apiv1.RolloutState(apiv1.RolloutState_value["ROLLOUT_STATE_"+strings.ToUpper(v.query.Get("state"))]),
	})
	if err != nil {
		return err
	}
	templates, err := v.definitions(templates.KindTemplate, "")
	if err != nil {
		return err
	}
	stopped, err := v.rollouts.GetFreeze(v.ctx, &apiv1.GetFreezeRequest{})
	if err != nil {
		return err
	}
	v.live = v.query.Get("before") == ""
	return v.render(historyPage(v, stopped, reply.GetRollouts(), namesOf(templates.GetDefinitions().GetTemplates())))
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

// steered leads back to the rollout.
func (v *visit) steered(err error) error {
	if err != nil {
		return err
	}
	return v.redirect(pathTo("rollouts", v.r.PathValue("id")))
}

func (v *visit) pause() error {
	_, err := v.rollouts.PauseRollout(v.ctx,
		&apiv1.PauseRolloutRequest{Id: v.r.PathValue("id"), AfterWave: v.query.Has("after_wave")})
	return v.steered(err)
}

func (v *visit) resume() error {
	_, err := v.rollouts.ResumeRollout(v.ctx, &apiv1.ResumeRolloutRequest{Id: v.r.PathValue("id")})
	return v.steered(err)
}

func (v *visit) cancel() error {
	_, err := v.rollouts.CancelRollout(v.ctx,
		&apiv1.CancelRolloutRequest{Id: v.r.PathValue("id"), Rollback: v.form().flag("rollback")})
	return v.steered(err)
}

func (v *visit) retryForm() error {
	r, err := v.watch()
	if err != nil {
		return err
	}
	v.live = false
	return v.render(retryPage(v, r.Rollout, r.survey))
}

func (v *visit) retry() error {
	reply, err := v.rollouts.RetryRollout(v.ctx,
		&apiv1.RetryRolloutRequest{Id: v.r.PathValue("id"), Answers: v.answers()})
	if status.Code(err) == codes.InvalidArgument {
		v.note(err)
		return v.retryForm()
	} else if err != nil {
		return err
	}
	return v.redirect(pathTo("rollouts", reply.GetRollout().GetId()))
}
