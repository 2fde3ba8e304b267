// Package run has the commands that converge hosts, which are run, verify and exec, and the flags that others borrow.
package run

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
)

// Command returns `muster run`.
func Command(app *command.App) *cobra.Command {
	var f Flags
	var listing listFlags
	var detailedExitCode bool
	cmd := &cobra.Command{
		Use:   "run PLAYBOOK...",
		Short: "Converge hosts on playbooks, as ansible-playbook does",
		Example: "muster run -i hosts.ini site.yml\n" +
			"muster run -i hosts.ini site.yml --why-run\n" +
			"muster run -i hosts.ini site.yml -l web -e release=42 --become --diff",
		Args: command.Args(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			CollectLessOften()
			ctx := cmd.Context()
			session, plan, err := prepare(ctx, app, &f, playbooks, listing == listFlags{})
			if err != nil {
				return err
			}
			defer session.Close()
			if listing != (listFlags{}) {
				return listPlays(ctx, app, listing, session, plan, playbooks)
			}
			verdict, err := Converge(ctx, session.Engine(), plan)
			session.WriteRetryFile(playbooks[0], verdict)
			if err == nil && detailedExitCode && verdict.Updated > 0 {
				return command.Exit(command.ExitChanges, nil)
			}
			return err
		},
	}
	f.Bind(cmd.Flags())
	command.GroupFlags(cmd.Flags(), "Instead of running", listing.bind)
	command.GroupFlags(cmd.Flags(), modeGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.Converge.Options.Step, "step", false, "ask before each task")
		flags.BoolVar(&detailedExitCode, "detailed-exitcode", false, "exit with 3 when a resource changed, or would")
	})
	command.AllowAbbreviations(cmd.Flags())
	return cmd
}
