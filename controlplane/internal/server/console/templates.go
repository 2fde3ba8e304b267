package console

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// answerField keeps a question from being taken for another field of the form.
const answerField = "answer."

type overview struct {
	*apiv1.ListDefinitionsResponse
	shown    []*apiv1.Template
	last     map[string]*apiv1.Rollout
	going    []*apiv1.Rollout
	hasNodes bool
}

func (v *visit) listTemplates() (err error) {
	o := overview{last: map[string]*apiv1.Rollout{}}
	o.ListDefinitionsResponse, err = v.definitions("", "")
	if err != nil {
		return err
	}
	for _, t := range o.GetDefinitions().GetTemplates() {
		if !holds(t.GetName()+" "+t.GetDescription(), v.query.Get("q")) {
			continue
		}
		recent, err := v.rollouts.ListRollouts(v.ctx, &apiv1.ListRolloutsRequest{Template: t.GetName(), Limit: 1})
		if err != nil {
			return err
		}
		o.shown = append(o.shown, t)
		if len(recent.GetRollouts()) > 0 {
			o.last[t.GetName()] = recent.GetRollouts()[0]
		}
	}
	recent, err := v.rollouts.ListRollouts(v.ctx, &apiv1.ListRolloutsRequest{Limit: 200})
	if err != nil {
		return err
	}
	o.going = slices.DeleteFunc(recent.GetRollouts(), ended)
	nodes, err := v.nodes.ListNodes(v.ctx, &apiv1.ListNodesRequest{PageSize: 1})
	if err != nil {
		return err
	}
	o.hasNodes, v.live = len(nodes.GetNodes()) > 0, len(o.going) > 0
	return v.render(templatesPage(v, o))
}

func (v *visit) template(name string) (t *apiv1.Template, launchable bool, err error) {
	reply, err := v.definitions(templates.KindTemplate, name)
	if err != nil {
		return nil, false, err
	}
	return reply.GetDefinitions().GetTemplates()[0], len(reply.GetLaunchable()) > 0, nil
}

func (v *visit) showTemplate() error {
	t, launchable, err := v.template(v.r.PathValue("name"))
	if err != nil {
		return err
	}
	recent, err := v.rollouts.ListRollouts(v.ctx, &apiv1.ListRolloutsRequest{Template: t.GetName(), Limit: 10})
	if err != nil {
		return err
	}
	v.live = anyGoing(recent.GetRollouts())
	return v.render(templatePage(v, t, launchable, recent.GetRollouts()))
}

func (v *visit) launchForm() error {
	t, launchable, err := v.template(v.r.PathValue("name"))
	if err != nil {
		return err
	} else if !launchable {
		return status.Errorf(codes.PermissionDenied, "you are not one of the launchers of %s; an admin can change that",
			t.GetName())
	}
	var earlier *apiv1.Rollout
	if id := v.query.Get("based_on"); id != "" {
		earlier, err = v.rollout(id)
		if err != nil {
			return err
		}
	}
	answers := map[string]string{}
	maps.Copy(answers, earlier.GetLaunch().GetAnswers())
	maps.Copy(answers, v.answers())
	return v.render(launchPage(v, t, earlier, answers))
}

func (v *visit) answers() map[string]string {
	answers := map[string]string{}
	f := v.form()
	for name := range f.values {
		if variable, isAnswer := strings.CutPrefix(name, answerField); isAnswer {
			answers[variable] = f.exact(name)
		}
	}
	return answers
}

func (v *visit) launch() error {
	reply, err := v.templateAPI.LaunchTemplate(v.ctx, &apiv1.LaunchTemplateRequest{
		Name:    v.r.PathValue("name"),
		Answers: v.answers(),
		WhyRun:  v.form().flag("why_run"),
		BasedOn: v.query.Get("based_on"),
	})
	if err != nil {
		v.note(err)
		return v.launchForm()
	}
	return v.redirect(pathTo("rollouts", reply.GetRollout().GetId()))
}
