package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (a *app) tokenCommand() *cobra.Command {
	var client clientFlags
	cmd := commandGroup(
		"token",
		"Manage a server's API tokens",
		a.tokenCreateCommand(&client),
		a.tokenListCommand(&client),
		&cobra.Command{
			Use: "revoke NAME", Short: "Revoke a token, and end its streams", Args: usage(cobra.ExactArgs(1)),
			RunE: a.withServer(&client, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
				_, err := apiv1.NewAccessServiceClient(conn).RevokeToken(ctx, &apiv1.RevokeTokenRequest{Name: args[0]})
				if err == nil {
					fmt.Fprintln(a.stdout, "revoked", args[0])
				}
				return err
			}),
		},
	)
	client.bind(cmd.PersistentFlags())
	return cmd
}

func (a *app) tokenCreateCommand(client *clientFlags) *cobra.Command {
	var request apiv1.CreateTokenRequest
	var lifetime span
	var format replyFormat
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a token, and show it this once", Args: usage(cobra.ExactArgs(1)),
		RunE: a.withServer(client, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
			request.Name = args[0]
			if lifetime > 0 {
				request.Lifetime = lifetime.proto()
			}
			reply, err := apiv1.NewAccessServiceClient(conn).CreateToken(ctx, &request)
			if err != nil {
				return err
			}
			return a.showReply(&format, reply, [][]string{{reply.GetSecret()}})
		}),
	}
	cmd.Flags().StringVar(&request.Role, "role", "viewer", "viewer, operator or admin")
	cmd.Flags().Var(&lifetime, "ttl", "how long it lasts (default: until it is revoked)")
	format.bind(cmd.Flags())
	return cmd
}

func (a *app) tokenListCommand(client *clientFlags) *cobra.Command {
	var format replyFormat
	cmd := &cobra.Command{
		Use: "list", Short: "List the tokens", Args: usage(cobra.NoArgs),
		RunE: a.withServer(client, func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
			reply, err := apiv1.NewAccessServiceClient(conn).ListTokens(ctx, &apiv1.ListTokensRequest{})
			if err != nil {
				return err
			}
			rows := [][]string{{"NAME", "ROLE", "CREATED BY", "CREATED", "EXPIRES", "REVOKED"}}
			for _, t := range reply.GetTokens() {
				rows = append(rows, []string{
					t.GetName(),
					t.GetRole(),
					t.GetCreatedBy(),
					timeCell(t.GetCreatedAt()),
					timeCell(t.GetExpiresAt()),
					timeCell(t.GetRevokedAt()),
				})
			}
			return a.showReply(&format, reply, rows)
		}),
	}
	format.bind(cmd.Flags())
	return cmd
}
