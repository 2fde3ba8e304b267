package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/conformance"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/install"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/action"
)

func checkCommand(app *command.App) *cobra.Command {
	var subject conformance.Subject
	cmd := &cobra.Command{
		Use:   "check [DIR | EXECUTABLE]",
		Short: "Check a plugin's directory, or put an executable through the wire protocol's rules",
		Long: "For a directory, check the manifest, build, handshake, schemas, documentation and examples.\n\n" +
			"For an executable in any language, try each rule of the wire protocol. Its calls are in check mode,\n" +
			"with made-up arguments, and a stand-in answers for the node.",
		Example: "muster plugin check acme.tools\n" +
			"muster plugin check bin/linux-amd64 --env PATH --timeout 30s",
		Args: command.Args(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			subject.Path = argumentOr(args, 0, ".")
			if err := checkFlags(cmd, subject); err != nil {
				return command.UsageError(cmd, err)
			}
			if isProgram(subject.Path) {
				return checkProgram(cmd.Context(), app, subject)
			}
			return check(cmd.Context(), app, subject.Path)
		},
	}
	command.GroupFlags(cmd.Flags(), "For an executable", func(flags *pflag.FlagSet) {
		flags.StringSliceVar(&subject.Environment, "env", nil,
			"pass on the variables of this `name`, as the manifest's environment would; * matches any text")
		flags.DurationVar(&subject.CallTime, "timeout", 10*time.Second, "the `time` that one call may take")
	})
	return cmd
}

func checkFlags(cmd *cobra.Command, subject conformance.Subject) error {
	if _, err := os.Stat(subject.Path); err == nil && !isProgram(subject.Path) {
		if cmd.Flags().Changed("env") || cmd.Flags().Changed("timeout") {
			return fmt.Errorf("--env and --timeout are for an executable, which %s is not", subject.Path)
		}
	}
	if subject.CallTime <= 0 {
		return errors.New("--timeout must be above zero")
	}
	for _, pattern := range subject.Environment {
		if !bundle.IsVariablePattern(pattern) {
			return fmt.Errorf("--env takes a name, or a pattern such as AWS_*, which %q is not", pattern)
		}
	}
	return nil
}

// check installs the plugin in a throwaway project, and compiles its examples there.
func check(ctx context.Context, app *command.App, dir string) error {
	project, err := os.MkdirTemp("", "muster-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(project)
	plugin, err := install.Project{Dir: project, Progress: displayOn(app)}.Install(ctx, dir, nil)
	if err != nil {
		return err
	}
	session, err := runner.Open(app.Linked,
		runner.Request{
			Playbooks: []string{filepath.Join(project, "examples.yml")}, Secrets: app.Secrets, Sink: app.Sink,
		})
	if err != nil {
		return err
	}
	defer session.Close()
	faults := append(plugin.NamingFaults(), install.DocumentationFaults(plugin.Description)...)
	for _, offer := range plugin.Description.Offers {
		entry, _ := session.Compiler.Catalog.Find(offer.Schema.Of, nil)
		if offer.Schema.Of != "" && (entry == nil || entry.Plugin != "") {
			faults = append(faults, fmt.Errorf("the %s %s takes the arguments of %q, which is not built in", offer.Kind,
				offer.Name, offer.Schema.Of))
		}
		faults = append(faults, compileExamples(session.Compiler, project, offer)...)
	}
	for _, name := range plugin.Resources() {
		if path, ok := session.Plugins.ResourceFile(plugin.Name + "." + name); ok {
			_, err := session.Compiler.Resource(path)
			faults = append(faults, err)
		}
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	return app.Print(fmt.Sprintf("%s %s passes: manifest, build, handshake, schemas, documentation, examples\n",
		plugin.Name, plugin.Version))
}

// compileExamples counts warnings as faults: an example has no branch for another system.
func compileExamples(compiler *playbook.Compiler, dir string, offer action.Offer) []error {
	tasks, err := yaml.Parse(
		&source.File{Path: fmt.Sprintf("examples of the %s %s", offer.Kind, offer.Name), Text: offer.Doc.Examples})
	if err != nil {
		return []error{err}
	}
	plays, err := yaml.Parse(&source.File{Text: "- {tasks: [], hosts: all}"})
	if err != nil {
		return []error{err}
	}
	plays.Items[0].Pairs[0].Value = tasks
	plan, err := compiler.CompileText(plays, dir)
	faults := []error{err}
	for _, warning := range plan.Warnings {
		faults = append(faults, warning)
	}
	return faults
}
