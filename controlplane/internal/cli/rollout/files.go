package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

func (r *commands) files() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "files ID",
		Short: "List or download the files that a rollout wrote in its project, such as those of fetch",
		Example: "muster rollout files ID\n" +
			"muster rollout files ID --to fetched",
		Args: command.Args(cobra.ExactArgs(1)),
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("to") && dir == "" {
			return command.UsageError(cmd, errors.New("--to needs a directory"))
		}
		return nil
	}
	cmd.RunE = r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, args []string) error {
		files, err := client.ReadKeptFiles(ctx, api, args[0], dir)
		if err != nil {
			return err
		}
		return r.showFiles(args[0], dir, files)
	})
	cmd.Flags().StringVar(&dir, "to", "", "download them into this `DIR`, over any files of the same names")
	_ = cmd.MarkFlagDirname("to") // The flag exists.
	return cmd
}

func (r *commands) showFiles(id, dir string, files []client.KeptFile) error {
	if r.format.JSON {
		return r.showFilesAsJSON(files)
	}
	if len(files) == 0 {
		_, err := fmt.Fprintf(r.Stdout, "rollout %s has kept no files\n", id)
		return err
	}
	var bytes uint64
	rows := [][]string{{"MODE", "SIZE", "NAME"}}
	for _, file := range files {
		bytes += file.Size
		if file.Link != "" {
			rows = append(rows, []string{"link", "", file.Name + " -> " + file.Link})
		} else {
			rows = append(rows, []string{file.Mode, rolloutview.Size(file.Size), file.Name})
		}
	}
	if dir == "" {
		return remote.WriteTable(r.Stdout, rows)
	}
	_, err := fmt.Fprintf(r.Stdout, "wrote %s, in %s\n", rolloutview.Files(len(files), bytes), dir)
	return err
}

func (r *commands) showFilesAsJSON(files []client.KeptFile) error {
	text, err := json.Marshal(map[string][]client.KeptFile{"files": files})
	if err != nil {
		return err
	}
	listed, err := value.ParseJSON(text)
	if err != nil {
		return err
	}
	return remote.ShowValue(r.Stdout, listed)
}
