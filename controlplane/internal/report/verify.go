package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// Offenders collects the tasks that change something in a pass that should change nothing.
type Offenders struct {
	list []*offender
	// changers holds, for a path on a host, the tasks that changed it.
	changers map[[2]string][]*offender
}

type offender struct {
	task           *event.Task
	hosts, changes []string
	diff           string
	guarded        bool
	// rivals changed one of the same paths, each of which is named.
	rivals map[*offender]string
}

// Emit implements [event.Sink].
func (o *Offenders) Emit(e event.Event) {
	r, ok := e.(*event.Result)
	if !ok || !r.Changed || !r.Resource || r.Part == event.Summary {
		return
	}
	i := slices.IndexFunc(o.list, func(known *offender) bool { return known.task.Position == r.Task.Position })
	if i < 0 {
		i = len(o.list)
		o.list = append(o.list, &offender{task: r.Task, guarded: r.Guarded, rivals: map[*offender]string{}})
	}
	culprit := o.list[i]
	host := r.Host.String()
	if len(culprit.hosts) == 0 || culprit.hosts[0] == host {
		culprit.changes = append(culprit.changes, plainStrings(r.Changes)...)
		culprit.diff += strings.Join(plainStrings(r.Diffs), "")
	}
	if !slices.Contains(culprit.hosts, host) {
		culprit.hosts = append(culprit.hosts, host)
	}
	if r.Custom {
		return // Its steps speak for themselves.
	}
	if o.changers == nil {
		o.changers = map[[2]string][]*offender{}
	}
	for _, path := range r.Paths {
		key := [2]string{host, path.String()}
		for _, other := range o.changers[key] {
			if other != culprit {
				culprit.rivals[other] = path.String()
				other.rivals[culprit] = path.String()
			}
		}
		if !slices.Contains(o.changers[key], culprit) {
			o.changers[key] = append(o.changers[key], culprit)
		}
	}
}

// Describe lists each offender: where it is, what it changed, and the likely cure.
func (o *Offenders) Describe() []string {
	const mostShown = 5
	var paragraphs []string
	for _, culprit := range o.list {
		hosts := strings.Join(culprit.hosts[:min(mostShown, len(culprit.hosts))], ", ")
		if more := len(culprit.hosts) - mostShown; more > 0 {
			hosts += fmt.Sprintf(" and %d more", more)
		}
		lines := []string{fmt.Sprintf("%s: %q changed again on %s", culprit.task.Position, culprit.task.Name, hosts)}
		for _, change := range culprit.changes[:min(mostShown, len(culprit.changes))] {
			lines = append(lines, "what: "+change)
		}
		if culprit.diff != "" {
			lines = append(lines, strings.Split(strings.TrimSuffix(culprit.diff, "\n"), "\n")...)
		}
		paragraphs = append(paragraphs, strings.Join(append(lines, "cure: "+o.advice(culprit)), "\n    "))
	}
	return paragraphs
}

func (o *Offenders) advice(culprit *offender) string {
	for _, other := range o.list {
		if path, fights := culprit.rivals[other]; fights {
			return fmt.Sprintf("this task and %q at %s undo each other on %s; let one task own it", other.task.Name,
				other.task.Position, path)
		}
	}
	action := culprit.task.Action.String()
	action = action[strings.LastIndex(action, ".")+1:]
	did := func(prefix string) bool {
		return slices.ContainsFunc(culprit.changes,
			func(change string) bool { return strings.HasPrefix(change, prefix) })
	}
	switch command := action == "command" || action == "shell" || did("run "); {
	case culprit.task.Handler:
		return "a task that changed has notified this handler; cure that task"
	case command && culprit.guarded:
		return "the command's guard or changed_when does not see that its work is done; test what the command leaves behind"
	case command:
		return "an unguarded command runs every time; say what proves it done with creates, not_if or only_if, or set changed_when: false if it only reads"
	case culprit.diff != "" && did("change the content") && action != "lineinfile":
		return "the template's output varies from run to run; look for a time, a random value or a hash without a fixed salt"
	case action == "lineinfile":
		return "the regexp must match the line that the task writes, and that line must not vary"
	case len(culprit.changes) == 0:
		return "one of its steps changes every time, or changed_when says so"
	}
	return "the task changes something every time, or a command before it undoes its work; guard it with creates or not_if"
}
