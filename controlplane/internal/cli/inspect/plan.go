// Package inspect has the commands that read a project and contact no node: plan, lint, inventory and doc.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/compile/lookahead"
	"github.com/musterfleet/muster/controlplane/internal/compile/outline"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// staticFlags are those of the commands that contact no node.
type staticFlags struct {
	run.ProjectFlags
	format, connection string
}

func (f *staticFlags) bind(cmd *cobra.Command, formats ...string) {
	flags := cmd.Flags()
	flags.SetNormalizeFunc(command.OtherSpellings)
	f.Bind(flags)
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.format, "output", formats[0], "the `FORMAT`: one of "+strings.Join(formats, ", "))
	})
	// So that a run's command line can be planned as it is.
	command.GroupFlags(flags, run.HostsGroup, func(flags *pflag.FlagSet) {
		flags.StringVarP(&f.connection, "connection", "c", "", "the `TYPE` of connection that a run would use")
	})
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(formats, f.format) {
			return command.UsageError(cmd,
				fmt.Errorf("--output must be one of %s, not %q", strings.Join(formats, ", "), f.format))
		}
		return nil
	}
}

// lookAhead takes the connection and the become method as a run with these flags would.
func (f *staticFlags) lookAhead(ctx context.Context, session *runner.Session, plan *playbook.Plan) *lookahead.Findings {
	settings := session.Settings()
	e := session.Engine()
	e.Options.Login.Kind = transport.Kind(cmp.Or(f.connection, settings.Connection))
	e.Options.Become = task.Become{Enabled: settings.Become, Method: settings.BecomeMethod}
	e.Options.Gathering = engine.Gathering(settings.Gathering)
	return lookahead.Look(ctx, session.Compiler, e, plan)
}

// apartFrom drops the warnings that repeat each other, or one of the errors.
func apartFrom(err error, warnings []*source.Error) []*source.Error {
	errs := source.Distinct(source.Split(err))
	return source.Distinct(slices.Concat(errs, warnings))[len(errs):]
}

// PlanCommand returns `muster plan`.
func PlanCommand(app *command.App) *cobra.Command {
	var flags staticFlags
	var graph bool
	cmd := &cobra.Command{
		Use:   "plan PLAYBOOK...",
		Short: "Compile playbooks and list their resources, contacting no node",
		Example: "muster plan -i hosts.ini site.yml\n" +
			"muster plan -i hosts.ini site.yml --graph",
		Args: command.Args(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			session, err := run.OpenStatic(cmd.Context(), app, &flags.ProjectFlags, playbooks)
			if err != nil {
				return err
			}
			defer session.Close()
			plan, err := session.Compile()
			err = cmp.Or(err, session.CheckChosenPlugins())
			ahead := flags.lookAhead(cmd.Context(), session, plan)
			err = errors.Join(err, ahead.Err())
			warnings := slices.Concat(plan.Warnings, ahead.Warnings, variableFaults(session.Compiler, plan))
			warnings = apartFrom(err, warnings)
			for _, warning := range warnings {
				session.Say(event.Warning, "%s", source.Explain(warning, app.Secrets.Hide))
			}
			if err != nil {
				err = run.BadInput(err)
				if !plan.Whole {
					return err
				}
			}
			described := outline.New(cmd.Context(), session.Engine(), plan, ahead, warnings)
			switch {
			case graph && flags.format == "json":
				return command.UsageError(cmd, errors.New("--graph and --output json exclude each other"))
			case graph:
				return cmp.Or(app.Print(described.Mermaid()), err)
			case flags.format == "json":
				return cmp.Or(app.PrintJSON(described), err)
			}
			return cmp.Or(app.Print(described.Text()), err)
		},
	}
	flags.bind(cmd, "text", "json")
	command.GroupFlags(cmd.Flags(), command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&graph, "graph", false, "draw the plan in Mermaid")
	})
	return cmd
}

// variableFaults parses the templates in variables, which a run does only for those that it reads.
func variableFaults(compiler *playbook.Compiler, plan *playbook.Plan) (faults []*source.Error) {
	for _, root := range slices.Concat(plan.Variables, compiler.Files.VarsRead()) {
		playbook.EachTemplate(compiler.Files.Decoder().Value(root), func(template playbook.Analysable) {
			faults = append(faults, compiler.Check(template)...)
		})
	}
	return source.Distinct(faults)
}
