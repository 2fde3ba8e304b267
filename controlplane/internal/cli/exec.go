package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/yamlsrc"
	"github.com/musterfleet/muster/proto/value"
)

func (a *app) execCommand() *cobra.Command {
	flags := runFlags{adHoc: true}
	var name, arguments string
	cmd := &cobra.Command{
		Use: "exec PATTERN", Short: "Run one module on the hosts that match a pattern, as ansible does", Args: usage(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			session, err := a.open(cmd.Context(), &flags, nil)
			if err != nil {
				return err
			}
			defer session.Close()
			root, err := adHocPlaybook(args[0], name, arguments)
			if err != nil {
				return badInput(err)
			}
			dir, err := os.Getwd()
			if err != nil {
				return err
			}
			plan, err := session.Compiler.CompileText(root, dir)
			if err != nil {
				return badInput(err)
			}
			_, err = converge(cmd.Context(), session.Engine(), plan)
			return err
		},
	}
	flags.bind(cmd.Flags())
	cmd.Flags().StringVarP(&name, "module-name", "m", "command", "the module or action")
	cmd.Flags().StringVarP(&arguments, "args", "a", "", "its `ARGUMENTS`: key=value words, free text or JSON")
	return cmd
}

func adHocPlaybook(pattern, name, arguments string) (*yamlsrc.Node, error) {
	var args value.Value = value.Text(arguments)
	if parsed, err := value.ParseJSON([]byte(arguments)); err == nil && strings.HasPrefix(strings.TrimSpace(arguments), "{") {
		args = parsed
	}
	play := value.NewMap(3).Set("hosts", value.Text(pattern)).Set("gather_facts", value.Bool(false)).
		Set("tasks", value.List{value.NewMap(1).Set(name, args)})
	return yamlsrc.Parse(&source.File{Path: "the command line", Text: string(value.JSONFormat{}.Append(nil, value.List{play})), Confidential: true})
}
