package command

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
)

const (
	// groupAnnotation holds the heading that help lists a flag under.
	groupAnnotation = "muster-group"
	// borrowedExamples is how many subcommands lend an example to a parent that has none.
	borrowedExamples = 3
	minHelpWidth     = 80
	maxHelpWidth     = 110
)

// The headings that flags of several packages share.
const (
	OutputGroup  = "Output"
	SecretsGroup = "Vaults and secrets"
)

// GroupCommands adds commands to parent, under a heading in its help.
func GroupCommands(parent *cobra.Command, heading string, commands ...*cobra.Command) {
	parent.AddGroup(&cobra.Group{ID: heading, Title: heading})
	for _, cmd := range commands {
		cmd.GroupID = heading
	}
	parent.AddCommand(commands...)
}

// GroupFlags adds the flags that bind defines, under a heading in help. A heading may be used again, and help keeps
// the order of definition.
func GroupFlags(flags *pflag.FlagSet, heading string, bind func(flags *pflag.FlagSet)) {
	var group pflag.FlagSet
	bind(&group)
	group.VisitAll(func(flag *pflag.Flag) {
		_ = group.SetAnnotation(flag.Name, groupAnnotation, []string{heading}) // The flag exists.
	})
	flags.SortFlags = false
	flags.AddFlagSet(&group)
}

// FlagGroup returns the heading that a flag was given, if any.
func FlagGroup(flag *pflag.Flag) string { return cmp.Or(flag.Annotations[groupAnnotation]...) }

// Examples returns the command lines that help shows for cmd. One that ends in a backslash goes on in the next.
func Examples(cmd *cobra.Command) string {
	if cmd.Example != "" {
		return cmd.Example
	}
	var borrowed []string
	for _, child := range cmd.Commands() {
		if first := firstExample(Examples(child)); first != "" && len(borrowed) < borrowedExamples {
			borrowed = append(borrowed, first)
		}
	}
	return strings.Join(borrowed, "\n")
}

func firstExample(examples string) string {
	var first strings.Builder
	for line := range strings.Lines(examples) {
		first.WriteString(line)
		if !strings.HasSuffix(line, "\\\n") {
			break
		}
	}
	return strings.TrimSuffix(first.String(), "\n")
}

// WriteUsage writes the part of a command's help that follows its description.
func WriteUsage(cmd *cobra.Command) error {
	sections := []string{section("Usage", indent(cmd.UseLine()))}
	sections = append(sections, commandSections(cmd)...)
	sections = append(sections, section("Examples", indent(Examples(cmd))))
	sections = append(sections, flagSections(cmd)...)
	if cmd.HasAvailableSubCommands() {
		sections = append(sections, fmt.Sprintf("`%s COMMAND --help` describes one command.\n", cmd.CommandPath()))
	}
	sections = slices.DeleteFunc(sections, func(text string) bool { return text == "" })
	_, err := io.WriteString(cmd.OutOrStderr(), strings.Join(sections, "\n"))
	return err
}

func section(heading, body string) string {
	if body == "" {
		return ""
	}
	return heading + ":\n" + body
}

func indent(text string) string {
	if text == "" {
		return ""
	}
	return "  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n"
}

func commandSections(cmd *cobra.Command) (sections []string) {
	listed := slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return child.Hidden })
	width := 0
	for _, child := range listed {
		width = max(width, len(child.Name()))
	}
	lines := map[string]string{}
	for _, child := range listed {
		lines[child.GroupID] += fmt.Sprintf("  %-*s  %s\n", width, child.Name(), child.Short)
	}
	for _, group := range cmd.Groups() {
		sections = append(sections, section(group.Title, lines[group.ID]))
	}
	return append(sections, section("Commands", lines[""]))
}

// flagSections lists the flags without a heading first, since a short command gives none to its own.
func flagSections(cmd *cobra.Command) (sections []string) {
	headings := []string{""}
	groups := map[string]*pflag.FlagSet{"": {}}
	cmd.Flags().SortFlags = false
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "help" {
			return
		}
		heading := FlagGroup(flag)
		if groups[heading] == nil {
			headings = append(headings, heading)
			groups[heading] = &pflag.FlagSet{}
		}
		groups[heading].AddFlag(asListed(*flag))
	})
	for _, heading := range headings {
		sections = append(sections, section(cmp.Or(heading, "Flags"), groups[heading].FlagUsagesWrapped(helpWidth())))
	}
	return sections
}

// untyped keeps pflag from showing a value, such as [=true|false], after a flag that needs none.
type untyped struct{ pflag.Value }

func (untyped) Type() string { return "" }

func asListed(flag pflag.Flag) *pflag.Flag {
	if flag.NoOptDefVal != "" {
		flag.Value = untyped{flag.Value}
		flag.NoOptDefVal = ""
	}
	return &flag
}

func helpWidth() int {
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		return maxHelpWidth
	}
	return min(max(width, minHelpWidth), maxHelpWidth)
}
