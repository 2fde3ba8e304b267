package server

import (
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
)

// WorkerCommand returns the hidden command by which a server starts a rollout's worker.
func WorkerCommand(app *command.App) *cobra.Command {
	return &cobra.Command{
		Use:    rollout.WorkerCommand,
		Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			run.CollectLessOften()
			return worker.Run(app.Linked)
		},
	}
}
