package console

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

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
	o.hasNodes = len(nodes.GetNodes()) > 0
	v.live = len(o.going) > 0 || slices.ContainsFunc(o.shown, launchesItself)
	return v.render(templatesPage(v, o))
}

// launchesItself reports whether a rollout may begin while nobody does anything.
func launchesItself(t *apiv1.Template) bool { return len(t.GetSchedules()) > 0 || t.GetWebhook() != "" }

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
	v.live = anyGoing(recent.GetRollouts()) || launchesItself(t)
	return v.render(templatePage(v, t, launchable, recent.GetRollouts()))
}
