package plugin

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/kit"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

func newCommand(app *command.App) *cobra.Command {
	var checkout string
	cmd := &cobra.Command{
		Use:     "new NAMESPACE.NAME [DIR]",
		Short:   "Make a Go module with an action, a test, a playbook and a copy of the SDK",
		Example: "muster plugin new acme.tools",
		Args:    command.Args(cobra.RangeArgs(1, 2)),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := argumentOr(args, 1, args[0])
			if err := kit.Scaffold(cmd.Context(), args[0], dir, checkout, displayOn(app)); err != nil {
				return err
			}
			return app.Print(fmt.Sprintf(
				"Made %s. Next:\n  cd %s\n  go test ./...\n  muster plugin install .\n  muster run playbook.yml\n",
				args[0], dir))
		},
	}
	cmd.Flags().StringVar(&checkout, "sdk", "", "use the SDK of the checkout at this `path`, and copy none")
	return cmd
}

func sdkCommand(app *command.App) *cobra.Command {
	return &cobra.Command{
		Use:     "sdk [DIR]",
		Short:   "Move a plugin's Go module to the SDK that this muster carries",
		Example: "muster plugin sdk acme.tools",
		Args:    command.Args(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := argumentOr(args, 0, ".")
			if err := kit.UpdateSDK(cmd.Context(), dir, displayOn(app)); err != nil {
				return err
			}
			return app.Print(fmt.Sprintf("%s holds the SDK of muster %s. Commit it with go.mod and go.sum.\n",
				filepath.Join(dir, kit.SDKDir), release.Version))
		},
	}
}

func protoCommand(app *command.App) *cobra.Command {
	return &cobra.Command{
		Use:     "proto [DIR]",
		Short:   "Write the wire protocol's .proto files, for a plugin in another language",
		Example: "muster plugin proto schemas",
		Args:    command.Args(cobra.MaximumNArgs(1)),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := argumentOr(args, 0, "proto")
			names, err := kit.WriteSchemas(dir)
			if err != nil {
				return err
			}
			var written strings.Builder
			for _, name := range names {
				fmt.Fprintln(&written, filepath.Join(dir, name))
			}
			return app.Print(written.String())
		},
	}
}
