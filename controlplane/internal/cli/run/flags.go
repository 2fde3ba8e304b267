package run

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// ProjectFlags say what there is to compile, and for which hosts.
type ProjectFlags struct {
	command.VaultFlags
	inventories, ExtraVars, tags, skipTags, secretsFiles []string
	modulePaths                                          []string
	Limit                                                string
	verbosity                                            int
}

func (f *ProjectFlags) Bind(flags *pflag.FlagSet) {
	f.BindInventory(flags)
	flags.StringArrayVarP(&f.ExtraVars, "extra-vars", "e", nil, "`VARS` that beat all others: key=value, JSON or @FILE")
	flags.StringArrayVarP(&f.modulePaths, "module-path", "M", nil,
		"`DIRECTORIES` of modules that were written for Ansible, separated by colons")
	flags.StringSliceVarP(&f.tags, "tags", "t", nil, "only the tasks with these `TAGS`")
	flags.StringSliceVar(&f.skipTags, "skip-tags", nil, "not the tasks with these `TAGS`")
}

func (f *ProjectFlags) BindInventory(flags *pflag.FlagSet) {
	f.VaultFlags.Bind(flags)
	flags.StringArrayVarP(&f.inventories, "inventory", "i", nil,
		"an inventory `SOURCE`: a file, a directory, a script, or hosts with a comma")
	flags.StringVarP(&f.Limit, "limit", "l", "", "only the hosts that also match this `PATTERN`")
	flags.StringArrayVar(&f.secretsFiles, "secrets-file", nil, "a `FILE` of values to mask")
	flags.CountVarP(&f.verbosity, "verbose", "v", "say more; may be repeated")
}

// convergeFlags say how to reach nodes, and what to do there.
type convergeFlags struct {
	Options engine.Options

	connection, passwordFile, becomePasswordFile string
	askPass, askBecomePass                       bool
	timeout                                      int
}

func (f *convergeFlags) bind(flags *pflag.FlagSet) {
	o := &f.Options
	flags.StringVarP(&f.connection, "connection", "c", "", "how to reach hosts: ssh or local")
	flags.StringVarP(&o.Login.User, "user", "u", "", "log in as this `USER`")
	flags.StringVar(&o.Login.KeyFile, "private-key", "", "log in with this key `FILE`")
	flags.StringVar(&o.Login.CommonArguments, "ssh-common-args", "", "more `ARGS` for ssh")
	flags.StringVar(&o.Login.ExtraArguments, "ssh-extra-args", "", "more `ARGS` for ssh")
	for _, program := range []string{"scp", "sftp"} {
		flags.String(program+"-extra-args", "", "has no effect: files travel in the stream, not through "+program)
	}
	flags.IntVarP(&f.timeout, "timeout", "T", 0, "give up connecting after so many `SECONDS` (default 10)")
	flags.BoolVarP(&f.askPass, "ask-pass", "k", false, "ask for the login password")
	flags.StringVar(&f.passwordFile, "connection-password-file", "", "read the login password from a `FILE`")
	flags.BoolVarP(&o.Become.Enabled, "become", "b", false, "run tasks as another user")
	flags.StringVar(&o.Become.User, "become-user", "", "that `USER` (default root)")
	flags.StringVar(&o.Become.Method, "become-method", "", "sudo, su or doas (default sudo)")
	flags.BoolVarP(&f.askBecomePass, "ask-become-pass", "K", false, "ask for the become password")
	flags.StringVar(&f.becomePasswordFile, "become-password-file", "", "read the become password from a `FILE`")
	flags.IntVarP(&o.Forks, "forks", "f", 0,
		fmt.Sprintf("work on at most `N` hosts at once (default %d)", runner.DefaultForks))
	flags.BoolVarP(&o.Check, "check", "C", false, "change nothing; report what would change")
	flags.BoolVar(&o.WhyRun, "why-run", false,
		"like --check, with diffs and reasons, assuming what earlier tasks would make")
	flags.BoolVarP(&o.Diff, "diff", "D", false, "show how files change")
	flags.BoolVar(&o.Stream, "stream", false, "show the output of commands while they run")
	flags.BoolVar(&o.StrictSecrets, "strict-secrets", false,
		"fail a task that would expose a secret on its node, instead of warning")
}

// Flags are those of every command that converges.
type Flags struct {
	project  ProjectFlags
	Converge convergeFlags
	output   outputFlags

	adHoc, oneLine, flushCache bool
}

func (f *Flags) Bind(flags *pflag.FlagSet) {
	f.BindRun(flags)
	f.output.bind(flags)
	flags.BoolVar(&f.flushCache, "flush-cache", false, "forget the cached facts of the inventory's hosts")
}

// BindRun leaves out where the events go.
func (f *Flags) BindRun(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(command.OtherSpellings)
	f.project.Bind(flags)
	f.Converge.bind(flags)
	if !f.adHoc {
		flags.BoolVar(&f.Converge.Options.ForceHandlers, "force-handlers", false,
			"run notified handlers on failed hosts too")
		flags.StringVar(&f.Converge.Options.StartAtTask, "start-at-task", "",
			"skip the tasks before the one with this `NAME`")
	}
}
