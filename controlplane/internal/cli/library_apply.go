package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (a *app) applyCommand() *cobra.Command {
	l := &libraryCommands{rolloutCommands: &rolloutCommands{app: a}}
	var paths []string
	var check bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update a running server's projects, groups, credentials and templates from YAML",
		Args: usage(func(cmd *cobra.Command, args []string) error {
			if len(paths) == 0 {
				return errors.ErrUnsupported
			}
			return cobra.NoArgs(cmd, args)
		}),
		RunE: l.call(func(ctx context.Context, api libraryClient, _ []string) error {
			reader := &manifest.Reader{
				Secret: a.secrets.Add,
				Upload: func(path string, from *source.File) (string, error) {
					id, err := uploadDirectory(ctx, api.rollouts, manifest.Beside(from, path))
					return id, plainStatus(err)
				},
			}
			for _, path := range paths {
				file, err := a.readFileOrInput(path)
				if err == nil {
					err = reader.Read(file)
				}
				if err != nil {
					return exit{exitBadInput, err}
				}
			}
			if len(templates.Each(&reader.Definitions)) == 0 {
				return exit{
					exitBadInput,
					source.Errorf(source.Pos{}, "there is nothing to apply").
						WithHint("list some projects, groups, credentials or templates"),
				}
			}
			err := l.apply(ctx, api, &apiv1.ApplyDefinitionsRequest{Definitions: &reader.Definitions, Check: check})
			if status.Code(err) == codes.InvalidArgument {
				return exit{exitBadInput, reader.Locate(status.Convert(err).Message())}
			}
			return err
		}),
	}
	cmd.Flags().StringArrayVarP(&paths, "file", "f", nil, "a YAML `FILE`, or - for standard input; may be repeated")
	cmd.Flags().BoolVarP(&check, "check", "C", false, "change no definition; report what would change")
	l.client.bind(cmd.Flags())
	l.format.bind(cmd.Flags())
	return cmd
}

func (a *app) readFileOrInput(path string) (*source.File, error) {
	if path != "-" {
		return source.Read(path)
	}
	data, err := source.ReadAll("standard input", a.stdin)
	if err != nil {
		return nil, err
	}
	return source.NewFile("standard input", data)
}

func uploadDirectory(ctx context.Context, api rolloutClient, dir string) (id string, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	archive, err := (&snapshot.Packer{Root: root, Skip: staysBehind}).Pack()
	if err != nil {
		return "", err
	}
	return upload(ctx, api, archive)
}
