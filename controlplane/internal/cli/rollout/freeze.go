package rollout

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func freezeRows(freeze *apiv1.Freeze) [][]string {
	if freeze == nil {
		return [][]string{{"there is no freeze"}}
	}
	return [][]string{
		{"FROZEN SINCE", "BY", "REASON"},
		{remote.TimeCell(freeze.GetSince()), freeze.GetSetBy(), freeze.GetReason()},
	}
}

func (r *commands) freeze() *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "freeze",
		Short: "Keep every wave from beginning, or without --reason show the freeze",
		Example: "muster rollout freeze --reason 'the winter sale'\n" +
			"muster rollout freeze",
		Args: command.Args(cobra.NoArgs),
	}
	cmd.RunE = r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
		if !cmd.Flags().Changed("reason") {
			reply, err := api.GetFreeze(ctx, &apiv1.GetFreezeRequest{})
			if err != nil {
				return err
			}
			return r.format.Show(r.Stdout, reply, freezeRows(reply.GetFreeze()))
		}
		reply, err := api.SetFreeze(ctx, &apiv1.SetFreezeRequest{Reason: reason})
		if err != nil {
			return err
		}
		return r.format.Show(r.Stdout, reply, freezeRows(reply.GetFreeze()))
	})
	cmd.Flags().StringVar(&reason, "reason", "", "set a freeze, with this `TEXT` for the rollouts that wait")
	return cmd
}

func (r *commands) unfreeze() *cobra.Command {
	return &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift the freeze",
		Example: "muster rollout unfreeze",
		Args:    command.Args(cobra.NoArgs),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, _ []string) error {
			reply, err := api.LiftFreeze(ctx, &apiv1.LiftFreezeRequest{})
			if err != nil {
				return err
			}
			return r.format.Show(r.Stdout, reply, [][]string{{"the freeze is lifted"}})
		}),
	}
}
