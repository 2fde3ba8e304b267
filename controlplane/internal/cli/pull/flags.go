// Package pull has the command with which a machine fetches its playbooks from git and runs them on itself.
package pull

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/proto/ansiblename"
)

type pullFlags struct {
	url, revision, dir, module                          string
	full, clean, verify, trackSubmodules, acceptHostKey bool
	onlyIfChanged, force, purge                         bool
	sleep                                               int

	// forRun holds the flags that are handed on to `muster run`.
	forRun *pflag.FlagSet
}

// Command returns `muster pull`.
func Command(app *command.App) *cobra.Command {
	f := &pullFlags{}
	cmd := &cobra.Command{
		Use:   "pull -U URL [PLAYBOOK...]",
		Short: "Check out a repository and run its playbook on this machine, as ansible-pull does",
		Long: "Check out a repository, and run playbooks of it on this machine.\n" +
			"Without any, it runs the first of FQDN.yml, HOSTNAME.yml and local.yml that the repository has.\n" +
			"Paths in the flags of the run start from the checkout.",
		Example: "muster pull -U https://git.example.org/ops/site.git\n" +
			"muster pull -U git@git.example.org:ops/site.git -C stable -i hosts.ini --only-if-changed site.yml",
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			switch {
			case f.url == "":
				return command.UsageError(cmd, errors.New("give the repository with -U"))
			case ansiblename.Short(f.module) != "git":
				return command.UsageError(cmd, fmt.Errorf("only git is supported, not %q", f.module))
			}
			return f.pull(cmd.Context(), app, playbooks)
		},
	}
	flags := cmd.Flags()
	command.GroupFlags(flags, "The checkout", f.bindCheckout)
	command.GroupFlags(flags, "When to run", func(flags *pflag.FlagSet) {
		flags.BoolVarP(&f.onlyIfChanged, "only-if-changed", "o", false, "only if the checkout has changed")
		flags.BoolVarP(&f.force, "force", "f", false, "even if the checkout could not be updated")
		flags.IntVarP(&f.sleep, "sleep", "s", 0, "first wait a random time of up to so many `SECONDS`")
	})
	f.borrow(flags, run.Command(app).Flags())
	command.AllowAbbreviations(flags)
	return cmd
}

func (f *pullFlags) bindCheckout(flags *pflag.FlagSet) {
	flags.StringVarP(&f.url, "url", "U", "", "the `URL` of the repository")
	flags.StringVarP(&f.revision, "checkout", "C", "", "the branch, tag or `COMMIT`")
	flags.StringVarP(&f.dir, "directory", "d", "", "its `DIRECTORY` (default ~/.ansible/pull/FQDN)")
	flags.StringVarP(&f.module, "module-name", "m", "git", "the `NAME` of the version control system")
	flags.BoolVar(&f.full, "full", false, "fetch the whole history")
	flags.BoolVar(&f.clean, "clean", false, "discard changes to tracked files")
	flags.BoolVar(&f.verify, "verify-commit", false, "check the GPG signature of the commit")
	flags.BoolVar(&f.trackSubmodules, "track-subs", false, "move submodules to the tips of their branches")
	flags.BoolVar(&f.acceptHostKey, "accept-host-key", false, "accept the SSH host key of a repository that is new")
	flags.BoolVar(&f.purge, "purge", false, "remove it after the run")
}

// borrow adds the flags of `muster run`, less the letters that mean something else here.
func (f *pullFlags) borrow(flags, ofRun *pflag.FlagSet) {
	f.forRun = ofRun
	ofRun.VisitAll(func(flag *pflag.Flag) {
		if flags.ShorthandLookup(flag.Shorthand) != nil {
			flag.Shorthand = ""
		}
		flags.AddFlag(flag)
	})
}

// runArguments spells out again the flags of the run that were given.
func (f *pullFlags) runArguments() (args []string) {
	f.forRun.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		for _, v := range values {
			args = append(args, "--"+flag.Name+"="+v)
		}
	})
	return args
}
