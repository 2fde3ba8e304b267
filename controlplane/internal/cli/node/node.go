// Package node has the commands that enrol and manage nodes.
package node

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/lang/timespan"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// nodeCommands share the flags that reach the server.
type nodeCommands struct {
	*command.App
	server remote.Flags
}

// Command returns `muster node`.
func Command(app *command.App) *cobra.Command {
	n := &nodeCommands{App: app}
	cmd := command.Parent("node", "Enrol and manage a server's nodes")
	command.GroupCommands(cmd, "Enrol", n.token(), n.bootstrap())
	command.GroupCommands(cmd, "Look", n.list(), n.show())
	command.GroupCommands(cmd, "Manage", n.update(), n.hold(), n.release(), n.upgrade(), n.revoke())
	n.server.Bind(cmd.PersistentFlags())
	return cmd
}

func (n *nodeCommands) call(
	work func(ctx context.Context, nodes apiv1.NodeServiceClient, args []string) error,
) func(*cobra.Command, []string) error {
	return n.server.Call(n.App, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, apiv1.NewNodeServiceClient(conn), args)
	})
}

// forEach makes a command that changes each thing that it names, and stops at the first failure.
func (n *nodeCommands) forEach(
	use, short, example, done string,
	change func(ctx context.Context, nodes apiv1.NodeServiceClient, name string) error,
) *cobra.Command {
	return &cobra.Command{
		Use:     use,
		Short:   short,
		Example: example,
		Args:    command.Args(cobra.MinimumNArgs(1)),
		RunE: n.call(func(ctx context.Context, nodes apiv1.NodeServiceClient, names []string) error {
			for _, name := range names {
				if err := change(ctx, nodes, name); err != nil {
					return err
				}
				fmt.Fprintln(n.Stdout, done, name)
			}
			return nil
		}),
	}
}

func nodeState(node *apiv1.Node) string {
	switch {
	case node.GetRevokedAt() != nil:
		return "revoked"
	case node.GetConnected():
		return "connected"
	}
	return "disconnected"
}

func holdCell(hold *apiv1.Hold) string {
	if hold == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s, until %s)", hold.GetReason(), hold.GetBy(), remote.TimeCell(hold.GetExpiresAt()))
}

func (n *nodeCommands) list() *cobra.Command {
	var format remote.Format
	var request apiv1.ListNodesRequest
	var group string
	cmd := &cobra.Command{
		Use:   "list [QUERY...]",
		Short: "List the enrolled nodes, or those that match a query",
		Long: "List the enrolled nodes, or those that match a query. All of its terms must hold, in any order and case.\n" +
			"A word finds a part of a name, a group, a label's value, an address or a fact's value.\n" +
			"KEY=VALUE is exact, and its key is name, group, address, state, a label or a fact.\n" +
			"A comma gives alternatives, * stands for any text, and ! negates.",
		Example: "muster node list --group web\n" +
			"muster node list db env=staging\n" +
			"muster node list 'distribution=Debian rack=r1,r2 kernel!=6.1.*'",
		RunE: n.call(func(ctx context.Context, nodes apiv1.NodeServiceClient, terms []string) error {
			request.Query = strings.Join(terms, " ")
			all := &apiv1.ListNodesResponse{}
			for more := true; more; more = request.GetPageToken() != "" {
				page, err := nodes.ListNodes(ctx, &request)
				if err != nil {
					return err
				}
				all.Nodes = append(all.Nodes, page.GetNodes()...)
				request.PageToken = page.GetNextPageToken()
			}
			all.Nodes = slices.DeleteFunc(all.Nodes,
				func(node *apiv1.Node) bool { return group != "" && !slices.Contains(node.GetGroups(), group) })
			rows := [][]string{{"NAME", "STATE", "ADDRESS", "GROUPS", "LABELS", "HOLD"}}
			for _, node := range all.GetNodes() {
				rows = append(rows, []string{
					node.GetName(),
					nodeState(node),
					node.GetAddress(),
					strings.Join(node.GetGroups(), ","),
					remote.LabelsCell(node.GetLabels()),
					holdCell(node.GetHold()),
				})
			}
			return format.Show(n.Stdout, all, rows)
		}),
	}
	format.Bind(cmd.Flags())
	cmd.Flags().StringVar(&group, "group", "", "only the nodes in this `GROUP`")
	cmd.Flags().BoolVar(&request.IncludeRevoked, "revoked", false, "also the nodes that have been revoked")
	return cmd
}

