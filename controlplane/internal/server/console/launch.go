package console

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// answerField keeps a question from being taken for another field of the form.
const answerField = "answer."

// launching is what the launch form shows.
type launching struct {
	template *apiv1.Template
	// earlier is the rollout that it is based on, if any.
	earlier *apiv1.Rollout
	answers map[string]string
	// version is that of the template whose facts the visitor has been shown.
	version string
	// conflict lists the changes that the visitor has been told of.
	conflict *apiv1.Conflict
}

func (v *visit) prepareLaunch() (l launching, err error) {
	t, launchable, err := v.template(v.r.PathValue("name"))
	if err != nil {
		return l, err
	} else if !launchable {
		return l, status.Errorf(codes.PermissionDenied,
			"you are not one of the launchers of %s; an admin can change that", t.GetName())
	}
	l = launching{template: t, answers: map[string]string{}, version: t.GetVersion()}
	if id := v.query.Get("based_on"); id != "" {
		l.earlier, err = v.rollout(id)
	}
	maps.Copy(l.answers, l.earlier.GetLaunch().GetAnswers())
	return l, err
}

func (v *visit) launchForm() error {
	l, err := v.prepareLaunch()
	if err != nil {
		return err
	}
	if l.earlier.GetPredicted() {
		request := &apiv1.LaunchTemplateRequest{Name: l.template.GetName(), BasedOn: l.earlier.GetId(), Check: true}
		_, err = v.templateAPI.LaunchTemplate(v.ctx, request)
		l.conflict = edits.ConflictOf(err)
		if l.conflict == nil && err != nil {
			return err
		}
	}
	return v.render(launchPage(v, l))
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

// typedAnswers gives an answer that was not touched the carriage returns that the form has taken from it.
func (v *visit) typedAnswers(l launching) map[string]string {
	answers := v.answers()
	for _, q := range l.template.GetSurvey() {
		offered := cmp.Or(l.answers[q.GetVariable()], q.GetDefault())
		if offered != "" && answers[q.GetVariable()] == asShown(offered) {
			answers[q.GetVariable()] = offered
		}
	}
	return answers
}

func (v *visit) launch() error {
	l, err := v.prepareLaunch()
	if err != nil {
		return err
	}
	f := v.form()
	answers := v.typedAnswers(l)
	reply, err := v.templateAPI.LaunchTemplate(v.ctx, &apiv1.LaunchTemplateRequest{
		Name:           l.template.GetName(),
		Answers:        answers,
		WhyRun:         f.flag("why_run"),
		BasedOn:        l.earlier.GetId(),
		Version:        f.text("version"),
		CompareAnswers: true,
		AcceptChanges:  f.text("accept"),
	})
	if err == nil {
		return v.redirect(pathTo("rollouts", reply.GetRollout().GetId()))
	}
	lead := either(l.earlier.GetPredicted(), "this is not what the why-run tried",
		"the template has changed since you opened this page")
	l.conflict = v.noteConflict(err, lead, "Nothing was launched. Try a why-run, or press Launch again to go ahead.")
	l.version = f.text("version")
	maps.Copy(l.answers, answers)
	v.noteAnswers(l.template.GetSurvey())
	return v.render(launchPage(v, l))
}

// askedAgain lists the questions of a retry: the secret ones, and those that have come to need an answer.
func askedAgain(r *apiv1.Rollout, survey []*apiv1.Question) []*apiv1.Question {
	return slices.DeleteFunc(slices.Clone(survey), func(q *apiv1.Question) bool {
		_, answered := r.GetLaunch().GetAnswers()[q.GetVariable()]
		return q.GetKind() != templates.SecretQuestion && (answered || !q.GetRequired())
	})
}
