package rollout

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (r *commands) last() *cobra.Command {
	return &cobra.Command{
		Use:     "last [NODE...]",
		Short:   "Show the last rollout and the last why-run of enrolled nodes",
		Example: "muster rollout last web1 web2",
		RunE: r.server.Call(r.App, func(ctx context.Context, conn *grpc.ClientConn, named []string) error {
			all := &apiv1.ListNodeRunsResponse{}
			for listing, more := (&apiv1.ListNodesRequest{}), true; more; more = listing.GetPageToken() != "" {
				request := &apiv1.ListNodeRunsRequest{Nodes: named}
				if len(named) == 0 {
					page, err := apiv1.NewNodeServiceClient(conn).ListNodes(ctx, listing)
					if err != nil {
						return err
					}
					for _, node := range page.GetNodes() {
						request.Nodes = append(request.Nodes, node.GetName())
					}
					listing.PageToken = page.GetNextPageToken()
				}
				reply, err := apiv1.NewRolloutServiceClient(conn).ListNodeRuns(ctx, request)
				if err != nil {
					return err
				}
				all.Runs = append(all.Runs, reply.GetRuns()...)
				all.Drift = append(all.Drift, reply.GetDrift()...)
			}
			rows := [][]string{{"NODE", "KIND", "STATE", "RESOURCES", "ENDED", "ROLLOUT"}}
			for _, run := range all.GetRuns() {
				rows = append(rows, []string{
					run.GetNode(),
					remote.Either(run.GetPredicted(), "why-run", "run"),
					stateCell(run.GetState()),
					fmt.Sprint(run.GetUpdated()),
					remote.TimeCell(run.GetFinished()),
					run.GetRolloutId(),
				})
			}
			return r.format.Show(r.Stdout, all, rows)
		}),
	}
}

func passedCell(sample *apiv1.GateSample) string {
	result := gate.ResultOf(sample)
	if result == gate.Pending || result == gate.Inconclusive {
		return string(result)
	}
	return remote.Either(sample.GetPassed(), "yes", "no")
}

func (r *commands) samples() *cobra.Command {
	return &cobra.Command{
		Use:     "samples ID",
		Short:   "Show the values that a rollout's gates saw",
		Example: "muster rollout samples ID",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
			reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: args[0]})
			if err != nil {
				return err
			}
			all := &apiv1.ListGateSamplesResponse{}
			rows := [][]string{{"TIME", "WAVE", "GATE", "PASSED", "SAW"}}
			for wave := range reply.GetRollout().GetWaves() {
				page, err := api.ListGateSamples(ctx, &apiv1.ListGateSamplesRequest{Id: args[0], Wave: uint32(wave)})
				if err != nil {
					return err
				}
				all.Samples = append(all.Samples, page.GetSamples()...)
			}
			layout := rolloutview.Arrange(reply.GetRollout())
			for _, s := range all.GetSamples() {
				condition := gate.Describe(reply.GetRollout().GetPolicy().GetGates()[s.GetGate()])
				rows = append(rows, []string{
					remote.TimeCell(s.GetTime()), layout.Place(s.GetWave()).Cell(), condition,
					passedCell(s), gate.DescribeSample(s),
				})
			}
			return r.format.Show(r.Stdout, all, rows)
		}),
	}
}
