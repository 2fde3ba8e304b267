package template

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const noFetchHelp = "save a project without first fetching its repository"

// ApplyCommand returns `muster server apply`.
func ApplyCommand(app *command.App) *cobra.Command {
	t := &commands{App: app}
	var paths []string
	var check, noFetch bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update a running server's projects, groups, credentials and templates from YAML",
		Example: "muster server apply -f muster.yml --check\n" +
			"muster server apply -f muster.yml",
		Args: command.Args(func(cmd *cobra.Command, args []string) error {
			if len(paths) == 0 {
				return errors.ErrUnsupported
			}
			return cobra.NoArgs(cmd, args)
		}),
		RunE: t.call(func(ctx context.Context, api services, _ []string) error {
			reader := &manifest.Reader{
				Secret: app.Secrets.Add,
				Upload: func(path string, from *source.File) (string, error) {
					id, err := client.UploadDirectory(ctx, api.rollouts, manifest.Beside(from, path))
					return id, client.PlainStatus(err)
				},
			}
			for _, path := range paths {
				file, err := remote.ReadFileOrInput(app, path)
				if err == nil {
					err = reader.Read(file)
				}
				if err != nil {
					return command.Exit(command.ExitBadInput, err)
				}
			}
			if len(templates.Each(&reader.Definitions)) == 0 {
				return command.Exit(
					command.ExitBadInput,
					source.Errorf(source.Pos{}, "there is nothing to apply").
						WithHint("list some projects, groups, credentials or templates"))

			}
			request := &apiv1.ApplyDefinitionsRequest{Definitions: &reader.Definitions, Check: check, NoFetch: noFetch}
			err := t.apply(ctx, api, request)
			if status.Code(err) == codes.InvalidArgument {
				return command.Exit(command.ExitBadInput, reader.Locate(status.Convert(err).Message()))
			}
			return err
		}),
	}
	cmd.Flags().StringArrayVarP(&paths, "file", "f", nil, "a YAML `FILE`, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&check, "check", "C", false, "change no definition; report what would change")
	cmd.Flags().BoolVar(&noFetch, "no-fetch", false, noFetchHelp)
	t.server.Bind(cmd.Flags())
	t.format.Bind(cmd.Flags())
	return cmd
}
