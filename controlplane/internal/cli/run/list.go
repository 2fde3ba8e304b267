package run

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

// listFlags make `run` describe the playbooks instead of running them.
type listFlags struct{ hosts, tasks, tags, syntax bool }

func (f *listFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&f.hosts, "list-hosts", false, "only list the hosts of each play")
	flags.BoolVar(&f.tasks, "list-tasks", false, "only list the tasks")
	flags.BoolVar(&f.tags, "list-tags", false, "only list the tags")
	flags.BoolVar(&f.syntax, "syntax-check", false, "only compile")
}

func tagList(tags []string) string {
	return "[" + strings.Join(slices.Compact(slices.Sorted(slices.Values(tags))), ", ") + "]"
}

func listPlays(
	ctx context.Context, app *command.App, f listFlags, session *runner.Session, plan *playbook.Plan, playbooks []string,
) error {
	var out strings.Builder
	fmt.Fprintf(&out, "\nplaybook: %s\n", strings.Join(playbooks, " "))
	for i, play := range plan.Plays {
		if f == (listFlags{syntax: true}) {
			break
		}
		name, hosts, err := session.Engine().Hosts(ctx, play)
		if err != nil {
			return BadInput(err)
		}
		pattern, _ := value.Convert(play.Hosts.Value, value.TypeList)
		var terms []string
		value.EachScalar(pattern, func(term string) { terms = append(terms, term) })
		fmt.Fprintf(&out, "\n  play #%d (%s): %s\tTAGS: %s\n", i+1, strings.Join(terms, ","), name, tagList(play.Tags))
		if f.hosts {
			fmt.Fprintf(&out, "    pattern: %s\n    hosts (%d):\n", value.Repr(pattern), len(hosts))
			for _, host := range hosts {
				fmt.Fprintf(&out, "      %s\n", host)
			}
		}
		listTasks(&out, f, play)
	}
	_, err := fmt.Fprint(app.Stdout, report.Neutralise(app.Secrets.Name(out.String()).String()))
	return err
}

func listTasks(out *strings.Builder, f listFlags, play *playbook.Play) {
	if f.tasks {
		out.WriteString("    tasks:\n")
	}
	var tags []string
	for _, section := range play.Sections {
		walkListed(section, func(task *playbook.Task) {
			tags = append(tags, task.Tags...)
			if f.tasks {
				fmt.Fprintf(out, "      %s\tTAGS: %s\n", task.Title(), tagList(task.Tags))
			}
		})
	}
	if f.tags {
		fmt.Fprintf(out, "      TASK TAGS: %s\n", tagList(tags))
	}
}

// walkListed visits what Ansible lists: neither rescue and always, nor what an include brings in.
func walkListed(steps []playbook.Step, visit func(*playbook.Task)) {
	for _, step := range steps {
		switch step := step.(type) {
		case *playbook.Task:
			visit(step)
		case *playbook.Block:
			walkListed(step.Body, visit)
		}
	}
}
