package node

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// grantFlags say what a joining node is given.
type grantFlags struct {
	groups []string
	labels map[string]string
}

func (f *grantFlags) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.groups, "group", nil, "put the nodes in these `GROUPS`")
	flags.StringToStringVar(&f.labels, "label", nil, "give the nodes these labels, as `NAME=VALUE`")
}

func (n *nodeCommands) token() *cobra.Command {
	var request apiv1.CreateJoinTokenRequest
	var grants grantFlags
	var format remote.Format
	lifetime := remote.Span(time.Hour)
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make a join token for `muster-executor join`, and show it this once",
		Example: "muster node token --group web > join.token\n" +
			"muster node token --group web --label rack=r1 --names 'web-*' --uses 50 --ttl 2h",
		Args: command.Args(cobra.NoArgs),
		RunE: n.call(func(ctx context.Context, nodes apiv1.NodeServiceClient, _ []string) error {
			request.Groups = grants.groups
			request.Labels = grants.labels
			request.Lifetime = lifetime.Proto()
			reply, err := nodes.CreateJoinToken(ctx, &request)
			if err != nil {
				return err
			}
			return format.Show(n.Stdout, reply, [][]string{{reply.GetSecret()}})
		}),
	}
	grants.bind(cmd.Flags())
	format.Bind(cmd.Flags())
	cmd.Flags().Var(&lifetime, "ttl", "how long it lasts")
	cmd.Flags().Uint32Var(&request.Uses, "uses", 1, "it enrols at most `N` nodes")
	cmd.Flags().StringVar(&request.Names, "names", "", "only nodes whose names match this `PATTERN`, such as web-*")
	revoke := n.forEach("revoke ID...", "Revoke join tokens; the nodes that they enrolled stay",
		"muster node token revoke ID", "revoked", revokeJoinToken)
	cmd.AddCommand(n.listTokens(), revoke)
	return cmd
}

func revokeJoinToken(ctx context.Context, nodes apiv1.NodeServiceClient, id string) error {
	_, err := nodes.RevokeJoinToken(ctx, &apiv1.RevokeJoinTokenRequest{Id: id})
	return err
}

func (n *nodeCommands) listTokens() *cobra.Command {
	var format remote.Format
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the join tokens that can still enrol a node",
		Example: "muster node token list",
		Args:    command.Args(cobra.NoArgs),
		RunE: n.call(func(ctx context.Context, nodes apiv1.NodeServiceClient, _ []string) error {
			reply, err := nodes.ListJoinTokens(ctx, &apiv1.ListJoinTokensRequest{})
			if err != nil {
				return err
			}
			rows := [][]string{{"ID", "USES LEFT", "EXPIRES", "NAMES", "GROUPS", "LABELS", "CREATED BY"}}
			for _, t := range reply.GetTokens() {
				rows = append(rows, []string{
					t.GetId(),
					fmt.Sprint(t.GetUsesLeft()),
					remote.TimeCell(t.GetExpiresAt()),
					t.GetNames(),
					strings.Join(t.GetGroups(), ","),
					remote.LabelsCell(t.GetLabels()),
					t.GetCreatedBy(),
				})
			}
			return format.Show(n.Stdout, reply, rows)
		}),
	}
	format.Bind(cmd.Flags())
	return cmd
}
