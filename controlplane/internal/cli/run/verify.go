package run

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// VerifyCommand returns `muster verify`.
func VerifyCommand(app *command.App) *cobra.Command {
	var flags Flags
	cmd := &cobra.Command{
		Use:     "verify PLAYBOOK...",
		Short:   "Converge twice, and exit with 3 if the second pass updates anything",
		Example: "muster verify -i hosts.ini site.yml -l web1",
		Args:    command.Args(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			ctx := cmd.Context()
			if options := flags.Converge.Options; options.Check || options.WhyRun {
				return command.UsageError(cmd, errors.New(
					"verify is proof, so it must make real changes; for a prediction, use `muster run --why-run`"))
			}
			session, plan, err := prepare(ctx, app, &flags, playbooks, true)
			if err != nil {
				return err
			}
			defer session.Close()
			if _, err := Converge(ctx, session.Engine(), plan); err != nil {
				return err
			}
			session.Say(event.Notice, "SECOND PASS: nothing should change")
			if err := session.LoadInventory(ctx); err != nil {
				return BadInput(err)
			}
			offenders := &report.Offenders{}
			second := session.Engine()
			second.Options.Diff = true
			second.Sink = report.Fanout{second.Sink, offenders}
			verdict, err := Converge(ctx, second, plan)
			if verdict.Updated == 0 {
				return err
			}
			session.Say(event.Notice, "NOT CONVERGED\n\n%s", strings.Join(offenders.Describe(), "\n\n"))
			if err != nil {
				return err
			}
			return command.Exit(command.ExitChanges, nil)
		},
	}
	flags.Bind(cmd.Flags())
	return cmd
}
