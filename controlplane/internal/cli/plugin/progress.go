package plugin

import (
	"os"

	"golang.org/x/term"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/controlplane/internal/report"
)

// displayOn shows progress on standard error, which leaves standard output to a command's answer.
func displayOn(app *command.App) *progress.Display {
	display := &progress.Display{
		Out:   app.Stderr,
		Clean: func(text string) string { return report.Neutralise(app.Secrets.Hide(text)) },
	}
	if file, ok := app.Stderr.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			display.Width = width
		}
	}
	return display
}
