package rollout

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (r *commands) logs() *cobra.Command {
	var request apiv1.ReadRolloutLogRequest
	cmd := &cobra.Command{
		Use:   "logs ID",
		Short: "Show a rollout's log",
		Example: "muster rollout logs -f ID\n" +
			"muster rollout logs ID --host web1 --changes",
		Args: command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			request.Id = args[0]
			return r.watcher(api).readLog(ctx, &request)
		}),
	}
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, FollowHelp)
	cmd.Flags().StringVar(&request.Host, "host", "", "only the entries of the host with this `NAME`, in either case")
	cmd.Flags().StringVar(&request.Search, "search", "", "only the entries that hold this `TEXT`, in either case")
	cmd.Flags().BoolVar(&request.Changes, "changes", false, "only the results that changed something, with their diffs")
	cmd.Flags().StringVar(&request.Task, "task", "",
		"only the entries of the task with this `NAME`, with or without its role")
	return cmd
}
