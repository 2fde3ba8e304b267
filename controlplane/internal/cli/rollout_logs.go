package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// reconnectPatience is how long a follower waits for a server that has gone.
const reconnectPatience = 5 * time.Minute

func (r *rolloutCommands) logs() *cobra.Command {
	var request apiv1.ReadRolloutLogRequest
	cmd := &cobra.Command{
		Use: "logs ID", Short: "Show a rollout's log", Args: usage(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api rolloutClient, args []string) error {
			request.Id = args[0]
			return r.readLog(ctx, api, &request)
		}),
	}
	cmd.Flags().BoolVarP(&request.Follow, "follow", "f", false, followHelp)
	cmd.Flags().StringVar(&request.Host, "host", "", "only the entries of the host with this `NAME`")
	cmd.Flags().StringVar(&request.Search, "search", "", "only the entries that hold this `TEXT`, in either case")
	cmd.Flags().BoolVar(&request.Changes, "changes", false, "only the results that changed something, with their diffs")
	cmd.Flags().StringVar(&request.Task, "task", "", "only the entries of the task with this `NAME`")
	return cmd
}

// readLog takes up where it was when the server restarts under a follower.
func (r *rolloutCommands) readLog(ctx context.Context, api rolloutClient, request *apiv1.ReadRolloutLogRequest) error {
	for heard := (time.Time{}); ; time.Sleep(250 * time.Millisecond) {
		connected, err := r.printLog(ctx, api, request)
		if !request.GetFollow() {
			return err
		} else if connected {
			heard = time.Now()
		}
		var reply *apiv1.GetRolloutResponse
		if err == nil {
			reply, err = api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: request.GetId()})
		}
		switch {
		case status.Code(err) == codes.Unavailable && time.Since(heard) < reconnectPatience:
		case err == nil && reply.GetRollout().GetState() != apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED:
			return exit{code: exitFailed}
		default:
			return err
		}
	}
}

func (r *rolloutCommands) printLog(
	ctx context.Context, api rolloutClient, request *apiv1.ReadRolloutLogRequest,
) (connected bool, err error) {
	stream, err := api.ReadRolloutLog(ctx, request)
	if err != nil {
		return false, err
	}
	for {
		page, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return true, err
		}
		var out strings.Builder
		for _, entry := range page.GetEntries() {
			request.After = entry.GetSequence()
			if !r.format.json {
				out.WriteString(entry.GetText())
			} else if entry.GetJson() != "" {
				out.WriteString(entry.GetJson() + "\n")
			}
		}
		if _, err := io.WriteString(r.stdout, report.Neutralise(out.String())); err != nil {
			return true, err
		}
	}
}
