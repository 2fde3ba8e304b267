// Package plugin has the commands that make, check, pack, install and list plugins.
package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/install"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// Command returns `muster plugin`.
func Command(app *command.App) *cobra.Command {
	return command.Parent("plugin", "Make, check, pack, install and list plugins", newCommand(app), sdkCommand(app),
		protoCommand(app), checkCommand(app), packCommand(app), installCommand(app), listCommand(app))
}

// argumentOr returns the argument at index, if it was given.
func argumentOr(args []string, index int, otherwise string) string {
	if index < len(args) {
		return args[index]
	}
	return otherwise
}

func packCommand(app *command.App) *cobra.Command {
	var wanted []string
	var out string
	cmd := &cobra.Command{
		Use:     "pack [DIR]",
		Short:   "Build an archive of a plugin for several platforms",
		Example: "muster plugin pack acme.tools --platform linux-amd64,linux-arm64 -o dist",
		Args:    command.Args(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			platforms, err := bundle.ParsePlatforms(wanted)
			if err != nil {
				return command.UsageError(cmd, err)
			}
			path, err := install.Pack(cmd.Context(), argumentOr(args, 0, "."), out, platforms, displayOn(app))
			if err != nil {
				return err
			}
			return app.Print(path + "\n")
		},
	}
	cmd.Flags().StringSliceVar(&wanted, "platform", nil, "build for these `OS-ARCH` in place of the manifest's")
	cmd.Flags().StringVarP(&out, "output-dir", "o", ".", "write the archive to this `directory`")
	return cmd
}

func bindProject(cmd *cobra.Command, project *install.Project) {
	cmd.Flags().
		StringVarP(&project.Dir, "project", "p", ".", "the `directory` of the playbooks and of "+bundle.LockFile)
}

func installCommand(app *command.App) *cobra.Command {
	var wanted []string
	var project install.Project
	cmd := &cobra.Command{
		Use:   "install [DIR | ARCHIVE | GIT-URL[#REVISION]]",
		Args:  command.Args(cobra.MaximumNArgs(1)),
		Short: "Install a plugin and pin it in " + bundle.LockFile + ", or install all that is pinned there",
		Example: "muster plugin install ./acme.tools\n" +
			"muster plugin install",
		RunE: func(cmd *cobra.Command, args []string) error {
			platforms, err := bundle.ParsePlatforms(wanted)
			if err != nil || len(args) == 0 && len(platforms) > 0 {
				return command.UsageError(cmd, cmp.Or(err, errors.New("--platform needs a plugin to install")))
			}
			project.Progress = displayOn(app)
			installed := make([]install.Installed, 1)
			if len(args) == 0 {
				installed, err = project.Restore(cmd.Context())
			} else {
				// A git URL may hold a password.
				playbook.RegisterSecrets(&value.Schema{}, value.NewMap(1).Set("url", value.Text(args[0])), app.Secrets)
				installed[0], err = project.Install(cmd.Context(), args[0], platforms)
			}
			if err != nil {
				return err
			}
			if len(installed) == 0 {
				return command.UsageError(cmd,
					fmt.Errorf("no plugin is pinned in %s; name one to install", project.Dir))
			}
			return app.Print(listPlugins(installed))
		},
	}
	bindProject(cmd, &project)
	cmd.Flags().
		StringSliceVar(&wanted, "platform", nil,
			"build source code for these `OS-ARCH` too, for nodes that run its modules")
	return cmd
}

func listCommand(app *command.App) *cobra.Command {
	var project install.Project
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the plugins of a project, and verify them against " + bundle.LockFile,
		Example: "muster plugin list -p playbooks",
		Args:    command.Args(cobra.NoArgs),
		RunE: func(*cobra.Command, []string) error {
			installed, err := project.List()
			if err != nil {
				return err
			}
			bundled := fmt.Sprintf("%s %s (bundled)\n%s", app.Linked.Bundled.Name, release.Version,
				listOffers(app.Linked.Bundled.Describe()))
			faults := []error{app.Print(bundled + listPlugins(installed))}
			for _, plugin := range installed {
				faults = append(faults, plugin.Err)
			}
			return errors.Join(faults...)
		},
	}
	bindProject(cmd, &project)
	return cmd
}

func listPlugins(installed []install.Installed) string {
	var out strings.Builder
	for _, plugin := range installed {
		fmt.Fprintf(&out, "%s %s (%s) from %s\n", plugin.Name, plugin.Version, strings.Join(plugin.Platforms(), ", "),
			plugin.Source)
		if plugin.Err != nil {
			out.WriteString("  cannot be used\n")
			continue
		}
		if plugin.Manifest.Summary != "" {
			fmt.Fprintf(&out, "  %s\n", plugin.Manifest.Summary)
		}
		out.WriteString(listOffers(plugin.Description) + listNames("resource", plugin.Resources()))
	}
	return out.String()
}

func listOffers(description action.Description) (text string) {
	for _, kind := range []action.Kind{
		action.KindAction, action.KindModule, action.KindFilter, action.KindTest, action.KindLookup,
	} {
		var names []string
		for _, offer := range description.Offers {
			if offer.Kind == kind {
				names = append(names, offer.Name)
			}
		}
		text += listNames(string(kind), names)
	}
	return text
}

func listNames(kind string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("  %ss: %s\n", kind, strings.Join(slices.Sorted(slices.Values(names)), ", "))
}
