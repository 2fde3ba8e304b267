package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/inventory"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

func (a *app) inventoryCommand() *cobra.Command {
	var flags projectFlags
	var list, graph bool
	var host, playbookDir string
	cmd := &cobra.Command{
		Use: "inventory --list | --graph [GROUP] | --host NAME", Short: "Show an inventory, as ansible-inventory does", Args: usage(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !list && !graph && host == "" || len(args) > 0 && !graph || flags.limit != "" && !list {
				return usageError(cmd, errors.New("give --list, which takes --limit; --graph, which takes a group; or --host"))
			}
			session, err := a.openStatic(cmd.Context(), &flags, nil)
			if err != nil {
				return err
			}
			defer session.Close()
			if playbookDir != "" {
				if err := session.Inventory.AddPlaybookDir(playbookDir); err != nil {
					return badInput(err)
				}
			}
			if graph {
				tree, err := session.Inventory.Graph(cmp.Or(append(args, "all")...))
				return cmp.Or(err, a.print(tree))
			}
			document, err := inventoryDocument(session, host)
			if err != nil {
				return err
			}
			engine := session.Engine()
			engine.RegisterPasswordsIn(document)
			text := value.JSONFormat{Multiline: true, Indent: "    ", SortKeys: true}.Append(nil, a.secrets.Value(playbook.AsWritten(document)).Get())
			_, err = io.WriteString(a.stdout, report.Neutralise(string(text))+"\n")
			return err
		},
	}
	cmd.Flags().SetNormalizeFunc(otherSpellings)
	flags.bindInventory(cmd.Flags())
	cmd.Flags().BoolVar(&list, "list", false, "print all groups, hosts and variables as JSON")
	cmd.Flags().BoolVar(&graph, "graph", false, "draw the groups as a tree")
	cmd.Flags().StringVar(&host, "host", "", "print the variables of the host with this `NAME`")
	cmd.Flags().StringVar(&playbookDir, "playbook-dir", "", "also read the group_vars and host_vars in this `DIRECTORY`")
	cmd.MarkFlagsMutuallyExclusive("list", "graph", "host")
	return cmd
}

func inventoryDocument(session *runner.Session, name string) (*value.Map, error) {
	if name != "" {
		host, ok := session.Inventory.Host(name)
		if !ok {
			return nil, fmt.Errorf("the inventory has no host %q", name)
		}
		return host.Vars(), nil
	}
	hosts, err := session.Inventory.Hosts(cmp.Or(session.Engine().Limit, "all"))
	shown := map[*inventory.Host]bool{}
	for _, h := range hosts {
		shown[h] = true
	}
	return session.Inventory.List(func(h *inventory.Host) bool { return shown[h] }), err
}
