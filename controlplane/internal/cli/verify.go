package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

func (a *app) verifyCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "verify PLAYBOOK...",
		Short: "Converge twice, and exit with 3 if the second pass updates anything",
		Args:  usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			ctx := cmd.Context()
			if options := flags.converge.options; options.Check || options.WhyRun {
				return usageError(cmd, errors.New(
					"verify is proof, so it must make real changes; for a prediction, use `muster run --why-run`"))
			}
			session, plan, err := a.prepare(ctx, &flags, playbooks, true)
			if err != nil {
				return err
			}
			defer session.Close()
			if _, err := converge(ctx, session.Engine(), plan); err != nil {
				return err
			}
			session.Say(event.Notice, "SECOND PASS: nothing should change")
			if err := session.LoadInventory(ctx); err != nil {
				return badInput(err)
			}
			offenders := &report.Offenders{}
			second := session.Engine()
			second.Options.Diff = true
			second.Sink = report.Fanout{second.Sink, offenders}
			verdict, err := converge(ctx, second, plan)
			if verdict.Updated == 0 {
				return err
			}
			session.Say(event.Notice, "NOT CONVERGED\n\n%s", strings.Join(offenders.Describe(), "\n\n"))
			if err != nil {
				return err
			}
			return exit{code: exitChanges}
		},
	}
	flags.bind(cmd.Flags())
	return cmd
}
