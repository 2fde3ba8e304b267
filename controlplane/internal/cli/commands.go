package cli

import (
	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/access"
	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/galaxy"
	"github.com/musterfleet/muster/controlplane/internal/cli/inspect"
	"github.com/musterfleet/muster/controlplane/internal/cli/node"
	"github.com/musterfleet/muster/controlplane/internal/cli/plugin"
	"github.com/musterfleet/muster/controlplane/internal/cli/pull"
	"github.com/musterfleet/muster/controlplane/internal/cli/rollout"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/cli/server"
	"github.com/musterfleet/muster/controlplane/internal/cli/template"
	"github.com/musterfleet/muster/controlplane/internal/cli/vault"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

// topCommand is one that follows `muster` directly. Its name is known before it is built.
type topCommand struct {
	name  string
	build func(*command.App) *cobra.Command
}

const aboutHeading = "About muster"

// topCommands are in the order of `muster --help`.
var topCommands = []struct {
	heading  string
	commands []topCommand
}{
	{"Run playbooks from this machine", []topCommand{
		{"run", run.Command},
		{"verify", run.VerifyCommand},
		{"exec", run.ExecCommand},
		{"pull", pull.Command},
	}},
	{"Look at a project, contacting no host", []topCommand{
		{"plan", inspect.PlanCommand},
		{"lint", inspect.LintCommand},
		{"inventory", inspect.InventoryCommand},
		{"doc", inspect.DocCommand},
	}},
	{"Keep secrets", []topCommand{
		{"vault", vault.Command},
		{"mask", vault.MaskCommand},
	}},
	{"Add to a project", []topCommand{
		{"galaxy", galaxy.Command},
		{"plugin", plugin.Command},
	}},
	{"Change a fleet through a server", []topCommand{
		{"server", server.Command},
		{"node", node.Command},
		{"rollout", rollout.Command},
	}},
	{"Keep task templates on a server", []topCommand{
		{"template", template.Command},
		{"project", template.ProjectCommand},
		{"group", template.GroupCommand},
		{"credential", template.CredentialCommand},
	}},
	{"Control who may use a server", []topCommand{
		{"team", access.TeamCommand},
		{"token", access.TokenCommand},
		{"user", access.UserCommand},
		{"audit", access.AuditCommand},
	}},
	{aboutHeading, []topCommand{
		{"version", versionCommand},
	}},
}

// rootCommand builds only the command that args name, to start sooner. Help, completion and mistakes get them all.
func rootCommand(app *command.App, args []string) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "muster COMMAND",
		Short: "muster runs Ansible playbooks fast, keeps their secrets out of the output, " +
			"and proves that they converge.",
		Example: "muster plan -i hosts.ini site.yml\n" +
			"muster run -i hosts.ini site.yml --why-run\n" +
			"muster rollout start site.yml --waves 1,10%,100% --follow",
		Version:       release.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetUsageFunc(command.WriteUsage)
	root.SetFlagErrorFunc(command.FlagError)
	command.RefuseUnknown(root)
	if named := findTopCommand(args); named != nil {
		root.AddCommand(named.build(app))
		root.CompletionOptions.DisableDefaultCmd = true
		return root
	}
	for _, group := range topCommands {
		var commands []*cobra.Command
		for _, top := range group.commands {
			commands = append(commands, top.build(app))
		}
		command.GroupCommands(root, group.heading, commands...)
	}
	root.AddCommand(server.WorkerCommand(app))
	offerCompletions(app, root)
	addCobraCommands(root)
	return root
}

func findTopCommand(args []string) *topCommand {
	if len(args) == 0 {
		return nil
	}
	name := args[0]
	if len(args) == 1 && name == "--version" {
		name = "version"
	}
	for _, group := range topCommands {
		for _, top := range group.commands {
			if top.name == name {
				return &top
			}
		}
	}
	return nil
}

// addCobraCommands adds help and completion, and gives them the examples that cobra does not.
func addCobraCommands(root *cobra.Command) {
	root.SetHelpCommandGroupID(aboutHeading)
	root.SetCompletionCommandGroupID(aboutHeading)
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Short = "Describe a command"
			cmd.Example = "muster help rollout start"
		case "completion":
			cmd.Short = "Print the script with which a shell completes muster's commands"
			command.RefuseUnknown(cmd)
			for _, shell := range cmd.Commands() {
				shell.Example = shell.CommandPath() + " > muster." + shell.Name()
			}
		}
	}
}

func versionCommand(app *command.App) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the version of muster",
		Example: "muster version",
		Args:    command.Args(cobra.NoArgs),
		RunE: func(*cobra.Command, []string) error {
			return app.Print("muster version " + release.Version + "\n")
		},
	}
}
