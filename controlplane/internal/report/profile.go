package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// slowestShown is the length of each list of a [Profile].
const slowestShown = 10

// Profile lists the slowest tasks and hosts when a run ends.
type Profile struct {
	Out   io.Writer
	tasks map[event.Task]*taskTimes
	hosts map[string]time.Duration
}

type taskTimes struct {
	total, longest time.Duration
	runs           int
	slowestHost    string
}

// Emit implements [event.Sink].
func (p *Profile) Emit(e event.Event) {
	switch e := e.(type) {
	case *event.Result:
		if e.Part != event.Item && !e.Step {
			p.add(e)
		}
	case event.Recap:
		_, _ = io.WriteString(p.Out, Neutralise(p.String())) // As for the recap itself.
		p.tasks, p.hosts = nil, nil
	}
}

func (p *Profile) add(r *event.Result) {
	if p.tasks == nil {
		p.tasks = map[event.Task]*taskTimes{}
		p.hosts = map[string]time.Duration{}
	}
	if p.tasks[*r.Task] == nil {
		p.tasks[*r.Task] = &taskTimes{}
	}
	times := p.tasks[*r.Task]
	host := oneLine(r.Host)
	times.total, times.runs = times.total+r.Duration, times.runs+1
	if r.Duration >= times.longest {
		times.longest = r.Duration
		times.slowestHost = host
	}
	p.hosts[host] += r.Duration
}

// String ranks a task by its slowest host, since that is whom the others wait for.
func (p *Profile) String() string {
	var out strings.Builder
	tasks := slices.SortedFunc(maps.Keys(p.tasks),
		func(a, b event.Task) int { return cmp.Compare(p.tasks[b].longest, p.tasks[a].longest) })
	fmt.Fprintf(&out, "\nSLOWEST TASKS\n%9s %9s\n", "longest", "mean")
	for _, task := range tasks[:min(len(tasks), slowestShown)] {
		times := p.tasks[task]
		fmt.Fprintf(&out, "%9s %9s  %s (%s), on %s\n", rounded(times.longest),
			rounded(times.total/time.Duration(times.runs)), oneLine(task.Name), oneLine(task.Position),
			times.slowestHost)
	}
	hosts := slices.SortedFunc(maps.Keys(p.hosts), func(a, b string) int { return cmp.Compare(p.hosts[b], p.hosts[a]) })
	out.WriteString("\nSLOWEST HOSTS\n")
	for _, host := range hosts[:min(len(hosts), slowestShown)] {
		fmt.Fprintf(&out, "%9s  %s\n", rounded(p.hosts[host]), host)
	}
	return out.String()
}
