package inspect

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/manual"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// DocCommand returns `muster doc`.
func DocCommand(app *command.App) *cobra.Command {
	var list, asJSON, asMarkdown bool
	var kind, dir string
	var fill []string
	cmd := &cobra.Command{
		Use:   "doc NAME... | doc -l",
		Short: "Show the documentation of modules, actions, custom resources, filters, tests and lookups",
		Example: "muster doc copy\n" +
			"muster doc -l -t filter",
		RunE: func(cmd *cobra.Command, names []string) error {
			if list == (len(names) > 0) {
				return command.UsageError(cmd, errors.New("give names, or -l to list them"))
			}
			if kind != "" && !slices.Contains(manual.Kinds(), kind) {
				return command.UsageError(cmd,
					fmt.Errorf("--type must be one of %s", strings.Join(manual.Kinds(), ", ")))
			}
			session, err := runner.Open(app.Linked,
				runner.Request{Playbooks: []string{dir + "/-"}, Secrets: app.Secrets, Sink: app.Sink})
			if err != nil {
				return err
			}
			defer session.Close()
			pages, err := manual.Pages(session, []string{dir})
			if err != nil {
				return err
			}
			// Ansible calls every kind of task a module.
			pages = slices.DeleteFunc(pages, func(p manual.Page) bool {
				return kind != "" && p.Kind != kind && (kind != "module" || p.Kind != "action")
			})
			if !list {
				pages, err = choosePages(pages, names)
				if err != nil {
					return err
				}
			}
			switch {
			case fill != nil:
				return fillPages(app, fill, pages)
			case asJSON:
				return app.PrintJSON(pages)
			case asMarkdown:
				return app.Print(manual.Markdown(pages))
			case list:
				return app.Print(manual.List(pages))
			}
			texts := make([]string, len(pages))
			for i, page := range pages {
				texts[i] = page.Text()
			}
			return app.Print(strings.Join(texts, "\n"))
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&list, "list", "l", false, "list all names")
	flags.BoolVarP(&asJSON, "json", "j", false, "write JSON")
	flags.BoolVar(&asMarkdown, "markdown", false, "write Markdown")
	flags.StringVarP(&kind, "type", "t", "", "only this `KIND`: "+strings.Join(manual.Kinds(), ", "))
	flags.StringVar(&dir, "playbook-dir", ".", "the `DIRECTORY` whose plugins and custom resources to include")
	flags.StringSliceVar(&fill, "fill", nil, "renew the generated lists in these pages of the manual")
	flags.Lookup("fill").Hidden = true
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	return cmd
}

func fillPages(app *command.App, paths []string, pages []manual.Page) error {
	var flags []string
	run.Command(app).Flags().VisitAll(func(f *pflag.Flag) { flags = append(flags, "--"+f.Name) })
	slices.Sort(flags)
	for _, path := range paths {
		file, err := source.Read(path)
		if err != nil {
			return err
		}
		text, err := manual.Fill(file.Text, pages, flags)
		if err != nil {
			return err
		}
		if err := project.Replace(path, []byte(text)); err != nil {
			return err
		}
	}
	return nil
}

func choosePages(pages []manual.Page, names []string) (chosen []manual.Page, err error) {
	for _, name := range names {
		var known []string
		before := len(chosen)
		for _, page := range pages {
			known = append(known, page.Name)
			if page.Name == ansiblename.Short(name) || slices.Contains(page.OtherNames, ansiblename.Short(name)) {
				chosen = append(chosen, page)
			}
		}
		if len(chosen) == before {
			return nil, source.Errorf(source.Pos{}, "nothing is called %q", name).WithHint(suggest.Hint(name, known))
		}
	}
	return chosen, nil
}
