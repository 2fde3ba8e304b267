// Package rollout has the commands that start, watch and control rollouts.
package rollout

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type commands struct {
	*command.App
	server remote.Flags
	format remote.Format
}

// Command returns `muster rollout`.
func Command(app *command.App) *cobra.Command {
	r := &commands{App: app}
	cmd := command.Parent("rollout", "Roll a change over a server's fleet, in waves")
	cmd.Example = "muster rollout start site.yml --waves 1,10%,100%\n" +
		"muster rollout logs -f ID\n" +
		"muster rollout pause ID"
	command.GroupCommands(cmd, "Start", r.start(), r.retry())
	command.GroupCommands(cmd, "Watch", r.list(), r.show(), r.logs(), r.samples(), r.files(), r.last())
	command.GroupCommands(cmd, "Control", r.approve(), r.pause(), r.resume(), r.cancel(), r.freeze(), r.unfreeze())
	command.GroupCommands(cmd, "Look for drift", r.schedules(), r.drift())
	r.server.Bind(cmd.PersistentFlags())
	r.format.Bind(cmd.PersistentFlags())
	return cmd
}

func (r *commands) call(
	work func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error,
) func(*cobra.Command, []string) error {
	return r.server.Call(r.App, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, apiv1.NewRolloutServiceClient(conn), args)
	})
}

type rolloutReply interface{ GetRollout() *apiv1.Rollout }

func stateCell(state fmt.Stringer) string {
	return strings.ReplaceAll(rollout.EnumName(state), "_", " ")
}

func (r *commands) showState(reply rolloutReply) error {
	state := reply.GetRollout()
	return r.format.Show(r.Stdout, &apiv1.GetRolloutResponse{Rollout: state},
		[][]string{{state.GetId(), stateCell(state.GetState())}})
}

// control makes a command that changes one rollout, and shows the state that follows.
func (r *commands) control(
	verb, short string, send func(ctx context.Context, api apiv1.RolloutServiceClient, id string) (rolloutReply, error),
) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " ID",
		Short:   short,
		Example: "muster rollout " + verb + " ID",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			reply, err := send(ctx, api, args[0])
			if err != nil {
				return err
			}
			return r.showState(reply)
		}),
	}
}

func (r *commands) pause() *cobra.Command {
	var afterWave bool
	send := func(ctx context.Context, api apiv1.RolloutServiceClient, id string) (rolloutReply, error) {
		return api.PauseRollout(ctx, &apiv1.PauseRolloutRequest{Id: id, AfterWave: afterWave})
	}
	cmd := r.control("pause", "Let the running tasks finish, and start no others", send)
	cmd.Example += "\nmuster rollout pause ID --after-wave"
	cmd.Flags().BoolVar(&afterWave, "after-wave", false, "let the current wave run and soak first")
	return cmd
}

func (r *commands) resume() *cobra.Command {
	return r.control(
		"resume",
		"Go on after a pause; a wave that had failed soaks afresh",
		func(ctx context.Context, api apiv1.RolloutServiceClient, id string) (rolloutReply, error) {
			return api.ResumeRollout(ctx, &apiv1.ResumeRolloutRequest{Id: id})
		},
	)
}

func (r *commands) approve() *cobra.Command {
	var request apiv1.ApproveRolloutRequest
	send := func(ctx context.Context, api apiv1.RolloutServiceClient, id string) (rolloutReply, error) {
		request.Id = id
		return api.ApproveRollout(ctx, &request)
	}
	cmd := r.control("approve", "Let the next wave begin, or answer the prompt of a pause task", send)
	cmd.Example += "\nmuster rollout approve ID --wave 2 --rest"
	cmd.Flags().Uint32Var(&request.Wave, "wave", 0,
		"approve only the wave with this `NUMBER`, and fail if another waits by now")
	cmd.Flags().Uint32Var(&request.Play, "play", 0, "the same for the play with this `NUMBER`")
	cmd.Flags().StringVar(&request.Prompt, "prompt", "", "the same for the prompt with this `ID`, as show gives it")
	cmd.Flags().BoolVar(&request.Rest, "rest", false,
		"also approve the play's further waves, and in them the prompts that have been answered once")
	return cmd
}

func (r *commands) cancel() *cobra.Command {
	var rollback bool
	cmd := r.control(
		"cancel",
		"Stop a rollout, and the tasks that it is running",
		func(ctx context.Context, api apiv1.RolloutServiceClient, id string) (rolloutReply, error) {
			return api.CancelRollout(ctx, &apiv1.CancelRolloutRequest{Id: id, Rollback: rollback})
		},
	)
	cmd.Example += "\nmuster rollout cancel ID --rollback"
	cmd.Flags().BoolVar(&rollback, "rollback", false, "then run its rollback playbook on the hosts that it has touched")
	return cmd
}

func (r *commands) retry() *cobra.Command {
	var follow bool
	var secrets []string
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Start a rollout over the hosts that one failed on or missed, with the handlers that they are owed",
		Long: "Start a rollout over the hosts that one failed on or missed, with the handlers that they are owed.\n" +
			"Later plays run again too, and their hosts then repeat their earlier plays. A run_once change is not repeated.",
		Example: "muster rollout retry ID --follow",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			answers, err := remote.SecretAnswers(ctx, r.App, secrets)
			if err != nil {
				return err
			}
			if err := askAgain(ctx, r.App, api, args[0], answers); err != nil {
				return err
			}
			reply, err := api.RetryRollout(ctx, &apiv1.RetryRolloutRequest{Id: args[0], Answers: answers})
			if err != nil {
				return err
			}
			return r.watcher(api).Started(ctx, reply.GetRollout(), follow)
		}),
	}
	cmd.Flags().StringArrayVar(&secrets, "secret", nil, remote.SecretAnswerHelp)
	cmd.Flags().BoolVar(&follow, "follow", false, FollowHelp)
	return cmd
}

// askAgain puts to a terminal the secret questions whose answers a rollout has dropped.
func askAgain(
	ctx context.Context, app *command.App, api apiv1.RolloutServiceClient, id string, answers map[string]string,
) error {
	reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: id})
	for _, name := range reply.GetRollout().GetLaunch().GetSecretAnswers() {
		if err == nil && answers[name] == "" {
			answers[name], _, err = app.Ask(ctx, name+": ", true)
			app.Secrets.Add(answers[name])
		}
	}
	return err
}
