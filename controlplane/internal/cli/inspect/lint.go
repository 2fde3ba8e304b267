package inspect

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/compile/lint"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// LintCommand returns `muster lint`.
func LintCommand(app *command.App) *cobra.Command {
	var flags staticFlags
	cmd := &cobra.Command{
		Use:   "lint PLAYBOOK...",
		Short: "Find what keeps playbooks from converging or lets their secrets out",
		Example: "muster lint site.yml\n" +
			"muster lint -i hosts.ini site.yml --output sarif",
		Args: command.Args(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			session, err := run.OpenStatic(cmd.Context(), app, &flags.ProjectFlags, playbooks)
			if err != nil {
				return err
			}
			defer session.Close()
			plan, faults := session.Compile()
			if len(plan.Plays) == 0 {
				return run.BadInput(faults)
			}
			for _, play := range plan.Plays {
				if err := session.Inventory.UsePlaybookDir(play.Dir); err != nil {
					return run.BadInput(err)
				}
			}
			ahead := flags.lookAhead(cmd.Context(), session, plan)
			findings := lint.Run(session.Compiler, plan, ahead, append(source.Split(faults), ahead.Errors...))
			switch flags.format {
			case "json":
				err = app.PrintJSON(findings)
			case "sarif":
				_, err = fmt.Fprint(app.Stdout, lint.SARIF(findings))
			default:
				err = app.Print(lint.Text(findings))
			}
			if err == nil && len(findings) > 0 {
				return command.Exit(command.ExitFindings, nil)
			}
			return err
		},
	}
	flags.bind(cmd, "text", "json", "sarif")
	return cmd
}
