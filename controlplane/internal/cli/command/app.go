// Package command holds what all commands share: the terminal, prompts, exit codes, and the layout of help.
package command

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
)

// App is what every command shares.
type App struct {
	Linked         runner.Linked
	Stdin          *os.File
	Stdout, Stderr io.Writer
	Secrets        *mask.Set
	// Sink takes the error that ends a command. A command may replace it.
	Sink event.Sink
	// Fleet is set while a line of progress may be on the screen.
	Fleet *report.Fleet
	// Batched is the standard output of a run that nobody watches.
	Batched *report.BatchWriter
	// AnswersPiped takes answers from standard input even when it is no terminal.
	AnswersPiped bool
	// Finishers run last, after that error has been reported.
	Finishers []func() error
}

// Print writes text that is made of what users wrote, and is no event.
func (app *App) Print(text string) error {
	_, err := fmt.Fprint(app.Stdout, report.Neutralise(app.Secrets.Hide(text)))
	return err
}

// PrintJSON writes a document whose text has been masked already: masking JSON itself could break it.
func (app *App) PrintJSON(document any) error {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := fmt.Fprint(app.Stdout, report.Neutralise(out.String()))
	return err
}
