package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const secretAnswerHelp = "answer a secret question: `NAME=@FILE`, NAME=@- for standard input, or NAME to be asked"

func (l *libraryCommands) launch() *cobra.Command {
	var request apiv1.LaunchTemplateRequest
	var answers, secrets []string
	var follow bool
	cmd := &cobra.Command{
		Use:   "launch NAME",
		Short: "Launch a template; a terminal is asked for the answers that are lacking",
		Args:  usage(cobra.ExactArgs(1)),
		RunE: l.call(func(ctx context.Context, api libraryClient, args []string) (err error) {
			request.Name = args[0]
			request.Answers, err = l.secretAnswers(ctx, secrets)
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
			if err := l.askSurvey(ctx, api, &request); err != nil {
				return err
			}
			reply, err := api.LaunchTemplate(ctx, &request)
			if err != nil {
				return err
			}
			return l.started(ctx, api.rollouts, reply.GetRollout(), follow)
		}),
	}
	cmd.Flags().StringArrayVarP(&answers, "answer", "a", nil, "answer a question, as `NAME=VALUE`")
	cmd.Flags().StringArrayVar(&secrets, "secret", nil, secretAnswerHelp)
	cmd.Flags().BoolVar(&request.WhyRun, "why-run", false, "change nothing; report what would change, and why")
	cmd.Flags().
		StringVar(&request.BasedOn, "based-on", "", "take the plain answers of the rollout with this `ID`, and its commit too if it was a why-run")
	cmd.Flags().BoolVar(&follow, "follow", false, followHelp)
	return cmd
}

func (a *app) secretAnswers(ctx context.Context, arguments []string) (map[string]string, error) {
	answers := map[string]string{}
	for _, argument := range arguments {
		name, secret, err := a.namedSecret(ctx, argument)
		if err != nil {
			return nil, err
		}
		answers[name] = secret
	}
	return answers, nil
}

// askAgain puts to a terminal the secret questions whose answers a rollout has dropped.
func (a *app) askAgain(ctx context.Context, api rolloutClient, id string, answers map[string]string) error {
	reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: id})
	for _, name := range reply.GetRollout().GetLaunch().GetSecretAnswers() {
		if err == nil && answers[name] == "" {
			answers[name], _, err = a.ask(ctx, name+": ", true)
			a.secrets.Add(answers[name])
		}
	}
	return err
}

// askSurvey leaves it to the server to say what is lacking, where there is no terminal.
func (l *libraryCommands) askSurvey(
	ctx context.Context, api libraryClient, request *apiv1.LaunchTemplateRequest,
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
			request.Answers[name], _, err = l.ask(ctx, cmp.Or(q.GetLabel(), name)+": ", secret)
			if err != nil {
				return err
			}
		}
		if secret {
			l.secrets.Add(request.GetAnswers()[name])
		}
	}
	return nil
}
