package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

type execFlags struct {
	Flags
	module, arguments, playbookDir string
	timeout, background, poll      int
	listHosts                      bool
}

func ExecCommand(app *command.App) *cobra.Command {
	f := &execFlags{Flags: Flags{adHoc: true}}
	cmd := &cobra.Command{
		Use:   "exec PATTERN",
		Short: "Run one module on the hosts that match a pattern, as ansible does",
		Args:  command.Args(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			// To ansible, -t names a directory. As a tag it would leave out the one task, without a word.
			if len(f.project.tags) > 0 && !slices.Contains(f.project.tags, "all") &&
				!slices.Contains(f.project.tags, "untagged") {
				return command.UsageError(cmd, errors.New("the task of exec has no tags, and -t is not ansible's --tree"))
			}
			return runAdHoc(cmd.Context(), app, f, args[0])
		},
	}
	flags := cmd.Flags()
	f.Bind(flags)
	flags.StringVarP(&f.module, "module-name", "m", "", "the module or action (default command)")
	flags.StringVarP(&f.arguments, "args", "a", "", "its `ARGUMENTS`: key=value words, free text or JSON")
	flags.IntVar(&f.timeout, "task-timeout", 0, "fail it after so many `SECONDS`")
	flags.IntVarP(&f.background, "background", "B", 0, "run it as a job of at most so many `SECONDS`")
	flags.IntVarP(&f.poll, "poll", "P", 15, "with -B, 0 leaves the job running")
	flags.BoolVarP(&f.oneLine, "one-line", "o", false, "keep each result to one line")
	flags.BoolVar(&f.listHosts, "list-hosts", false, "only list the hosts")
	flags.StringVar(&f.playbookDir, "playbook-dir", "",
		"the `DIRECTORY` of group_vars, roles and files (default the current one)")
	command.AllowAbbreviations(flags)
	return cmd
}

func runAdHoc(ctx context.Context, app *command.App, f *execFlags, pattern string) error {
	session, err := Open(ctx, app, &f.Flags, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	settings := session.Settings()
	name := cmp.Or(f.module, settings.AdHocModule)
	if f.listHosts {
		name, f.arguments = "ping", ""
	}
	root, err := f.playbook(pattern, name)
	if err != nil {
		return BadInput(err)
	}
	dir, err := filepath.Abs(cmp.Or(f.playbookDir, settings.PlaybookDir))
	if err != nil {
		return err
	}
	plan, err := session.Compiler.CompileText(root, dir)
	if err != nil {
		return BadInput(err)
	}
	if !f.listHosts {
		_, err = Converge(ctx, session.Engine(), plan)
		return err
	}
	_, hosts, err := session.Engine().Hosts(ctx, plan.Plays[0])
	if err != nil {
		return BadInput(err)
	}
	return app.Print(strings.Join(append([]string{fmt.Sprintf("  hosts (%d):", len(hosts))}, hosts...), "\n    ") + "\n")
}

func (f *execFlags) playbook(pattern, module string) (*yaml.Node, error) {
	var args value.Value = value.Text(f.arguments)
	parsed, err := value.ParseJSON([]byte(f.arguments))
	if err == nil && strings.HasPrefix(strings.TrimSpace(f.arguments), "{") {
		args = parsed
	}
	task := value.NewMap(4).Set(module, args)
	if f.timeout > 0 {
		task.Set("timeout", value.Int(f.timeout))
	}
	if f.background > 0 {
		task.Set("async", value.Int(f.background)).Set("poll", value.Int(f.poll))
	}
	play := value.NewMap(3).
		Set("hosts", value.Text(pattern)).
		Set("gather_facts", value.Bool(false)).
		Set("tasks", value.List{task})
	return yaml.Parse(&source.File{
		Path:         "the command line",
		Text:         string(value.JSONFormat{}.Append(nil, value.List{play})),
		Confidential: true,
	})
}
