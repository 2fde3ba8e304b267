package galaxy

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/external/galaxy"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bridge"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// exitNoPath is ansible-galaxy's code when no directory exists. Molecule knows the case by it, and by the words.
const exitNoPath = 5

type listFlags struct {
	// kind is "role" or "collection".
	kind   string
	paths  []string
	format string
}

// listing is what one directory holds.
type listing struct {
	dir       string
	installed []galaxy.Installed
}

func listCommand(app *command.App, kind, example string) *cobra.Command {
	f := &listFlags{kind: kind, format: "human"}
	cmd := &cobra.Command{
		Use:     "list [NAME]",
		Short:   "List the installed " + kind + "s with their versions",
		Example: example,
		Args:    command.Args(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, names []string) error {
			if !slices.Contains([]string{"human", "json", "yaml"}, f.format) {
				return command.UsageError(cmd, fmt.Errorf("--format must be human, json or yaml, not %q", f.format))
			}
			return f.list(app, cmp.Or(names...))
		},
	}
	command.GroupFlags(cmd.Flags(), "Where to look", func(flags *pflag.FlagSet) {
		flags.StringArrayVarP(&f.paths, kind+"s-path", "p", nil, "also in these `DIRECTORIES`, separated by colons")
	})
	command.GroupFlags(cmd.Flags(), command.OutputGroup, func(flags *pflag.FlagSet) {
		if kind == "collection" {
			flags.StringVar(&f.format, "format", f.format, "the `FORMAT`: human, json or yaml")
		}
		flags.CountP("verbose", "v", "has no effect")
	})
	return cmd
}

func (f *listFlags) list(app *command.App, name string) error {
	listings, err := f.find()
	if err != nil {
		return err
	}
	if name != "" {
		listings = only(listings, name)
	}
	switch {
	case f.kind == "role" && len(listings) == 0:
		app.Sink.Emit(event.Message{Level: event.Warning, Text: app.Secrets.Textf("- the role %s was not found", name)})
		return nil
	case f.kind == "role":
		return app.Print(roleLines(listings))
	}
	listings = slices.DeleteFunc(listings, func(l listing) bool { return len(l.installed) == 0 })
	switch f.format {
	case "json":
		return app.Print(string(value.JSONFormat{}.Append(nil, byDirectory(listings))) + "\n")
	case "yaml":
		return app.Print(yaml.Format{Flow: yaml.FlowNever, SortKeys: true}.Emit(byDirectory(listings)))
	}
	return app.Print(collectionTables(listings))
}

// find lists the directories that exist, in the order in which a run searches them.
func (f *listFlags) find() (listings []listing, err error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	configured := settings.RolesPath
	read := galaxy.InstalledRoles
	if f.kind == "collection" {
		configured = slices.Concat(settings.CollectionsPath, bridge.Sites())
		read = galaxy.InstalledCollections
	}
	for _, dir := range slices.Concat(filepath.SplitList(strings.Join(f.paths, ":")), configured) {
		dir, err := filepath.Abs(project.ExpandHome(dir))
		if err != nil {
			return nil, err
		}
		if f.kind == "collection" {
			dir = galaxy.CollectionsDir(dir)
		}
		installed, err := read(dir)
		if err == nil && !slices.ContainsFunc(listings, func(l listing) bool { return l.dir == dir }) {
			listings = append(listings, listing{dir: dir, installed: installed})
		}
	}
	if listings == nil {
		return nil, command.Exit(exitNoPath,
			errors.New("- None of the provided paths were usable. Please specify a valid path with --"+f.kind+"s-path"))
	}
	return listings, nil
}

func only(listings []listing, name string) (kept []listing) {
	for _, l := range listings {
		l.installed = slices.DeleteFunc(l.installed, func(one galaxy.Installed) bool { return one.Name != name })
		if len(l.installed) > 0 {
			kept = append(kept, l)
		}
	}
	return kept
}

func roleLines(listings []listing) string {
	var out strings.Builder
	for _, l := range listings {
		fmt.Fprintf(&out, "# %s\n", l.dir)
		for _, role := range l.installed {
			fmt.Fprintf(&out, "- %s, %s\n", role.Name, cmp.Or(role.Version, "(unknown version)"))
		}
	}
	return out.String()
}

func collectionTables(listings []listing) string {
	var out strings.Builder
	for _, l := range listings {
		nameWidth, versionWidth := len("Collection"), len("Version")
		for _, collection := range l.installed {
			nameWidth = max(nameWidth, len(collection.Name))
			versionWidth = max(versionWidth, len(collection.Version))
		}
		row := func(name, version string) { fmt.Fprintf(&out, "%-*s %-*s\n", nameWidth, name, versionWidth, version) }
		fmt.Fprintf(&out, "\n# %s\n", l.dir)
		row("Collection", "Version")
		row(strings.Repeat("-", nameWidth), strings.Repeat("-", versionWidth))
		for _, collection := range l.installed {
			row(collection.Name, cmp.Or(collection.Version, "*"))
		}
	}
	return out.String()
}

func byDirectory(listings []listing) *value.Map {
	all := &value.Map{}
	for _, l := range listings {
		collections := &value.Map{}
		for _, collection := range l.installed {
			version := value.Text(cmp.Or(collection.Version, "*"))
			collections.Set(collection.Name, value.NewMap(1).Set("version", version))
		}
		all.Set(l.dir, collections)
	}
	return all
}