func (n *nodeCommands) show() *cobra.Command {
	var format remote.Format
	cmd := &cobra.Command{
		Use:     "show NAME",
		Short:   "Show one node, with its last facts",
		Example: "muster node show web1",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: n.call(func(ctx context.Context, nodes apiv1.NodeServiceClient, args []string) error {
			reply, err := nodes.GetNode(ctx, &apiv1.GetNodeRequest{Name: args[0]})
			if err != nil {
				return err
			}
			node := reply.GetNode()
			facts := value.MapFromProto(reply.GetFacts())
			if format.JSON {
				described, err := remote.ReplyValue(node)
				if err != nil {
					return err
				}
				return remote.ShowValue(n.Stdout, value.NewMap(2).Set("node", described).Set("facts", facts))
			}
			rows := [][]string{
				{"name", node.GetName()},
				{"state", nodeState(node)},
				{"address", node.GetAddress()},
				{"platform", node.GetPlatform()},
				{"groups", strings.Join(node.GetGroups(), ",")},
				{"labels", remote.LabelsCell(node.GetLabels())},
				{"hold", holdCell(node.GetHold())},
				{"enrolled", remote.TimeCell(node.GetEnrolledAt())},
				{"last seen", remote.TimeCell(node.GetLastSeenAt())},
				{"certificate expires", remote.TimeCell(node.GetCertificateExpiresAt())},
			}
			for name, fact := range facts.All() {
				rows = append(rows, []string{"fact " + name, value.String(fact)})
			}
			return format.Show(n.Stdout, reply, rows)
		}),
	}
	format.Bind(cmd.Flags())
	return cmd
}

func (n *nodeCommands) update() *cobra.Command {
	var request apiv1.UpdateNodeRequest
	cmd := n.forEach(
		"update NAME...",
		"Change the groups and labels of nodes",
		"muster node update web1 web2 --group canary --label zone=a",
		"updated",
		func(ctx context.Context, nodes apiv1.NodeServiceClient, name string) error {
			request.Name = name
			_, err := nodes.UpdateNode(ctx, &request)
			return err
		},
	)
	cmd.Flags().StringSliceVar(&request.AddGroups, "group", nil, "add them to these `GROUPS`")
	cmd.Flags().StringSliceVar(&request.RemoveGroups, "remove-group", nil, "take them out of these `GROUPS`")
	cmd.Flags().StringToStringVar(&request.SetLabels, "label", nil, "set these labels, as `NAME=VALUE`")
	cmd.Flags().StringSliceVar(&request.RemoveLabels, "remove-label", nil, "remove the labels with these `NAMES`")
	cmd.MarkFlagsOneRequired("group", "remove-group", "label", "remove-label")
	return cmd
}

func (n *nodeCommands) hold() *cobra.Command {
	var reason string
	lifetime := remote.Span(timespan.Day)
	cmd := n.forEach(
		"hold NAME... --reason TEXT",
		"Keep nodes out of all rollouts for a time",
		"muster node hold web1 --reason 'a disk is being replaced' --ttl 4h",
		"held",
		func(ctx context.Context, nodes apiv1.NodeServiceClient, name string) error {
			_, err := nodes.HoldNode(ctx,
				&apiv1.HoldNodeRequest{Name: name, Reason: reason, Lifetime: lifetime.Proto()})
			return err
		},
	)
	cmd.Flags().StringVar(&reason, "reason", "", "why, in a line of `TEXT`")
	cmd.Flags().Var(&lifetime, "ttl", "how long the hold lasts")
	return cmd
}

func (n *nodeCommands) release() *cobra.Command {
	return n.forEach(
		"release NAME...",
		"End the holds on nodes",
		"muster node release web1",
		"released",
		func(ctx context.Context, nodes apiv1.NodeServiceClient, name string) error {
			_, err := nodes.ReleaseNode(ctx, &apiv1.ReleaseNodeRequest{Name: name})
			return err
		},
	)
}

func (n *nodeCommands) revoke() *cobra.Command {
	return n.forEach(
		"revoke NAME...",
		"Cut nodes off at once, and for good",
		"muster node revoke web1",
		"revoked",
		func(ctx context.Context, nodes apiv1.NodeServiceClient, name string) error {
			_, err := nodes.RevokeNode(ctx, &apiv1.RevokeNodeRequest{Name: name})
			return err
		},
	)
}
