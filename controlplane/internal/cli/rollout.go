package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type rolloutClient = apiv1.RolloutServiceClient

type rolloutCommands struct {
	*app
	client clientFlags
	format replyFormat
}

func (a *app) rolloutCommand() *cobra.Command {
	r := &rolloutCommands{app: a}
	cmd := commandGroup("rollout", "Roll a change over a server's fleet, in waves",
		r.start(), r.list(), r.show(), r.logs(), r.files(), r.pause(), r.resume(), r.approve(), r.cancel(), r.retry(),
		r.freeze(), r.unfreeze(), r.schedules(), r.drift(), r.last(), r.samples())
	r.client.bind(cmd.PersistentFlags())
	r.format.bind(cmd.PersistentFlags())
	return cmd
}

func (a *app) rolloutWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    rollout.WorkerCommand,
		Hidden: true,
		RunE:   func(*cobra.Command, []string) error { return worker.Run(a.linked) },
	}
}

func (r *rolloutCommands) call(
	work func(ctx context.Context, api rolloutClient, args []string) error,
) func(*cobra.Command, []string) error {
	return r.withServer(&r.client, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, apiv1.NewRolloutServiceClient(conn), args)
	})
}

type rolloutReply interface{ GetRollout() *apiv1.Rollout }

func stateCell(state fmt.Stringer) string { return strings.ReplaceAll(rollout.Word(state), "_", " ") }

func (r *rolloutCommands) showState(reply rolloutReply) error {
	state := reply.GetRollout()
	return r.showReply(&r.format, &apiv1.GetRolloutResponse{Rollout: state},
		[][]string{{state.GetId(), stateCell(state.GetState())}})
}

// control makes a command that changes one rollout, and shows the state that follows.
func (r *rolloutCommands) control(
	verb, short string, send func(ctx context.Context, api rolloutClient, id string) (rolloutReply, error),
) *cobra.Command {
	return &cobra.Command{
		Use: verb + " ID", Short: short, Args: usage(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api rolloutClient, args []string) error {
			reply, err := send(ctx, api, args[0])
			if err != nil {
				return err
			}
			return r.showState(reply)
		}),
	}
}

func (r *rolloutCommands) pause() *cobra.Command {
	var afterWave bool
	send := func(ctx context.Context, api rolloutClient, id string) (rolloutReply, error) {
		return api.PauseRollout(ctx, &apiv1.PauseRolloutRequest{Id: id, AfterWave: afterWave})
	}
	cmd := r.control("pause", "Let the running tasks finish, and start no others", send)
	cmd.Flags().BoolVar(&afterWave, "after-wave", false, "let the current wave run and soak first")
	return cmd
}

func (r *rolloutCommands) resume() *cobra.Command {
	return r.control(
		"resume",
		"Go on after a pause; a wave that had failed soaks afresh",
		func(ctx context.Context, api rolloutClient, id string) (rolloutReply, error) {
			return api.ResumeRollout(ctx, &apiv1.ResumeRolloutRequest{Id: id})
		},
	)
}

func (r *rolloutCommands) approve() *cobra.Command {
	var request apiv1.ApproveRolloutRequest
	send := func(ctx context.Context, api rolloutClient, id string) (rolloutReply, error) {
		request.Id = id
		return api.ApproveRollout(ctx, &request)
	}
	cmd := r.control("approve", "Let the next wave begin, or answer the prompt of a pause task", send)
	cmd.Flags().
		Uint32Var(&request.Wave, "wave", 0, "approve only the wave with this `NUMBER`, and fail if another waits by now")
	cmd.Flags().Uint32Var(&request.Play, "play", 0, "the same for the play with this `NUMBER`")
	cmd.Flags().StringVar(&request.Prompt, "prompt", "", "the same for the prompt with this `ID`, as show gives it")
	cmd.Flags().BoolVar(&request.Rest, "rest", false,
		"also approve the play's further waves, and in them the prompts that have been answered once")
	return cmd
}

func (r *rolloutCommands) cancel() *cobra.Command {
	var rollback bool
	cmd := r.control(
		"cancel",
		"Stop a rollout, and the tasks that it is running",
		func(ctx context.Context, api rolloutClient, id string) (rolloutReply, error) {
			return api.CancelRollout(ctx, &apiv1.CancelRolloutRequest{Id: id, Rollback: rollback})
		},
	)
	cmd.Flags().BoolVar(&rollback, "rollback", false, "then run its rollback playbook on the hosts that it has touched")
	return cmd
}

func (r *rolloutCommands) retry() *cobra.Command {
	var follow bool
	var secrets []string
	cmd := &cobra.Command{
		Use:   "retry ID",
		Short: "Start a rollout over the hosts that one failed on or missed, with the handlers that they are owed",
		Args:  usage(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api rolloutClient, args []string) error {
			answers, err := r.secretAnswers(ctx, secrets)
			if err != nil {
				return err
			}
			if err := r.askAgain(ctx, api, args[0], answers); err != nil {
				return err
			}
			reply, err := api.RetryRollout(ctx, &apiv1.RetryRolloutRequest{Id: args[0], Answers: answers})
			if err != nil {
				return err
			}
			return r.started(ctx, api, reply.GetRollout(), follow)
		}),
	}
	cmd.Flags().StringArrayVar(&secrets, "secret", nil, secretAnswerHelp)
	cmd.Flags().BoolVar(&follow, "follow", false, followHelp)
	return cmd
}
