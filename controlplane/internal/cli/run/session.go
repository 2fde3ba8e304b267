package run

import (
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// Open readies a session that can reach nodes, with its inventory.
func Open(ctx context.Context, app *command.App, flags *Flags, playbooks []string) (*runner.Session, error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	verbosity := max(flags.project.verbosity, settings.Verbosity)
	app.AnswersPiped = flags.Converge.Options.Step
	shown := report.Options{
		Verbosity: verbosity,
		Reasons:   flags.Converge.Options.WhyRun,
		AdHoc:     flags.adHoc,
		OneLine:   flags.oneLine,
	}
	if flags.adHoc && !settings.Plugins.AdHocCallbacks || flags.output.format != "text" {
		settings.Plugins.Stdout = ""
	}
	if err := openSinks(app, &flags.output, settings, shown); err != nil {
		return nil, err
	}
	request, err := newRequest(ctx, app, &flags.project, settings, playbooks)
	if err != nil {
		return nil, err
	}
	request.Options, err = engineOptions(ctx, app, &flags.Converge, settings)
	if err != nil {
		return nil, err
	}
	request.StdoutCallback = settings.Plugins.PythonStdout()
	request.FlushCaches = flags.flushCache
	request.Verbosity = verbosity
	request.WantValues = flags.output.wantsValues() || flags.adHoc
	session, err := openProject(ctx, app, request, settings)
	if err != nil {
		return nil, err
	}
	err = session.OpenFactCache(ctx)
	if err == nil && flags.flushCache {
		err = session.FlushFacts()
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

func openProject(
	ctx context.Context, app *command.App, request runner.Request, settings *config.Settings,
) (*runner.Session, error) {
	session, err := runner.Open(app.Linked, request)
	if err == nil {
		err = session.LoadInventory(ctx)
	}
	if err != nil {
		session.Close()
		return nil, BadInput(err)
	}
	if settings.Ignored != nil {
		session.Say(event.Detail, "settings that muster ignores: %s", strings.Join(settings.Ignored, ", "))
	}
	return session, nil
}

// prepare opens a session and compiles the playbooks.
func prepare(
	ctx context.Context, app *command.App, flags *Flags, playbooks []string, toRun bool,
) (*runner.Session, *playbook.Plan, error) {
	session, err := Open(ctx, app, flags, playbooks)
	if err != nil {
		return nil, nil, err
	}
	if toRun {
		session.StartLocalExecutorEarly(ctx)
	}
	plan, err := session.Compile()
	if err == nil && toRun {
		err = session.StartCallbacks(ctx)
	}
	if err != nil {
		session.Close()
		return nil, nil, BadInput(err)
	}
	for _, warning := range plan.Warnings {
		if errors.Is(warning, catalog.ErrDeprecated) {
			session.Say(event.Warning, "%s", warning)
		} else {
			session.Say(event.Detail, "if reached, this will fail: %s", warning)
		}
	}
	return session, plan, nil
}

// BadInput gives a fault in a file its exit code. One that is missing or locked is an ordinary error.
func BadInput(err error) error {
	_, placed := errors.AsType[*source.Error](err)
	_, locked := errors.AsType[*project.DecryptError](err)
	if placed && !locked {
		return command.Exit(command.ExitBadInput, err)
	}
	return err
}

// Converge runs a plan, and turns anything but success into an exit.
func Converge(ctx context.Context, e engine.Engine, plan *playbook.Plan) (engine.Verdict, error) {
	verdict, err := e.Run(ctx, plan)
	switch {
	case verdict.Interrupted:
		err = command.Exit(command.ExitInterrupted, nil)
	case errors.Is(err, engine.ErrQuit):
		err = command.Exit(command.ExitInterrupted, err)
	case err != nil:
		err = BadInput(err)
	case verdict.Unreachable:
		err = command.Exit(command.ExitUnreachable, nil)
	case verdict.Failed:
		err = command.Exit(command.ExitFailed, nil)
	}
	return verdict, err
}

// OpenStatic readies a session that contacts no node, and keeps its warnings off standard output.
func OpenStatic(
	ctx context.Context, app *command.App, flags *ProjectFlags, playbooks []string,
) (*runner.Session, error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	app.Sink = &report.Terminal{Out: app.Stderr, Err: app.Stderr, Options: report.Options{Verbosity: flags.verbosity}}
	request, err := newRequest(ctx, app, flags, settings, playbooks)
	if err != nil {
		return nil, err
	}
	return openProject(ctx, app, request, settings)
}
