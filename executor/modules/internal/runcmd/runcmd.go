// Package runcmd runs the system's own programs for modules.
package runcmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// Result is how a program ended.
type Result struct {
	Argv           []string
	Code           int
	Stdout, Stderr string
}

// Values returns what the program printed, as return values.
func (r Result) Values() *value.Map {
	return returns.Texts("stdout", r.Stdout, "stderr", r.Stderr).Set("rc", value.Int(r.Code))
}

// Err is nil when the program succeeded.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	said := cmp.Or(strings.TrimSpace(r.Stderr), strings.TrimSpace(r.Stdout), fmt.Sprintf("exit status %d", r.Code))
	return &module.Failure{
		Message: r.Argv[0] + " failed: " + said,
		Values:  r.Values().Set("cmd", value.Text(shellwords.Join(r.Argv))),
	}
}

// Exec runs a program with its messages untranslated. An exit status other than zero is no error.
func Exec(ctx context.Context, node *module.Node, command module.Command) (Result, error) {
	if _, err := node.LookPath(command.Argv[0]); err != nil {
		return Result{}, &module.Missing{
			//nolint:staticcheck // Playbooks match on it.
			Err: fmt.Errorf("Failed to find required executable %q; install it first",
				command.Argv[0]),
			What: "program " + command.Argv[0],
			Then: "run " + command.Argv[0],
		}
	}
	command.Env = append([]string{"LC_ALL=C", "LANGUAGE=C"}, command.Env...)
	exit, err := node.Run(ctx, command)
	return Result{Argv: command.Argv, Code: exit.Code, Stdout: string(exit.Stdout), Stderr: string(exit.Stderr)}, err
}

// Try is [Exec] for a bare command line.
func Try(ctx context.Context, node *module.Node, argv ...string) (Result, error) {
	return Exec(ctx, node, module.Command{Argv: argv})
}

// Output runs a program that must succeed.
func Output(ctx context.Context, node *module.Node, argv ...string) (string, error) {
	result, err := Try(ctx, node, argv...)
	return result.Stdout, cmp.Or(err, result.Err())
}

// Step returns a change that runs a program.
func Step(node *module.Node, argv ...string) func(context.Context) error {
	return Feed(node, "", argv...)
}

// Feed is [Step] with standard input, which is where secrets go.
func Feed(node *module.Node, input string, argv ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		result, err := Exec(ctx, node, module.Command{Argv: argv, Stdin: strings.NewReader(input)})
		return cmp.Or(err, result.Err())
	}
}

// Has reports whether a program is installed.
func Has(node *module.Node, name string) bool {
	_, err := node.LookPath(name)
	return err == nil
}

// Flag returns the words if they are wanted.
func Flag(wanted bool, words ...string) []string {
	if !wanted {
		return nil
	}
	return words
}

// Option returns the option with its setting, unless that is empty.
func Option(name, setting string) []string { return Flag(setting != "", name, setting) }

// Operands refuses values that a program would read as options.
func Operands(argument string, values ...string) error {
	for _, text := range values {
		if strings.HasPrefix(text, "-") {
			return fmt.Errorf("%s must not start with a dash: %q", argument, text)
		}
	}
	return OneLine(argument, values...)
}

// OneLine refuses values that would add a line to a file.
func OneLine(argument string, values ...string) error {
	if strings.ContainsAny(strings.Join(values, ""), "\n\r\x00") {
		return fmt.Errorf("%s must not hold a line break", argument)
	}
	return nil
}

// FileName refuses what is not one plain part of a path.
func FileName(argument, name string) error {
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return fmt.Errorf("%s must be a name without a slash, not %q", argument, name)
	}
	return Operands(argument, name)
}
