package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

type execFlags struct {
	Flags
	task              runner.AdHoc
	playbookDir, tree string
	listHosts         bool
}

// ExecCommand returns `muster exec`.
func ExecCommand(app *command.App) *cobra.Command {
	f := &execFlags{Flags: Flags{adHoc: true}}
	cmd := &cobra.Command{
		Use:   "exec PATTERN",
		Short: "Run one module on the hosts that match a pattern, as ansible does",
		Example: "muster exec -i hosts.ini web -m ping\n" +
			"muster exec -i hosts.ini web -a uptime\n" +
			"muster exec -i hosts.ini web -m service -a 'name=nginx state=restarted' --become",
		Args: command.Args(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			// A tag would leave out the one task, without a word.
			if len(f.project.tags) > 0 && !slices.Contains(f.project.tags, "all") &&
				!slices.Contains(f.project.tags, "untagged") {
				return command.UsageError(cmd, errors.New("the task of exec has no tags"))
			}
			return runAdHoc(cmd.Context(), app, f, args[0])
		},
	}
	flags := cmd.Flags()
	command.GroupFlags(flags, "The task", func(flags *pflag.FlagSet) {
		flags.StringVarP(&f.task.Module, "module-name", "m", "", "the `NAME` of the module or action (default command)")
		flags.StringVarP(&f.task.Arguments, "args", "a", "", "its `ARGUMENTS`: key=value words, free text or JSON")
		flags.IntVar(&f.task.Timeout, "task-timeout", 0, "fail it after so many `SECONDS`")
		flags.IntVarP(&f.task.Background, "background", "B", 0, "run it as a job of at most so many `SECONDS`")
		flags.IntVarP(&f.task.Poll, "poll", "P", 15, "with -B, 0 `SECONDS` leaves the job running")
		flags.StringVar(&f.playbookDir, "playbook-dir", "",
			"the `DIRECTORY` of group_vars, roles and files (default the current one)")
	})
	f.Bind(flags)
	command.GroupFlags(flags, command.OutputGroup, func(flags *pflag.FlagSet) {
		flags.BoolVarP(&f.oneLine, "one-line", "o", false, "keep each result to one line")
		flags.StringVarP(&f.tree, "tree", "t", "", "also write each host's result to a file in this `DIRECTORY`")
	})
	command.GroupFlags(flags, HostsGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&f.listHosts, "list-hosts", false, "only list the hosts")
	})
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
	f.task.Module = cmp.Or(f.task.Module, settings.AdHocModule)
	f.task.Arguments = cmp.Or(f.task.Arguments, settings.AdHocArguments)
	if f.listHosts {
		f.task.Module = "ping"
		f.task.Arguments = ""
	}
	root, err := f.task.Playbook(pattern)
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
	if !f.listHosts && settings.Plugins.AdHocCallbacks {
		if err := session.StartCallbacks(ctx); err != nil {
			return BadInput(err)
		}
	}
	if !f.listHosts {
		e := session.Engine()
		e.Sink, err = withTree(app, e.Sink, f.tree)
		if err != nil {
			return err
		}
		_, err = Converge(ctx, e, plan)
		return err
	}
	_, hosts, err := session.Engine().Hosts(ctx, plan.Plays[0])
	if err != nil {
		return BadInput(err)
	}
	heading := fmt.Sprintf("  hosts (%d):", len(hosts))
	return app.Print(strings.Join(append([]string{heading}, hosts...), "\n    ") + "\n")
}
