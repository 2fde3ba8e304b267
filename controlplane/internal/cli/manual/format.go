package manual

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
)

// List gives one line for each page.
func List(pages []Page) string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, page := range pages {
		summary, _, _ := strings.Cut(page.Summary, "\n")
		fmt.Fprintf(table, "%s\t%s\t%s\n", page.Name, page.Kind, summary)
	}
	_ = table.Flush() // A strings.Builder cannot fail.
	return out.String()
}

// Text gives a page for a terminal.
func (p Page) Text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s (%s)\n\n  %s\n", p.Name, p.Kind, p.Summary)
	if p.OtherNames != nil {
		fmt.Fprintf(&out, "  Also called %s.\n", strings.Join(p.OtherNames, ", "))
	}
	if p.Deprecation != "" {
		fmt.Fprintf(&out, "  %s\n", p.Deprecation)
	}
	section := func(title string, arguments []Argument) {
		if len(arguments) > 0 {
			fmt.Fprintf(&out, "\n%s\n", title)
		}
		for _, a := range arguments {
			fmt.Fprintf(&out, "  %s (%s)\n", a.Name, a.traits())
			if a.Doc != "" {
				fmt.Fprintf(&out, "      %s\n", a.Doc)
			}
		}
	}
	section("ARGUMENTS", p.Arguments)
	section("RETURNS", p.Returns)
	if p.Examples != "" {
		fmt.Fprintf(&out, "\nEXAMPLES\n  %s\n", strings.ReplaceAll(strings.TrimSpace(p.Examples), "\n", "\n  "))
	}
	return out.String()
}

func cell(text string) string {
	return strings.NewReplacer("|", `\|`, "\n", " ", "<", "&lt;", "*", `\*`, `\`, `\\`).Replace(text)
}

// Markdown gives the reference: all pages, the keywords and the settings.
func Markdown(pages []Page) string {
	var out strings.Builder
	out.WriteString(
		"# Reference\n\n`muster doc --list --markdown` writes this page. `muster doc NAME` shows one entry.\n")
	for _, kind := range Kinds() {
		ofKind := slices.DeleteFunc(slices.Clone(pages), func(p Page) bool { return p.Kind != kind })
		if len(ofKind) == 0 {
			continue
		}
		fmt.Fprintf(&out, "\n## %s%ss\n", strings.ToUpper(kind[:1]), kind[1:])
		brief := kind == "filter" || kind == "test"
		if brief {
			out.WriteString("\n| name | what it does |\n|---|---|\n")
		}
		for _, page := range ofKind {
			if brief {
				fmt.Fprintf(&out, "| `%s` | %s |\n", page.Name, cell(page.Summary))
			} else {
				page.markdown(&out)
			}
		}
	}
	play, block, task := playbook.Keywords()
	quoted := func(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }
	fmt.Fprintf(&out,
		"\n## Keywords\n\n| of | keywords |\n|---|---|\n| a play | %s |\n| a block | %s |\n| a task | %s, `with_LOOKUP` |\n",
		quoted(play), quoted(block), quoted(task))
	out.WriteString(
		"\n## Settings\n\nA flag beats the variable, which beats `ansible.cfg`. [Migrating](migrating.md#ansiblecfg) " +
			"says what becomes of the others.\n\n| ansible.cfg | variable | for the `config` lookup |\n|---|---|---|\n")
	for _, setting := range config.Defaults().Table() {
		fmt.Fprintf(&out, "| `[%s] %s` | %s | `%s` |\n", setting.Section, setting.Key,
			strings.TrimSuffix("`"+setting.Variable+"`", "``"), setting.Name)
	}
	out.WriteString("\n### Settings that stop a run\n\n| setting | allowed values | what to do |\n|---|---|---|\n")
	for _, refusal := range config.Refusals() {
		fmt.Fprintf(&out, "| %s | %s | %s |\n", quoted(refusal.Keys), cmp.Or(refusal.Allowed, "none"), refusal.Hint)
	}
	return out.String()
}

func (p Page) markdown(out *strings.Builder) {
	fmt.Fprintf(out, "\n### %s\n\n%s\n", p.Name, cell(p.Summary))
	if p.OtherNames != nil {
		fmt.Fprintf(out, "\nAlso called `%s`.\n", strings.Join(p.OtherNames, "`, `"))
	}
	table := func(title string, arguments []Argument) {
		if len(arguments) > 0 {
			fmt.Fprintf(out, "\n| %s | type | meaning |\n|---|---|---|\n", title)
		}
		for _, a := range arguments {
			fmt.Fprintf(out, "| `%s` | %s | %s |\n", a.Name, cell(a.traits()), cell(a.Doc))
		}
	}
	table("argument", p.Arguments)
	table("returns", p.Returns)
	if p.Examples != "" {
		fmt.Fprintf(out, "\n```yaml\n%s\n```\n", strings.TrimSpace(p.Examples))
	}
}
