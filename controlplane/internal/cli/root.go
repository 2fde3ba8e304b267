// Package cli is muster's command line: flags in, calls out.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/cli/access"
	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/galaxy"
	"github.com/musterfleet/muster/controlplane/internal/cli/inspect"
	"github.com/musterfleet/muster/controlplane/internal/cli/node"
	"github.com/musterfleet/muster/controlplane/internal/cli/plugin"
	"github.com/musterfleet/muster/controlplane/internal/cli/rollout"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/cli/server"
	"github.com/musterfleet/muster/controlplane/internal/cli/template"
	"github.com/musterfleet/muster/controlplane/internal/cli/vault"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/release"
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
		Burst:   &report.Burst{Out: os.Stdout},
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

	root := rootCommand(app)
	root.SetArgs(args)
	code := conclude(ctx, app, root.ExecuteContext(ctx))
	app.Burst.Flush() // A finisher may write to /dev/stdout.
	for _, finish := range app.Finishers {
		code = max(code, conclude(ctx, app, finish()))
	}
	app.Burst.Flush()
	return code
}

func rootCommand(app *command.App) *cobra.Command {
	root := &cobra.Command{
		Use:           "muster",
		Version:       release.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		Short:         "muster runs Ansible playbooks fast, keeps their secrets out of the output, and proves that they converge.",
	}
	root.SetFlagErrorFunc(command.FlagError)
	command.RefuseUnknown(root)
	root.AddCommand(
		run.Command(app),
		run.VerifyCommand(app),
		run.ExecCommand(app),
		inspect.PlanCommand(app),
		inspect.LintCommand(app),
		inspect.DocCommand(app),
		inspect.InventoryCommand(app),
		galaxy.Command(app),
		plugin.Command(app),
		vault.Command(app),
		vault.MaskCommand(app),
		server.Command(app),
		node.Command(app),
		rollout.Command(app),
		server.WorkerCommand(app),
		access.TokenCommand(app),
		access.AuditCommand(app),
		template.TemplateCommand(app),
		template.ProjectCommand(app),
		template.GroupCommand(app),
		template.CredentialCommand(app),
		access.UserCommand(app),
	)
	offerCompletions(app, root)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		command.RefuseUnknown(completion)
	}
	return root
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
		app.Sink.Emit(event.Message{Level: event.Error, Text: app.Secrets.Text(source.Explain(end.Err, app.Secrets.Hide))})
	}
	return end.Code
}
