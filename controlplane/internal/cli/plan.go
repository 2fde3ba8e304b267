package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/compile/outline"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// staticFlags are those of the commands that contact no node.
type staticFlags struct {
	projectFlags
	format string
}

func (f *staticFlags) bind(cmd *cobra.Command, formats ...string) {
	flags := cmd.Flags()
	flags.SetNormalizeFunc(otherSpellings)
	f.projectFlags.bind(flags)
	flags.StringVar(&f.format, "output", formats[0], "one of "+strings.Join(formats, ", "))
	// So that a run's command line can be planned as it is.
	flags.StringP("connection", "c", "", "has no effect here, since no node is contacted")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(formats, f.format) {
			return usageError(cmd,
				fmt.Errorf("--output must be one of %s, not %q", strings.Join(formats, ", "), f.format))
		}
		return nil
	}
}

func (a *app) openStatic(ctx context.Context, flags *projectFlags, playbooks []string) (*runner.Session, error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	a.sink = &report.Terminal{Out: a.stderr, Err: a.stderr, Options: report.Options{Verbosity: flags.verbosity}}
	request, err := a.request(ctx, flags, settings, playbooks)
	if err != nil {
		return nil, err
	}
	return a.openProject(ctx, request, settings)
}

func (a *app) planCommand() *cobra.Command {
	var flags staticFlags
	var graph bool
	cmd := &cobra.Command{
		Use:   "plan PLAYBOOK...",
		Short: "Compile playbooks and list their resources, contacting no node",
		Args:  usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, playbooks []string) error {
			session, err := a.openStatic(cmd.Context(), &flags.projectFlags, playbooks)
			if err != nil {
				return err
			}
			defer session.Close()
			plan, err := session.Compile()
			warnings := slices.Concat(plan.Warnings, variableFaults(session.Compiler, plan))
			for _, warning := range warnings {
				session.Say(event.Warning, "%s", source.Explain(warning, a.secrets.Hide))
			}
			if err != nil {
				if err = badInput(err); !plan.Whole {
					return err
				}
			}
			described := outline.New(cmd.Context(), session.Engine(), plan, warnings)
			switch {
			case graph && flags.format == "json":
				return usageError(cmd, errors.New("--graph and --output json exclude each other"))
			case graph:
				return cmp.Or(a.print(described.Mermaid()), err)
			case flags.format == "json":
				return cmp.Or(printJSON(a, described), err)
			}
			return cmp.Or(a.print(described.Text()), err)
		},
	}
	flags.bind(cmd, "text", "json")
	cmd.Flags().BoolVar(&graph, "graph", false, "draw the plan in Mermaid")
	return cmd
}

// variableFaults parses the templates in variables, which a run does only for those that it reads.
func variableFaults(compiler *playbook.Compiler, plan *playbook.Plan) (faults []*source.Error) {
	for _, root := range slices.Concat(plan.Variables, compiler.Files.VarsRead()) {
		playbook.EachTemplate(compiler.Files.Decoder().Value(root), func(template playbook.Analysable) {
			faults = append(faults, compiler.Check(template)...)
		})
	}
	return source.Distinct(faults)
}

// printJSON writes a document whose text has been masked already: masking JSON itself could break it.
func printJSON[T any](a *app, document T) error {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	_, err := fmt.Fprint(a.stdout, report.Neutralise(out.String()))
	return err
}
