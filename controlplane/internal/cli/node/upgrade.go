package node

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/rollout"
	"github.com/musterfleet/muster/controlplane/internal/client"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// upgrading is one run of `muster node upgrade`.
type upgrading struct {
	*command.App
	format           remote.Format
	policy           rollout.PolicyFlags
	executors, limit string
	follow           bool
}

func (n *nodeCommands) upgrade() *cobra.Command {
	u := &upgrading{App: n.App}
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Replace the nodes' executors in waves, keeping the old one where the new cannot connect",
		Example: "muster node upgrade --follow\n" +
			"muster node upgrade --limit web --waves 5,100% --soak 10m --max-failures 2",
		Args: command.Args(cobra.NoArgs),
		RunE: n.server.Call(n.App, func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
			return u.rollOut(ctx, apiv1.NewRolloutServiceClient(conn))
		}),
	}
	flags := cmd.Flags()
	command.GroupFlags(flags, rollout.StartGroup, func(flags *pflag.FlagSet) {
		flags.StringVar(&u.executors, "executors", "",
			"the `DIR` that holds the new executors (default that of muster)")
		flags.StringVarP(&u.limit, "limit", "l", "", "only the nodes that match this `PATTERN`")
		flags.BoolVar(&u.follow, "follow", false, rollout.FollowHelp)
	})
	// This sets the policy to its defaults, so it comes before the waves get theirs.
	var ofRollout cobra.Command
	u.policy.Bind(ofRollout.Flags())
	command.GroupFlags(flags, rollout.WavesGroup, func(flags *pflag.FlagSet) {
		flags.StringSliceVar(&u.policy.Policy.Waves, "waves", []string{"1", "10%", "25%"},
			"the `SIZES` of the waves; the last repeats")
	})
	// Of a rollout's policy, it takes all that does not need a playbook of the user's.
	for _, name := range []string{
		"max-failures", "soak", "approve", "approve-by-other", "on-failure",
		"gate", "compare", "gate-hosts", "gate-delay", "gate-interval", "gate-failures", "gate-errors", "grace",
		"spread", "by", "max-per", "window", "task-timeout", "wave-timeout", "stall-after",
	} {
		flags.AddFlag(ofRollout.Flags().Lookup(name))
	}
	u.format.Bind(flags)
	return cmd
}

func (u *upgrading) rollOut(ctx context.Context, api apiv1.RolloutServiceClient) error {
	policy, err := u.policy.Read()
	if err != nil {
		return err
	}
	executors := cmp.Or(u.executors, filepath.Dir(u.Linked.Self))
	request, err := client.Upgrade{Executors: executors, Limit: u.limit, Policy: policy}.Upload(ctx, api)
	if err != nil {
		return err
	}
	reply, err := api.StartRollout(ctx, request)
	if err != nil {
		return err
	}
	watcher := rollout.Watcher{App: u.App, API: api, Format: u.format}
	return watcher.Started(ctx, reply.GetRollout(), u.follow)
}
