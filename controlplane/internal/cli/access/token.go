// Package access has the commands for who may use a server, and what they did: team, token, user and audit.
package access

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// TokenCommand returns `muster token`.
func TokenCommand(app *command.App) *cobra.Command {
	var server remote.Flags
	cmd := command.Parent(
		"token",
		"Manage a server's API tokens",
		tokenCreateCommand(app, &server),
		tokenListCommand(app, &server),
		&cobra.Command{
			Use:     "revoke NAME",
			Short:   "Revoke a token, and end its streams",
			Example: "muster token revoke ci",
			Args:    command.Args(cobra.ExactArgs(1)),
			RunE: server.Call(app, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
				_, err := apiv1.NewAccessServiceClient(conn).RevokeToken(ctx, &apiv1.RevokeTokenRequest{Name: args[0]})
				if err == nil {
					fmt.Fprintln(app.Stdout, "revoked", args[0])
				}
				return err
			}),
		},
	)
	server.Bind(cmd.PersistentFlags())
	return cmd
}

func tokenCreateCommand(app *command.App, server *remote.Flags) *cobra.Command {
	var request apiv1.CreateTokenRequest
	var lifetime remote.Span
	var format remote.Format
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a token, and show it this once",
		Example: "muster token create ci --role operator --ttl 30d\n" +
			"muster token create shop-ci --role operator --team shop",
		Args: command.Args(cobra.ExactArgs(1)),
		RunE: server.Call(app, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
			request.Name = args[0]
			request.Team = server.Team()
			if lifetime > 0 {
				request.Lifetime = lifetime.Proto()
			}
			reply, err := apiv1.NewAccessServiceClient(conn).CreateToken(ctx, &request)
			if err != nil {
				return err
			}
			return format.Show(app.Stdout, reply, [][]string{{reply.GetSecret()}})
		}),
	}
	cmd.Flags().StringVar(&request.Role, "role", "viewer", "the `ROLE`: viewer, operator or admin")
	cmd.Flags().Var(&lifetime, "ttl", "how long it lasts (default: until it is revoked)")
	format.Bind(cmd.Flags())
	return cmd
}

func tokenListCommand(app *command.App, server *remote.Flags) *cobra.Command {
	var format remote.Format
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens",
		Example: "muster token list",
		Args:    command.Args(cobra.NoArgs),
		RunE: server.Call(app, func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
			reply, err := apiv1.NewAccessServiceClient(conn).ListTokens(ctx, &apiv1.ListTokensRequest{})
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ROLE", "CREATED BY", "CREATED", "EXPIRES", "REVOKED", "TEAM"}}
			for _, t := range reply.GetTokens() {
				rows = append(rows, []string{
					t.GetName(),
					t.GetRole(),
					t.GetCreatedBy(),
					remote.TimeCell(t.GetCreatedAt()),
					remote.TimeCell(t.GetExpiresAt()),
					remote.TimeCell(t.GetRevokedAt()),
					t.GetTeam(),
				})
			}
			return format.Show(app.Stdout, reply, rows)
		}),
	}
	format.Bind(cmd.Flags())
	return cmd
}
