package access

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// AuditCommand returns `muster audit`.
func AuditCommand(app *command.App) *cobra.Command {
	var server remote.Flags
	var format remote.Format
	var request apiv1.ListAuditRequest
	var last uint32
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show who did what on a server, the newest first",
		Example: "muster audit --actor ci --last 20\nmuster audit --action template --since yesterday",
		Args:    command.Args(cobra.NoArgs),
		RunE: server.Call(app, func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
			all := &apiv1.ListAuditResponse{}
			for more := true; more; more = request.GetPageToken() != "" && uint32(len(all.GetEntries())) != last {
				if last > 0 {
					request.PageSize = last - uint32(len(all.GetEntries()))
				}
				page, err := apiv1.NewAccessServiceClient(conn).ListAudit(ctx, &request)
				if err != nil {
					return err
				}
				all.Entries = append(all.Entries, page.GetEntries()...)
				request.PageToken = page.GetNextPageToken()
			}
			rows := [][]string{{"TIME", "ACTOR", "FROM", "ACTION", "SUBJECT", "DETAIL", "TEAM"}}
			for _, e := range all.GetEntries() {
				rows = append(rows, []string{
					remote.TimeCell(e.GetTime()),
					e.GetActor(),
					e.GetAddress(),
					e.GetAction(),
					e.GetSubject(),
					e.GetDetail(),
					e.GetTeam(),
				})
			}
			if err := format.Show(app.Stdout, all, rows); err != nil || request.GetPageToken() == "" {
				return err
			}
			request.PageSize = 1
			older, err := apiv1.NewAccessServiceClient(conn).ListAudit(ctx, &request)
			if len(older.GetEntries()) > 0 {
				fmt.Fprintln(app.Stderr, "there are older entries; see them all with --last 0")
			}
			return err
		}),
	}
	server.Bind(cmd.Flags())
	format.Bind(cmd.Flags())
	command.GroupFlags(cmd.Flags(), "Filters", func(flags *pflag.FlagSet) {
		flags.StringVar(&request.Actor, "actor", "", "only what the token with this `NAME`, or user:NAME, did")
		flags.StringVar(&request.Subject, "subject", "",
			"only what was done to the thing with this `NAME`")
		flags.StringVar(&request.Action, "action", "",
			"only this `ACTION`, such as rollout.cancel, or all of a kind, such as rollout")
		flags.StringVar(&request.Rollout, "rollout", "", "only the entries about the rollout with this `ID`")
		remote.BindPeriod(flags, &request.Since, &request.Until)
		flags.Uint32Var(&last, "last", 100, "show at most `N` entries; 0 for all")
	})
	return cmd
}
