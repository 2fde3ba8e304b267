// Package cli is muster's command line: flags in, calls out.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/crew"
	"github.com/musterfleet/muster/proto/mask"
)

// The exit codes, which are ansible-playbook's where it has one.
const (
	exitError       = 1
	exitFailed      = 2
	exitUsage       = 2
	exitFindings    = 2
	exitChanges     = 3
	exitUnreachable = 4
	exitBadInput    = 4
	exitInterrupted = 99
)

// exit ends the program with a code, after showing err if there is one.
type exit struct {
	code int
	err  error
}

func (e exit) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

// app is what every command shares.
type app struct {
	linked         runner.Linked
	stdin          *os.File
	stdout, stderr io.Writer
	secrets        *mask.Set
	// sink takes the error that ends a command. A command may replace it.
	sink event.Sink
	// fleet is set while a line of progress may be on the screen.
	fleet *report.Fleet
	// burst is the standard output of a run that nobody watches.
	burst *report.Burst
	// answersPiped takes answers from standard input even when it is no terminal.
	answersPiped bool
	// finishers run last, after that error has been reported.
	finishers []func() error
}

// Main runs the command line in args, the program's name first, and returns the exit code.
func Main(linked runner.Linked, args []string) int {
	a := &app{
		linked:  linked,
		stdin:   os.Stdin,
		stdout:  os.Stdout,
		stderr:  os.Stderr,
		secrets: mask.NewSet(),
		burst:   &report.Burst{Out: os.Stdout},
	}
	a.sink = &report.Terminal{Out: a.stdout, Err: a.stderr}
	args, err := a.asLinked(args)
	if args == nil {
		return a.conclude(context.Background(), err)
	}
	// The first signal asks for an orderly end, and a second one ends the process.
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop)

	defer crew.Profile()()
	defer crew.Headroom()()
	root := a.rootCommand()
	root.SetArgs(args)
	code := a.conclude(ctx, root.ExecuteContext(ctx))
	a.burst.Flush() // A finisher may write to /dev/stdout.
	for _, finish := range a.finishers {
		code = max(code, a.conclude(ctx, finish()))
	}
	a.burst.Flush()
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "muster",
		Version:       release.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		Short:         "muster runs Ansible playbooks fast, keeps their secrets out of the output, and proves that they converge.",
	}
	root.SetFlagErrorFunc(flagError)
	refuseUnknown(root)
	root.AddCommand(
		a.runCommand(),
		a.verifyCommand(),
		a.execCommand(),
		a.planCommand(),
		a.lintCommand(),
		a.docCommand(),
		a.inventoryCommand(),
		a.galaxyCommand(),
		a.pluginCommand(),
		a.vaultCommand(),
		a.maskCommand(),
		a.serverCommand(),
		a.nodeCommand(),
		a.rolloutCommand(),
		a.rolloutWorkerCommand(),
		a.tokenCommand(),
		a.auditCommand(),
	)
	root.AddCommand(a.consoleCommands()...)
	a.offerCompletions(root)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		refuseUnknown(completion)
	}
	return root
}

// commandGroup returns a command that only holds others.
func commandGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use + " COMMAND", Short: short}
	cmd.AddCommand(commands...)
	refuseUnknown(cmd)
	return cmd
}

// refuseUnknown makes a wrong name a usage error. Left to itself, cobra answers one with help and success.
func refuseUnknown(group *cobra.Command) {
	group.SuggestionsMinimumDistance = 2
	group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	group.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return usageError(cmd,
				fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or ")))
		}
		return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
	}
}

// flagError blames a misspelt command ahead of the flags that were meant for it.
func flagError(cmd *cobra.Command, err error) error {
	if before := cmd.Flags().Args(); cmd.HasSubCommands() && len(before) > 0 {
		return cmp.Or(cmd.ValidateArgs(before), usageError(cmd, err))
	}
	return usageError(cmd, err)
}

func usageError(cmd *cobra.Command, err error) error {
	return exit{exitUsage, source.Errorf(source.Pos{}, "%s", err).WithHint("see `" + cmd.CommandPath() + " --help`")}
}

// usage makes a wrong number of arguments a usage error.
func usage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageError(cmd, errors.New("usage: "+cmd.UseLine()))
		}
		return nil
	}
}

func (a *app) conclude(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	end, ok := errors.AsType[exit](err)
	if !ok {
		end = exit{exitError, err}
	}
	if ctx.Err() != nil && end.err != nil {
		end = exit{exitInterrupted, errors.New("interrupted")}
	}
	if end.err != nil {
		a.sink.Emit(event.Message{Level: event.Error, Text: a.secrets.Text(source.Explain(end.err, a.secrets.Hide))})
	}
	return end.code
}
