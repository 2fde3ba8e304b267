// Package cli is muster's command line. Each package beneath it has a family of commands, which read their flags, call
// the runner or the client, and print the answer.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/mask"
)

// Main runs the command line in args, the program's name first, and returns the exit code.
func Main(linked runner.Linked, args []string) int {
	app := &command.App{
		Linked:  linked,
		Stdin:   os.Stdin,
		Stdout:  os.Stdout,
		Stderr:  os.Stderr,
		Secrets: mask.NewSet(),
		Batched: &report.BatchWriter{Out: os.Stdout},
	}
	app.Sink = &report.Terminal{Out: app.Stdout, Err: app.Stderr}
	args, err := asLinked(app, args)
	if args == nil {
		return conclude(context.Background(), app, err)
	}
	// The first signal asks for an orderly end, and a second one ends the process.
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := rootCommand(app, args)
	root.SetArgs(args)
	code := conclude(ctx, app, root.ExecuteContext(ctx))
	app.Batched.Flush() // A finisher may write to /dev/stdout.
	for _, finish := range app.Finishers {
		code = max(code, conclude(ctx, app, finish()))
	}
	app.Batched.Flush()
	return code
}

func conclude(ctx context.Context, app *command.App, err error) int {
	if err == nil {
		return 0
	}
	end, ok := errors.AsType[command.Error](err)
	if !ok {
		end = command.Error{Code: command.ExitError, Err: err}
	}
	if ctx.Err() != nil && end.Err != nil {
		end = command.Error{Code: command.ExitInterrupted, Err: errors.New("interrupted")}
	}
	if end.Err != nil {
		explained := source.Explain(end.Err, app.Secrets.Hide)
		app.Sink.Emit(event.Message{Level: event.Error, Text: app.Secrets.Text(explained)})
	}
	return end.Code
}
