package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/release"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/shellwords"
)

// manyFlags is the most that a command may have without putting each under a heading.
const manyFlags = 12

func eachCommand(t *testing.T, check func(t *testing.T, cmd *cobra.Command)) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		t.Run(cmd.CommandPath(), func(t *testing.T) { check(t, cmd) })
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(rootCommand(&command.App{}, nil))
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := rootCommand(&command.App{Stdout: &out, Secrets: mask.NewSet()}, args)
	root.SetOut(&out)
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		t.Fatalf("muster %q: %v", args, err)
	}
	return out.String()
}

func pathOf(cmd *cobra.Command) []string { return strings.Fields(cmd.CommandPath())[1:] }

// exampleArguments returns what a shell would pass to muster, which may be at the end of a pipe.
func exampleArguments(t *testing.T, example string) []string {
	t.Helper()
	words, err := shellwords.Split(example)
	start := slices.Index(words, "muster")
	if err != nil || start < 0 {
		t.Fatalf("%s: it is no call of muster: %v", example, err)
	}
	words = words[start+1:]
	end := slices.IndexFunc(words, func(word string) bool { return word == "|" || word == "<" || word == ">" })
	if end >= 0 {
		words = words[:end]
	}
	return words
}

// parse takes a command line as far as cobra does before it runs the command.
func parse(args []string) (*cobra.Command, error) {
	cmd, rest, err := rootCommand(&command.App{}, args).Find(args)
	if err != nil {
		return nil, err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return nil, err
	}
	if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
		return nil, err
	}
	if cmd.PreRunE != nil {
		if err := cmd.PreRunE(cmd, cmd.Flags().Args()); err != nil {
			return nil, err
		}
	}
	return cmd, cmd.ValidateFlagGroups()
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		examples := command.Examples(cmd)
		if examples == "" {
			t.Fatal("it has no Example")
		}
		for example := range strings.SplitSeq(strings.ReplaceAll(examples, "\\\n", ""), "\n") {
			called, err := parse(exampleArguments(t, example))
			if err != nil {
				t.Errorf("%s: %v", example, err)
			} else if !strings.HasPrefix(called.CommandPath()+" ", cmd.CommandPath()+" ") {
				t.Errorf("%s: it is an example of %s", example, called.CommandPath())
			}
		}
	})
}

func TestEveryFlagOfALongCommandIsInAGroup(t *testing.T) {
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		var all, loose []string
		count := func(flag *pflag.Flag) {
			if flag.Hidden {
				return
			}
			all = append(all, flag.Name)
			if command.FlagGroup(flag) == "" {
				loose = append(loose, "--"+flag.Name)
			}
		}
		cmd.LocalFlags().VisitAll(count)
		cmd.InheritedFlags().VisitAll(count)
		if len(all) > manyFlags && len(loose) > 0 {
			t.Errorf("define %s within command.GroupFlags", strings.Join(loose, ", "))
		}
	})
}

func TestHelpShowsEveryCommandAndFlagPlainly(t *testing.T) {
	eachCommand(t, func(t *testing.T, cmd *cobra.Command) {
		help := output(t, append(pathOf(cmd), "--help")...)
		if strings.Contains(help, "[=") {
			t.Errorf("a flag that needs no value shows one:\n%s", help)
		}
		wanted := []string{"\nExamples:\n"}
		for _, child := range cmd.Commands() {
			if !child.Hidden {
				wanted = append(wanted, "\n  "+child.Name()+" ")
			}
			if !child.Hidden && len(cmd.Groups()) > 0 && child.GroupID == "" {
				t.Errorf("%s is in no group", child.Name())
			}
		}
		cmd.InheritedFlags() // This merges them into Flags.
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				wanted = append(wanted, " --"+flag.Name+" ")
			}
		})
		for _, part := range wanted {
			if !strings.Contains(help, part) {
				t.Errorf("%q is missing from:\n%s", part, help)
			}
		}
		if asked := output(t, append([]string{"help"}, pathOf(cmd)...)...); asked != help {
			t.Errorf("`muster help` gives:\n%s\nbut --help gives:\n%s", asked, help)
		}
	})
}

func TestOnlyTheNamedCommandIsBuilt(t *testing.T) {
	for _, group := range topCommands {
		for _, top := range group.commands {
			built := rootCommand(&command.App{}, []string{top.name}).Commands()
			if len(built) != 1 || built[0].Name() != top.name {
				t.Errorf("%s: got %d commands, the first of them %s", top.name, len(built), built[0].Name())
			}
		}
	}
}

func TestVersionIsACommandAndAFlag(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		if got, want := output(t, arg), "muster version "+release.Version+"\n"; got != want {
			t.Errorf("muster %s: got %q, want %q", arg, got, want)
		}
	}
}
