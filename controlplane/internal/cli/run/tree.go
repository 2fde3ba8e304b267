package run

import (
	"fmt"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// withTree adds the directory of --tree to a sink, unless that is empty.
func withTree(app *command.App, sink event.Sink, dir string) (event.Sink, error) {
	if dir == "" {
		return sink, nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("--tree: %w", err)
	}
	tree := &report.Tree{Dir: dir}
	app.Finishers = append(app.Finishers, tree.Err)
	return report.Fanout{sink, tree}, nil
}
