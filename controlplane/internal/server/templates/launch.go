package templates

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

// permitted returns a template if the caller may launch it.
func (s *Service) permitted(ctx context.Context, name string) (*apiv1.Template, error) {
	t, err := loadTemplate(ctx, s.store.Reader, name)
	caller := authz.CallerOf(ctx)
	if err != nil || mayLaunch(caller, t) {
		return t, err
	}
	if err := s.trail.Record(ctx, s.store.DB, "access.deny", name, "not one of its launchers"); err != nil {
		return nil, err
	}
	return nil, status.Errorf(codes.PermissionDenied, "%s is not one of the launchers of %s; an admin can change that",
		caller.Name, name)
}

// LaunchTemplate implements the gRPC service.
func (s *Service) LaunchTemplate(
	ctx context.Context, request *apiv1.LaunchTemplateRequest,
) (*apiv1.LaunchTemplateResponse, error) {
	t, err := s.permitted(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	r, err := s.launch(ctx, t, request, nil)
	return &apiv1.LaunchTemplateResponse{Rollout: r}, err
}

// launch runs also, unless it is nil, in the transaction that starts the rollout.
func (s *Service) launch(
	ctx context.Context, t *apiv1.Template, request *apiv1.LaunchTemplateRequest, also func(*sql.Tx) error,
) (*apiv1.Rollout, error) {
	var earlier *apiv1.Rollout
	if id := request.GetBasedOn(); id != "" {
		found, err := rollout.Service{Manager: s.rollouts}.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: id})
		earlier = found.GetRollout()
		if err != nil {
			return nil, err
		} else if earlier.GetLaunch().GetTemplate() != t.GetName() || earlier.GetTeam() != authz.TeamOf(ctx) {
			return nil, invalid("rollout %s did not come from the template %s", id, t.GetName())
		}
	}
	all, err := load(ctx, s.store.Reader, "", "")
	if err != nil {
		return nil, err
	}
	start := startOf(t, request.GetWhyRun())
	var whyRun *apiv1.Rollout
	if earlier.GetPredicted() && !request.GetWhyRun() {
		whyRun = earlier
	}
	if request.GetCheck() {
		unanswered := &apiv1.Launch{Versions: versionsOf(all, t)}
		return nil, s.checkUnchanged(ctx, request, whyRun, unanswered, start.GetOptions())
	}
	launch, inputs, err := s.collectInputs(ctx, all, t, overlay(t, earlier.GetLaunch(), request.GetAnswers()))
	if err != nil {
		return nil, err
	}
	launch.BasedOn = earlier.GetId()
	launch.Versions = versionsOf(all, t)
	// This comes after all that is read, so that no edit can slip in between.
	if !request.GetWhyRun() {
		if err := s.checkUnchanged(ctx, request, whyRun, launch, start.GetOptions()); err != nil {
			return nil, err
		}
	}
	if whyRun != nil && whyRun.GetLaunch().GetProject() == t.GetProject() {
		start.ProjectId = whyRun.GetProjectId()
		copySource(launch, whyRun.GetLaunch())
	} else {
		start.ProjectId, err = s.snapshot(ctx, all, t, launch)
		if err != nil {
			return nil, err
		}
	}
	return s.rollouts.Launch(ctx, start, launch, inputs, also)
}

// startOf describes a template's rollout, but for its files.
func startOf(t *apiv1.Template, whyRun bool) *apiv1.StartRolloutRequest {
	start := &apiv1.StartRolloutRequest{Name: t.GetName(), Policy: t.GetPolicy(), Options: &apiv1.RunOptions{
		Playbooks:   []string{t.GetPlaybook()},
		Inventories: t.GetInventory(),
		Limit:       t.GetLimit(),
		Tags:        t.GetTags(),
		SkipTags:    t.GetSkipTags(),
		WhyRun:      whyRun,
		Diff:        t.GetDiff(),
		Stream:      t.GetStream(),
		Become:      &apiv1.BecomeOptions{Enabled: t.GetBecome()},
	}}
	if whyRun { // It changes nothing, so nothing need slow it down or stop it.
		start.Policy = &apiv1.RolloutPolicy{
			MaxFailures: "100%",
			Grace:       t.GetPolicy().GetGrace(),
			Delegates:   t.GetPolicy().GetDelegates(),
			TaskTimeout: t.GetPolicy().GetTaskTimeout(),
			WaveTimeout: t.GetPolicy().GetWaveTimeout(),
			StallAfter:  t.GetPolicy().GetStallAfter(),
		}
	}
	return start
}

func copySource(to, from *apiv1.Launch) {
	to.Project = from.GetProject()
	to.Ref = from.GetRef()
	to.Commit = from.GetCommit()
}

