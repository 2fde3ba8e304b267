package template

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// RotateKeyCommand returns `muster server rotate-key`.
func RotateKeyCommand(app *command.App) *cobra.Command {
	t := &commands{App: app}
	cmd := &cobra.Command{
		Use:     "rotate-key",
		Short:   "Have the running server encrypt all secrets under a new key, and destroy the old",
		Example: "muster server rotate-key",
		Args:    command.Args(cobra.NoArgs),
		RunE: t.call(func(ctx context.Context, api services, _ []string) error {
			reply, err := api.RotateKey(ctx, &apiv1.RotateKeyRequest{})
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply,
				[][]string{{fmt.Sprintf("secrets under the new key: %d", reply.GetSecrets())}})
		}),
	}
	t.server.Bind(cmd.Flags())
	t.format.Bind(cmd.Flags())
	return cmd
}
