// Package galaxy has the commands that install and list roles and collections.
package galaxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/external/galaxy"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// galaxyFlags are those of the three install commands.
type galaxyFlags struct {
	galaxy.Installer
	// only is "role" or "collection", or empty for both.
	only                              string
	requirements, path, server, token string
	seconds                           int
}

// Command returns `muster galaxy`.
func Command(app *command.App) *cobra.Command {
	parent := command.Parent("galaxy", "Install and list roles and collections, as ansible-galaxy does",
		installCommand(app, "", "Install roles, or the roles and collections of a requirements file"),
		listCommand(app, "role", "muster galaxy list"))
	for _, kind := range []string{"role", "collection"} {
		parent.AddCommand(command.Parent(kind, "Install or list only "+kind+"s",
			installCommand(app, kind, "Install "+kind+"s from git, archives or a Galaxy server"),
			listCommand(app, kind, "muster galaxy "+kind+" list")))
	}
	return parent
}

var installExamples = map[string]string{
	"":           "muster galaxy install -r requirements.yml",
	"role":       "muster galaxy role install git+https://git.example.org/ops/web.git,v2.1,web",
	"collection": "muster galaxy collection install 'community.general:>=12.0.0' -p collections",
}

func installCommand(app *command.App, only, short string) *cobra.Command {
	f := &galaxyFlags{only: only}
	cmd := &cobra.Command{
		Use:     "install -r FILE | install NAME...",
		Short:   short,
		Example: installExamples[only],
		RunE: func(cmd *cobra.Command, names []string) error {
			if (f.requirements == "") == (len(names) == 0) {
				return command.UsageError(cmd, errors.New("give a requirements file with -r, or names"))
			}
			return install(cmd.Context(), app, f, names)
		},
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(
			cmp.Or(map[string]string{"role-file": "requirements-file", "api-key": "token"}[name], name))
	})
	command.GroupFlags(flags, "What to install", func(flags *pflag.FlagSet) {
		flags.StringVarP(&f.requirements, "requirements-file", "r", "", "install what this `FILE` lists")
		flags.BoolVarP(&f.Force, "force", "f", false, "replace what is installed already")
		flags.BoolVar(&f.ForceDependencies, "force-with-deps", false, "replace its dependencies too")
		flags.BoolVarP(&f.NoDependencies, "no-deps", "n", false, "leave out dependencies")
		flags.BoolVarP(&f.KeepGoing, "ignore-errors", "i", false, "go on after one that cannot be installed")
		flags.StringVarP(&f.path, cmp.Or(only, "role")+"s-path", "p", "",
			"install "+cmp.Or(only, "role")+"s into this `DIRECTORY`")
		if only != "role" {
			flags.BoolVarP(&f.Upgrade, "upgrade", "U", false, "prefer the newest collection to the one installed")
			flags.BoolVar(&f.Prereleases, "pre", false, "consider pre-releases of collections")
		}
	})
	command.GroupFlags(flags, "The Galaxy server", func(flags *pflag.FlagSet) {
		flags.StringVarP(&f.server, "server", "s", "", "the `URL` of a Galaxy server, or its name in ansible.cfg")
		flags.StringVar(&f.token, "token", "", "that server's API `TOKEN`; ansible.cfg keeps it off the command line")
		flags.BoolVarP(&f.Insecure, "ignore-certs", "c", false, "accept any certificate")
		flags.IntVar(&f.seconds, "timeout", 0, "give up on a server that is silent for so many `SECONDS` (default 60)")
	})
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.CountP("verbose", "v", "has no effect")
	})
	return cmd
}

func install(ctx context.Context, app *command.App, f *galaxyFlags, names []string) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	wanted, err := f.wanted(names)
	if err != nil {
		return err
	}
	in := f.installer(galaxy.Configured(settings))
	if first := &in.Servers[0]; first.Name == "" && first.Token == "" {
		first.Token, err = galaxy.SavedToken(settings.Galaxy.TokenPath)
		if err != nil {
			return err
		}
	}
	in.Secrets = app.Secrets
	in.Say = func(format string, args ...any) {
		_ = app.Print(fmt.Sprintf(format, args...) + "\n") // A lost reader must not stop it half-way.
	}
	in.Warn = func(format string, args ...any) {
		app.Sink.Emit(event.Message{Level: event.Warning, Text: app.Secrets.Textf(format, args...)})
	}
	if len(wanted.Roles)+len(wanted.Collections) == 0 {
		in.Say("there is nothing to install")
	}
	return in.Install(ctx, wanted)
}

func (f *galaxyFlags) wanted(names []string) (wanted galaxy.Requirements, err error) {
	if f.requirements != "" {
		wanted, err = galaxy.Read(f.requirements)
		switch f.only {
		case "role":
			wanted.Collections = nil
		case "collection":
			wanted.Roles = nil
		}
	}
	for _, name := range names {
		if f.only == "collection" {
			collection, fault := galaxy.ParseCollection(name)
			wanted.Collections = append(wanted.Collections, collection)
			err = errors.Join(err, fault)
		} else {
			role, fault := galaxy.ParseRole(name)
			wanted.Roles = append(wanted.Roles, role)
			err = errors.Join(err, fault)
		}
	}
	return wanted, err
}

// installer lays the flags over the settings.
func (f *galaxyFlags) installer(configured galaxy.Installer) galaxy.Installer {
	in := f.Installer
	in.RolesPath = configured.RolesPath
	in.CollectionsPath = configured.CollectionsPath
	in.Servers = configured.Servers
	in.Unsupported = configured.Unsupported
	in.Insecure = in.Insecure || configured.Insecure
	in.Timeout = cmp.Or(time.Duration(f.seconds)*time.Second, configured.Timeout)
	if f.path != "" && f.only == "collection" {
		in.CollectionsPath = []string{f.path}
	} else if f.path != "" {
		in.RolesPath = []string{f.path}
	}
	i := slices.IndexFunc(in.Servers, func(s galaxy.Server) bool { return s.Name == f.server })
	if f.server != "" && i >= 0 {
		in.Servers = in.Servers[i : i+1]
	} else if f.server != "" {
		in.Servers = []galaxy.Server{{URL: f.server}}
	}
	in.Servers[0].Token = cmp.Or(f.token, in.Servers[0].Token)
	return in
}
