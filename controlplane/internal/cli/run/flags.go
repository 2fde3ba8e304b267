package run

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// The headings of help that several sets of flags add to.
const (
	HostsGroup = "Which hosts"
	TasksGroup = "Which tasks and variables"
	modeGroup  = "How to run"
)

// ProjectFlags say what there is to compile, and for which hosts.
type ProjectFlags struct {
	command.VaultFlags
	ExtraVars []string
	Limit     string

	inventories, tags, skipTags, secretsFiles, modulePaths []string
	verbosity                                              int
	// adHoc leaves -t to --tree.
	adHoc bool
}

// Bind defines the flags.
func (f *ProjectFlags) Bind(flags *pflag.FlagSet) {
	f.bindHosts(flags)
	command.GroupFlags(flags, TasksGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVarP(&f.ExtraVars, "extra-vars", "e", nil,
			"`VARS` that beat all others: key=value, JSON or @FILE")
		tagsLetter := "t"
		if f.adHoc {
			tagsLetter = ""
		}
		flags.StringSliceVarP(&f.tags, "tags", tagsLetter, nil, "only the tasks with these `TAGS`")
		flags.StringSliceVar(&f.skipTags, "skip-tags", nil, "not the tasks with these `TAGS`")
		flags.StringArrayVarP(&f.modulePaths, "module-path", "M", nil,
			"`DIRECTORIES` of modules that were written for Ansible, separated by colons")
	})
	f.bindSecretsAndOutput(flags)
}

// BindInventory defines only the flags that reading an inventory needs.
func (f *ProjectFlags) BindInventory(flags *pflag.FlagSet) {
	f.bindHosts(flags)
	f.bindSecretsAndOutput(flags)
}

func (f *ProjectFlags) bindHosts(flags *pflag.FlagSet) {
	command.GroupFlags(flags, HostsGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVarP(&f.inventories, "inventory", "i", nil,
			"an inventory `SOURCE`: a file, a directory, a script, or hosts with a comma")
		flags.StringVarP(&f.Limit, "limit", "l", "", "only the hosts that also match this `PATTERN`")
	})
}

func (f *ProjectFlags) bindSecretsAndOutput(flags *pflag.FlagSet) {
	f.VaultFlags.Bind(flags)
	command.GroupFlags(flags, command.SecretsGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&f.secretsFiles, "secrets-file", nil, "a `FILE` of values to mask")
	})
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.CountVarP(&f.verbosity, "verbose", "v", "say more; may be repeated")
	})
}

// convergeFlags say how to reach nodes, and what to do there.
type convergeFlags struct {
	Options engine.Options

	connection, passwordFile, becomePasswordFile string
	askPass, askBecomePass                       bool
	timeout                                      int
}

func (f *convergeFlags) bind(flags *pflag.FlagSet) {
	command.GroupFlags(flags, modeGroup, f.bindMode)
	command.GroupFlags(flags, "Logging in", f.bindLogin)
	command.GroupFlags(flags, "Becoming another user", f.bindBecome)
	o := &f.Options
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&o.Diff, "diff", "D", false, "show how files change")
		flags.BoolVar(&o.Stream, "stream", false, "show the output of commands while they run")
	})
	command.GroupFlags(flags, command.SecretsGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&o.StrictSecrets, "strict-secrets", false,
			"fail a task that would expose a secret on its node, instead of warning")
	})
}

func (f *convergeFlags) bindMode(flags *pflag.FlagSet) {
	o := &f.Options
	flags.BoolVarP(&o.Check, "check", "C", false, "change nothing; report what would change")
	flags.BoolVar(&o.WhyRun, "why-run", false,
		"like --check, with diffs and reasons, assuming what earlier tasks would make")
	flags.IntVarP(&o.Forks, "forks", "f", 0,
		fmt.Sprintf("work on at most `N` hosts at once (default %d)", runner.DefaultForks))
	flags.Func("observe-ahead", "on `WHICH` hosts coming tasks are checked ahead: remote, always or never (default remote)",
		o.Observing.Set)
}

func (f *convergeFlags) bindLogin(flags *pflag.FlagSet) {
	o := &f.Options
	flags.StringVarP(&f.connection, "connection", "c", "", "the `TYPE` of connection: ssh or local (default ssh)")
	flags.StringVarP(&o.Login.User, "user", "u", "", "log in as this `USER`")
	flags.StringVar(&o.Login.KeyFile, "private-key", "", "log in with this key `FILE`")
	flags.BoolVarP(&f.askPass, "ask-pass", "k", false, "ask for the login password")
	flags.StringVar(&f.passwordFile, "connection-password-file", "", "read the login password from a `FILE`")
	flags.IntVarP(&f.timeout, "timeout", "T", 0, "give up connecting after so many `SECONDS` (default 10)")
	flags.StringVar(&o.Login.CommonArguments, "ssh-common-args", "", "more `ARGS` for ssh, such as a ProxyJump")
	flags.StringVar(&o.Login.ExtraArguments, "ssh-extra-args", "", "further `ARGS` for ssh, beside those")
	for _, program := range []string{"scp", "sftp"} {
		flags.String(program+"-extra-args", "", "has no effect: no `ARGS` are needed, as muster runs no "+program)
	}
}

func (f *convergeFlags) bindBecome(flags *pflag.FlagSet) {
	o := &f.Options
	flags.BoolVarP(&o.Become.Enabled, "become", "b", false, "run tasks as another user")
	flags.StringVar(&o.Become.User, "become-user", "", "that `USER` (default root)")
	flags.StringVar(&o.Become.Method, "become-method", "", "the `METHOD`: sudo, su or doas (default sudo)")
	flags.BoolVarP(&f.askBecomePass, "ask-become-pass", "K", false, "ask for the become password")
	flags.StringVar(&f.becomePasswordFile, "become-password-file", "", "read the become password from a `FILE`")
}

// Flags are those of every command that converges.
type Flags struct {
	project  ProjectFlags
	Converge convergeFlags
	output   outputFlags

	adHoc, oneLine, flushCache bool
}

// Bind defines the flags.
func (f *Flags) Bind(flags *pflag.FlagSet) {
	f.BindRun(flags)
	command.GroupFlags(flags, command.OutputGroup, f.output.bind)
	command.GroupFlags(flags, modeGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.flushCache, "flush-cache", false, "forget the cached facts of the inventory's hosts")
	})
}

// BindRun leaves out where the events go.
func (f *Flags) BindRun(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(command.OtherSpellings)
	f.project.adHoc = f.adHoc
	f.project.Bind(flags)
	f.Converge.bind(flags)
	if !f.adHoc {
		command.GroupFlags(flags, modeGroup, func(flags *pflag.FlagSet) {
			flags.BoolVar(&f.Converge.Options.ForceHandlers, "force-handlers", false,
				"run notified handlers on failed hosts too")
		})
		command.GroupFlags(flags, TasksGroup, func(flags *pflag.FlagSet) {
			flags.StringVar(&f.Converge.Options.StartAtTask, "start-at-task", "",
				"skip the tasks before the one with this `NAME`")
		})
	}
}
