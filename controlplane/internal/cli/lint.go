package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/compile/lint"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

func (a *app) lintCommand() *cobra.Command {
	var flags staticFlags
	cmd := &cobra.Command{
		Use:   "lint PLAYBOOK...",
		Short: "Find what keeps playbooks from converging or lets their secrets out",
		Args:  usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			session, err := a.openStatic(cmd.Context(), &flags.projectFlags, playbooks)
			if err != nil {
				return err
			}
			defer session.Close()
			plan, faults := session.Compile()
			if len(plan.Plays) == 0 {
				return badInput(faults)
			}
			for _, play := range plan.Plays {
				if err := session.Inventory.AddPlaybookDir(play.Dir); err != nil {
					return badInput(err)
				}
			}
			findings := lint.Run(session.Compiler, plan, source.Split(faults))
			switch flags.format {
			case "json":
				err = printJSON(a, findings)
			case "sarif":
				_, err = fmt.Fprint(a.stdout, lint.SARIF(findings))
			default:
				err = a.print(lint.Text(findings))
			}
			if err == nil && len(findings) > 0 {
				return exit{code: exitFindings}
			}
			return err
		},
	}
	flags.bind(cmd, "text", "json", "sarif")
	return cmd
}
