package command

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// Parent returns a command that only holds others.
func Parent(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use + " COMMAND", Short: short}
	cmd.AddCommand(commands...)
	RefuseUnknown(cmd)
	return cmd
}

// RefuseUnknown makes a wrong name a usage error. Left to itself, cobra answers one with help and success.
func RefuseUnknown(group *cobra.Command) {
	group.SuggestionsMinimumDistance = 2
	group.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	group.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		} else if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return UsageError(cmd,
				fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or ")))
		}
		return UsageError(cmd, fmt.Errorf("unknown command %q", args[0]))
	}
}

// FlagError blames a misspelt command ahead of the flags that were meant for it.
func FlagError(cmd *cobra.Command, err error) error {
	if before := cmd.Flags().Args(); cmd.HasSubCommands() && len(before) > 0 {
		return cmp.Or(cmd.ValidateArgs(before), UsageError(cmd, err))
	}
	return UsageError(cmd, err)
}

// UsageError ends the program with ExitUsage, and points to the help of cmd.
func UsageError(cmd *cobra.Command, err error) error {
	return Exit(ExitUsage, source.Errorf(source.Pos{}, "%s", err).WithHint("see `"+cmd.CommandPath()+" --help`"))
}

// Args makes a wrong number of arguments a usage error.
func Args(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return UsageError(cmd, errors.New("usage: "+cmd.UseLine()))
		}
		return nil
	}
}
