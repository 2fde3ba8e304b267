package template

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (t *commands) launch() *cobra.Command {
	var request apiv1.LaunchTemplateRequest
	var answers, secrets []string
	var follow bool
	cmd := &cobra.Command{
		Use:   "launch NAME",
		Short: "Launch a template; a terminal is asked for the answers that are lacking",
		Example: "muster template launch deploy -a release=2.4 --follow\n" +
			"muster template launch deploy -a release=2.4 --why-run\n" +
			"muster template launch deploy --based-on ID",
		Args: command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api services, args []string) (err error) {
			request.Name = args[0]
			request.Answers, err = remote.SecretAnswers(ctx, t.App, secrets)
			if err != nil {
				return err
			}
			for _, argument := range answers {
				name, text, err := splitPair(argument)
				if err != nil {
					return err
				}
				request.Answers[name] = text
			}
			if err := t.askSurvey(ctx, api, &request); err != nil {
				return err
			}
			reply, err := api.LaunchTemplate(ctx, &request)
			if err != nil {
				return err
			}
			watcher := rollout.Watcher{App: t.App, API: api.rollouts, Format: t.format}
			return watcher.Started(ctx, reply.GetRollout(), follow)
		}),
	}
	cmd.Flags().StringArrayVarP(&answers, "answer", "a", nil, "answer a question, as `NAME=VALUE`")
	cmd.Flags().StringArrayVar(&secrets, "secret", nil, remote.SecretAnswerHelp)
	cmd.Flags().BoolVar(&request.WhyRun, "why-run", false, "change nothing; report what would change, and why")
	cmd.Flags().StringVar(&request.BasedOn, "based-on", "",
		"take the plain answers of the rollout with this `ID`; a launch for real also takes a why-run's commit")
	cmd.Flags().StringVar(&request.AcceptChanges, "accept-changes", "",
		"launch though something has changed since the why-run; the refusal that lists the changes gives the `CODE`")
	cmd.Flags().BoolVar(&follow, "follow", false, rollout.FollowHelp)
	return cmd
}

// askSurvey leaves it to the server to say what is lacking, where there is no terminal.
func (t *commands) askSurvey(
	ctx context.Context, api services, request *apiv1.LaunchTemplateRequest,
) error {
	reply, err := api.ListDefinitions(ctx,
		&apiv1.ListDefinitionsRequest{Kind: templates.KindTemplate, Name: request.GetName()})
	if err != nil || !slices.Contains(reply.GetLaunchable(), request.GetName()) {
		return err
	}
	for _, q := range reply.GetDefinitions().GetTemplates()[0].GetSurvey() {
		name := q.GetVariable()
		secret := q.GetKind() == templates.SecretQuestion
		_, given := request.GetAnswers()[name]
		if !given && q.GetRequired() && q.GetDefault() == "" && (secret || request.GetBasedOn() == "") {
			request.Answers[name], _, err = t.Ask(ctx, cmp.Or(q.GetLabel(), name)+": ", secret)
			if err != nil {
				return err
			}
		}
		if secret {
			t.Secrets.Add(request.GetAnswers()[name])
		}
	}
	return nil
}
