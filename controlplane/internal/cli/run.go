package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/crew"
)

// runFlags are those of every command that converges.
type runFlags struct {
	project  projectFlags
	converge convergeFlags
	output   outputFlags

	adHoc, oneLine, flushCache bool
}

func (f *runFlags) bind(flags *pflag.FlagSet) {
	f.bindRun(flags)
	f.output.bind(flags)
	flags.BoolVar(&f.flushCache, "flush-cache", false, "forget the cached facts of the inventory's hosts")
}

// bindRun leaves out where the events go.
func (f *runFlags) bindRun(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(otherSpellings)
	f.project.bind(flags)
	f.converge.bind(flags)
	if !f.adHoc {
		flags.BoolVar(&f.converge.options.ForceHandlers, "force-handlers", false,
			"run notified handlers on failed hosts too")
		flags.StringVar(&f.converge.options.StartAtTask, "start-at-task", "",
			"skip the tasks before the one with this `NAME`")
	}
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	var listing listFlags
	var detailedExitCode bool
	cmd := &cobra.Command{
		Use:   "run PLAYBOOK...",
		Short: "Converge hosts on playbooks, as ansible-playbook does",
		Args:  usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			ctx := cmd.Context()
			session, plan, err := a.prepare(ctx, &flags, playbooks, listing == listFlags{})
			if err != nil {
				return err
			}
			defer session.Close()
			if listing != (listFlags{}) {
				return a.list(ctx, listing, session, plan, playbooks)
			}
			verdict, err := converge(ctx, session.Engine(), plan)
			writeRetryFile(session, playbooks[0], verdict)
			if err == nil && detailedExitCode && verdict.Updated > 0 {
				return exit{code: exitChanges}
			}
			return err
		},
	}
	flags.bind(cmd.Flags())
	listing.bind(cmd.Flags())
	cmd.Flags().BoolVar(&detailedExitCode, "detailed-exitcode", false, "exit with 3 when a resource changed, or would")
	cmd.Flags().BoolVar(&flags.converge.options.Step, "step", false, "ask before each task")
	allowAbbreviations(cmd.Flags())
	return cmd
}

// open readies a session that can reach nodes, with its inventory.
func (a *app) open(ctx context.Context, flags *runFlags, playbooks []string) (*runner.Session, error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	verbosity := max(flags.project.verbosity, settings.Verbosity)
	a.answersPiped = flags.converge.options.Step
	shown := report.Options{
		Verbosity: verbosity,
		Reasons:   flags.converge.options.WhyRun,
		AdHoc:     flags.adHoc,
		OneLine:   flags.oneLine,
	}
	if err := a.openSinks(&flags.output, settings, shown); err != nil {
		return nil, err
	}
	request, err := a.request(ctx, &flags.project, settings, playbooks)
	if err != nil {
		return nil, err
	}
	request.Options, err = a.options(ctx, &flags.converge, settings)
	if err != nil {
		return nil, err
	}
	request.FactCache, err = factCache(settings.FactCache, request)
	if err != nil {
		return nil, err
	}
	request.Verbosity = verbosity
	request.WantValues = flags.output.wantsValues() || flags.adHoc
	session, err := a.openProject(ctx, request, settings)
	if err == nil && flags.flushCache {
		if err = flushFacts(session); err != nil {
			session.Close()
		}
	}
	return session, err
}

func (a *app) openProject(
	ctx context.Context, request runner.Request, settings *config.Settings,
) (*runner.Session, error) {
	session, err := runner.Open(a.linked, request)
	if err == nil {
		err = session.LoadInventory(ctx)
	}
	if err != nil {
		session.Close()
		return nil, badInput(err)
	}
	if settings.Ignored != nil {
		session.Say(event.Detail, "settings that muster ignores: %s", strings.Join(settings.Ignored, ", "))
	}
	return session, nil
}

// prepare opens a session and compiles the playbooks.
func (a *app) prepare(
	ctx context.Context, flags *runFlags, playbooks []string, toRun bool,
) (*runner.Session, *playbook.Plan, error) {
	session, err := a.open(ctx, flags, playbooks)
	if err != nil {
		return nil, nil, err
	}
	if toRun {
		session.Anticipate(ctx)
	}
	plan, err := session.Compile()
	if err != nil {
		session.Close()
		return nil, nil, badInput(err)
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

// badInput gives a fault in a file its exit code. One that is missing or locked is an ordinary error.
func badInput(err error) error {
	_, placed := errors.AsType[*source.Error](err)
	_, locked := errors.AsType[*project.DecryptError](err)
	if placed && !locked {
		return exit{exitBadInput, err}
	}
	return err
}

// converge runs a plan, and turns anything but success into an exit.
func converge(ctx context.Context, e engine.Engine, plan *playbook.Plan) (engine.Verdict, error) {
	if !e.Secrets.Expecting() { // Vaults that are being decrypted need every processor.
		e.Narrow = crew.NewNarrow()
	}
	defer e.Narrow.Widen()
	verdict, err := e.Run(ctx, plan)
	switch {
	case verdict.Interrupted:
		err = exit{code: exitInterrupted}
	case errors.Is(err, engine.ErrQuit):
		err = exit{exitInterrupted, err}
	case err != nil:
		err = badInput(err)
	case verdict.Unreachable:
		err = exit{code: exitUnreachable}
	case verdict.Failed:
		err = exit{code: exitFailed}
	}
	return verdict, err
}