// overlay lays new answers over those of an earlier launch that the template still asks for.
func overlay(t *apiv1.Template, earlier *apiv1.Launch, given map[string]string) map[string]string {
	answers := map[string]string{}
	for _, q := range t.GetSurvey() {
		if text, answered := earlier.GetAnswers()[q.GetVariable()]; answered && q.GetKind() != SecretQuestion {
			answers[q.GetVariable()] = text
		}
	}
	maps.Copy(answers, given)
	return answers
}

// MayRead implements [rollout.Templates]. What is left of a template that was deleted is for admins.
func (s *Service) MayRead(ctx context.Context, launch *apiv1.Launch) error {
	if authz.CallerOf(ctx).Role.Includes(authz.Admin) {
		return nil
	}
	_, err := s.permitted(ctx, launch.GetTemplate())
	return err
}

// RenewInputs implements [rollout.Templates].
func (s *Service) RenewInputs(
	ctx context.Context, earlier *apiv1.Launch, secretAnswers map[string]string,
) (*apiv1.Launch, *journalv1.TemplateInputs, error) {
	t, err := s.permitted(ctx, earlier.GetTemplate())
	if err != nil {
		return nil, nil, err
	}
	for name := range secretAnswers {
		if _, plain := earlier.GetAnswers()[name]; plain {
			return nil, nil, invalid("a retry keeps the answer to %s; launch the template again to change it", name)
		}
	}
	// What the other hosts were given, these must not go without.
	for _, q := range t.GetSurvey() {
		q.Required = q.GetRequired() || slices.Contains(earlier.GetSecretAnswers(), q.GetVariable())
	}
	all, err := load(ctx, s.store.Reader, "", "")
	if err != nil {
		return nil, nil, err
	}
	launch, inputs, err := s.collectInputs(ctx, all, t, overlay(t, earlier, secretAnswers))
	if err == nil {
		copySource(launch, earlier)
		launch.Versions = earlier.GetVersions() // A retry runs the playbook and the hosts of that time.
	}
	return launch, inputs, err
}

// collectInputs checks the answers, and gathers the variables and the credentials with their secrets.
func (s *Service) collectInputs(
	ctx context.Context, all *apiv1.Definitions, t *apiv1.Template, given map[string]string,
) (*apiv1.Launch, *journalv1.TemplateInputs, error) {
	answers, wrong := answer(t.GetSurvey(), given)
	if len(wrong) > 0 {
		return nil, nil, wrong
	}
	launch := &apiv1.Launch{Template: t.GetName(), Answers: map[string]string{}}
	for _, q := range t.GetSurvey() {
		switch name := q.GetVariable(); {
		case !answers.Has(name):
		case q.GetKind() == SecretQuestion:
			launch.SecretAnswers = append(launch.SecretAnswers, name)
		case q.GetKind() == BooleanQuestion:
			launch.Answers[name] = strconv.FormatBool(answers.Bool(name))
		default:
			launch.Answers[name] = answers.Text(name)
		}
	}
	inputs := &journalv1.TemplateInputs{Answers: value.MapToProto(answers), SecretAnswers: launch.GetSecretAnswers()}
	for _, name := range t.GetGroups() {
		secrets, err := s.secrets.Read(ctx, s.store.Reader, secretsOwner(ctx, KindGroup, name))
		if err != nil {
			return nil, nil, err
		}
		for _, v := range find(all.GetGroups(), name).GetVariables() {
			if templateinput.IsSecret(v) && v.GetFrom() == "" {
				v.Value = secrets[slotOf(v)]
				if v.GetValue() == "" {
					return nil, nil, status.Errorf(codes.FailedPrecondition,
						"the secret %s of the group %s has no value yet; an admin can set it", v.GetName(), name)
				}
			}
			inputs.Variables = append(inputs.Variables, v)
		}
	}
	for _, name := range t.GetCredentials() {
		credential, err := s.unlock(ctx, s.store.Reader, find(all.GetCredentials(), name))
		if err != nil {
			return nil, nil, err
		}
		inputs.Credentials = append(inputs.Credentials, credential)
	}
	// A store that fails stops the launch here, before there is a rollout.
	_, err := s.readStores(ctx, inputs)
	return launch, inputs, err
}

// unlock puts a credential's secret into it, unless that is in a store.
func (s *Service) unlock(ctx context.Context, db store.Querier, c *apiv1.Credential) (*apiv1.Credential, error) {
	if c.GetFrom() != "" {
		return c, nil
	}
	secrets, err := s.secrets.Read(ctx, db, secretsOwner(ctx, KindCredential, c.GetName()))
	if err != nil {
		return nil, err
	} else if secrets[c.GetKind()] == "" {
		return nil, status.Errorf(codes.FailedPrecondition, "the credential %s has no secret yet; an admin can set it",
			c.GetName())
	}
	c.Secret = secrets[c.GetKind()]
	return c, nil
}
