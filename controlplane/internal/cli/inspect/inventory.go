package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

type inventoryFlags struct {
	run.ProjectFlags
	list, graph, vars, export, yaml bool
	host, playbookDir, output       string
}

// InventoryCommand returns `muster inventory`.
func InventoryCommand(app *command.App) *cobra.Command {
	var f inventoryFlags
	cmd := &cobra.Command{
		Use:   "inventory --list | --graph [GROUP] | --host NAME",
		Short: "Show an inventory, as ansible-inventory does",
		Example: "muster inventory -i hosts.ini --graph\n" +
			"muster inventory -i hosts.ini --host web1",
		Args: command.Args(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !f.list && !f.graph && f.host == "" || len(args) > 0 && !f.graph || f.Limit != "" && !f.list {
				return command.UsageError(cmd,
					errors.New("give --list, which takes --limit; --graph, which takes a group; or --host"))
			}
			session, err := run.OpenStatic(cmd.Context(), app, &f.ProjectFlags, nil)
			if err != nil {
				return err
			}
			defer session.Close()
			f.export = f.export || session.Settings().ExportInventory
			if dir := cmp.Or(f.playbookDir, session.Settings().PlaybookDir); dir != "" {
				session.Compiler.Bridge.Add(dir)
				if err := session.Inventory.UsePlaybookDir(dir); err != nil {
					return run.BadInput(err)
				}
			}
			text, err := describeInventory(app, session, &f, cmp.Or(append(args, "all")...))
			text = report.Neutralise(text)
			if err == nil && f.output != "" {
				return os.WriteFile(f.output, []byte(text), 0o666)
			}
			_, lost := io.WriteString(app.Stdout, text)
			return cmp.Or(err, lost)
		},
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(command.OtherSpellings)
	command.GroupFlags(flags, "What to show", func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.list, "list", false, "print all groups, hosts and variables as JSON")
		flags.BoolVar(&f.graph, "graph", false, "draw the groups as a tree")
		flags.StringVar(&f.host, "host", "", "print the variables of the host with this `NAME`")
		flags.BoolVar(&f.vars, "vars", false, "add variables to the graph")
		flags.BoolVar(&f.export, "export", false, "leave variables with the groups that have them")
	})
	f.BindInventory(flags)
	command.GroupFlags(flags, run.HostsGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVarP(&f.ExtraVars, "extra-vars", "e", nil, "`VARS` for constructed sources that ask for them")
		flags.StringVar(&f.playbookDir, "playbook-dir", "",
			"also read the group_vars and host_vars in this `DIRECTORY`")
	})
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&f.yaml, "yaml", "y", false, "write YAML")
		flags.StringVar(&f.output, "output", "", "write to this `FILE`")
	})
	cmd.MarkFlagsMutuallyExclusive("list", "graph", "host")
	return cmd
}

func describeInventory(app *command.App, session *runner.Session, f *inventoryFlags, group string) (string, error) {
	inv := session.Inventory
	masked := func(variables *value.Map) *value.Map {
		task.RegisterPasswordsIn(app.Secrets, variables)
		return app.Secrets.Value(playbook.AsWritten(variables)).Get().(*value.Map)
	}
	hosts, err := inv.Hosts(cmp.Or(session.Engine().Options.Limit, "all"))
	if err != nil {
		return "", err
	}
	shown := map[*inventory.Host]bool{}
	for _, h := range hosts {
		shown[h] = true
	}
	description := inventory.Description{Export: f.export, Shown: func(h *inventory.Host) bool { return shown[h] }}
	var document *value.Map
	switch host, known := inv.Host(f.host); {
	case f.graph && f.vars:
		masked(description.List(inv)) // A password is hidden wherever it turns up, before its own line too.
		tree, err := description.Graph(inv, group, masked)
		return app.Secrets.Name(tree).String(), err
	case f.graph:
		tree, err := description.Graph(inv, group, nil)
		return app.Secrets.Name(tree).String(), err
	case f.list && f.yaml:
		document = description.Tree(inv)
	case f.list:
		document = description.List(inv)
	case !known:
		return "", fmt.Errorf("the inventory has no host %q", f.host)
	default:
		document = description.Vars(host)
	}
	if f.yaml {
		return yaml.Format{Flow: yaml.FlowNever, SortKeys: true}.Emit(masked(document)), nil
	}
	listed := masked(document)
	if f.list {
		listed = withMembers(app, listed, document)
	}
	written := value.MapLeaves(listed, func(leaf value.Value) value.Value {
		if date, isDate := leaf.(yaml.Timestamp); isDate {
			return value.Text(date.ISO("T"))
		}
		return leaf
	})
	return string(value.JSONFormat{Multiline: true, Indent: "    ", SortKeys: true}.Append(nil, written)) + "\n", nil
}

// withMembers gives the groups of a masked list their hosts and children, masked as the names that they are.
func withMembers(app *command.App, masked, list *value.Map) *value.Map {
	masked = masked.Clone()
	for group := range masked.Clone().All() {
		for _, key := range []string{"hosts", "children"} {
			members, listed := list.Map(group).Get(key)
			if !listed {
				continue
			}
			var names []string
			value.EachScalar(members, func(name string) { names = append(names, app.Secrets.Host(name).String()) })
			masked.Set(group, masked.Map(group).Clone().Set(key, value.Texts(names)))
		}
	}
	return masked
}
