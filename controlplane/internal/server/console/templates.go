package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/library"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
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
	if o.ListDefinitionsResponse, err = v.definitions("", ""); err != nil {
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
		if o.shown = append(o.shown, t); len(recent.GetRollouts()) > 0 {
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
	reply, err := v.definitions(library.KindTemplate, name)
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
		return status.Errorf(codes.PermissionDenied, "you are not one of the launchers of %s; an admin can change that", t.GetName())
	}
	var earlier *apiv1.Rollout
	if id := v.query.Get("based_on"); id != "" {
		if earlier, err = v.rollout(id); err != nil {
			return err
		}
	}
	answers := map[string]string{}
	maps.Copy(answers, earlier.GetLaunch().GetAnswers())
	maps.Copy(answers, v.answers())
	return v.render(launchPage(v, t, earlier, answers))
}

func (v *visit) answers() map[string]string {
	answers, f := map[string]string{}, v.form()
	for name := range f.values {
		if variable, isAnswer := strings.CutPrefix(name, answerField); isAnswer {
			answers[variable] = f.exact(name)
		}
	}
	return answers
}

func (v *visit) launch() error {
	reply, err := v.library.LaunchTemplate(v.ctx, &apiv1.LaunchTemplateRequest{
		Name: v.r.PathValue("name"), Answers: v.answers(), WhyRun: v.form().flag("why_run"), BasedOn: v.query.Get("based_on"),
	})
	if err != nil {
		v.note(err)
		return v.launchForm()
	}
	return v.redirect(pathTo("rollouts", reply.GetRollout().GetId()))
}

func (v *visit) readTemplate(f form, name string, into *apiv1.Definitions) {
	t := &apiv1.Template{
		Name: name, Description: f.text("description"), Project: f.text("project"), Playbook: f.text("playbook"),
		Inventory: f.lines("inventory"), Limit: f.text("limit"), Tags: f.split("tags", ","), SkipTags: f.split("skip_tags", ","),
		Groups: f.values["groups"], Credentials: f.values["credentials"], Become: f.flag("become"), Diff: f.flag("diff"), Stream: f.flag("stream"),
		Policy: readPolicy(f), Launchers: f.lines("launchers"), Webhook: f.text("webhook"),
	}
	for _, row := range f.rows("variable", "label") {
		t.Survey = append(t.Survey, readQuestion(row))
	}
	for _, row := range f.rows("cron", "time_zone", "answers") {
		s := &apiv1.TemplateSchedule{Cron: row.text("cron"), TimeZone: row.text("time_zone"), WhyRun: row.flag("why_run"), Answers: map[string]string{}}
		for _, line := range row.lines("answers") {
			variable, answer, isPair := strings.Cut(line, "=")
			if s.Answers[strings.TrimSpace(variable)] = strings.TrimSpace(answer); !isPair {
				f.fail("write each answer of a schedule as NAME=VALUE")
			}
		}
		t.Schedules = append(t.Schedules, s)
	}
	for _, row := range f.rows("url") {
		t.Notifications = append(t.Notifications, &apiv1.Notification{Url: row.text("url"), Credential: row.text("signed_by"), Events: row.lines("events")})
	}
	into.Templates = append(into.Templates, t)
}

// readQuestion passes over the fields that the form hides for the chosen kind.
func readQuestion(row form) *apiv1.Question {
	q := &apiv1.Question{Variable: row.text("variable"), Kind: row.text("kind"), Label: row.text("label"), Help: row.text("help"), Required: row.flag("required")}
	if q.GetKind() != library.SecretQuestion {
		q.Default = row.exact("default")
	}
	switch q.GetKind() {
	case library.ChoiceQuestion:
		q.Choices = row.lines("choices")
	case library.TextQuestion, library.SecretQuestion:
		q.Pattern = row.exact("pattern")
		fallthrough
	case library.IntegerQuestion:
		q.Min, q.Max = row.integer("min", "a question's least"), row.integer("max", "a question's most")
	}
	return q
}

func readPolicy(f form) *apiv1.RolloutPolicy {
	p := &apiv1.RolloutPolicy{
		Waves: f.split("waves", ","), MaxFailures: f.text("max_failures"), Soak: f.span("soak", "the soak"), RollbackPlaybook: f.text("rollback"),
		Approval: apiv1.Approval(apiv1.Approval_value[f.text("approval")]), OnFailure: apiv1.Reaction(apiv1.Reaction_value[f.text("on_failure")]),
		GateDelay: f.span("gate_delay", "the first sample"), GateInterval: f.span("gate_interval", "the time between samples"),
		GateFailureLimit: *cmp.Or(f.count("gate_failures", "the samples that may fail"), new(uint32)), GateErrorLimit: f.count("gate_errors", "the queries that may get no answer"),
		Grace: f.span("grace", "the wait for a node"), Delegates: f.text("delegates"),
	}
	for _, line := range f.lines("gates") {
		if condition, err := gate.Parse(line); err != nil {
			f.fail("%s", err)
		} else {
			p.Gates = append(p.Gates, condition)
		}
	}
	return p
}

func gateLines(p *apiv1.RolloutPolicy) (lines []string) {
	for _, condition := range p.GetGates() {
		lines = append(lines, strings.ReplaceAll(gate.Describe(condition), "\n", " "))
	}
	return lines
}

func pairs(answers map[string]string) (lines []string) {
	for _, name := range slices.Sorted(maps.Keys(answers)) {
		lines = append(lines, name+"="+answers[name])
	}
	return lines
}
