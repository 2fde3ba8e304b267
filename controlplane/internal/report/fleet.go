package report

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
)

const (
	// ManyHosts is the size from which a play's results are folded.
	ManyHosts = 10
	// namedHosts is how many hosts a folded line still names.
	namedHosts = 3
)

// Fleet is a [Terminal] for somebody who watches many hosts. It shows failures
// at once and in full, folds the results that are alike, and keeps a line of
// progress at the bottom. Plays with few hosts pass through unchanged.
type Fleet struct {
	terminal *Terminal
	// width gives the columns of the screen.
	width func() int

	mu            sync.Mutex
	folding, free bool
	// folded is set once any play has been, and then the recap is too.
	folded bool
	// standing counts the hosts that have come through the tasks shown so far.
	standing int
	// open holds the tasks whose results are still coming, oldest first.
	open []*tally
	progress
}

// tally gathers the results of one task.
type tally struct {
	task                            *event.Task
	began                           time.Time
	expected, done, changed, failed int
	// stopped counts the failures that were not ignored.
	stopped  int
	retrying map[string]bool
	groups   []*alike
	byText   map[string]*alike
}

// alike is a result that several hosts share.
type alike struct {
	// text is what the terminal would print, with hostMark for the host.
	text  string
	hosts []string
}

// hostMark cannot come from a node, whose control codes are spelled out.
const hostMark = "\x00"

// NewFleet folds what terminal would show. Close it.
func NewFleet(terminal *Terminal, width func() int) *Fleet {
	f := &Fleet{terminal: terminal, width: width}
	f.start()
	return f
}

// Emit implements [event.Sink].
func (f *Fleet) Emit(e event.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := e.(type) {
	case event.Call, event.PluginRestart:
		return
	case event.PlayStart:
		f.settleAll()
		f.folding = e.Hosts >= ManyHosts
		f.free = e.Free
		f.standing = e.Hosts
		f.folded = f.folded || f.folding
	case event.Recap:
		f.settleAll()
		if f.folded {
			f.erase()
			f.terminal.recapWith(e, foldRecap(e.Hosts))
			f.terminal.flush(f.terminal.Out)
			return
		}
	}
	if !f.folding || !f.fold(e) {
		f.erase()
		f.terminal.Emit(e)
	}
}

// fold reports whether it has taken the event.
func (f *Fleet) fold(e event.Event) bool {
	switch e := e.(type) {
	case event.TaskStart:
		if !f.free {
			f.settleAll()
		}
		f.tallyOf(e.Task).expected += e.Hosts
		return f.free
	case event.Retry:
		f.tallyOf(e.Task).retrying[e.Host.String()] = true
		return true
	case event.Included:
		if len(e.Hosts) > namedHosts {
			f.erase()
			f.terminal.included(e, fmt.Sprintf("%d hosts", len(e.Hosts)))
			f.terminal.flush(f.terminal.Out)
		}
		return f.free || len(e.Hosts) > namedHosts
	case *event.Result:
		f.foldResult(e)
		return true
	}
	return false
}

func (f *Fleet) foldResult(r *event.Result) {
	failed := r.Status == event.Failed || r.Status == event.Unreachable
	var t *tally
	if r.Step && len(f.open) > 0 { // It belongs to the call of its custom resource.
		t = f.open[len(f.open)-1]
	} else {
		t = f.tallyOf(r.Task)
	}
	if r.Part != event.Item && !r.Step {
		delete(t.retrying, r.Host.String())
		t.done++
		if failed {
			t.failed++
		} else if r.Status == event.Changed {
			t.changed++
		}
	}
	if failed && !r.Ignored {
		f.showFailure(r, t)
	} else if text := f.terminal.linesWithoutHost(r); text != "" {
		if t.byText[text] == nil {
			t.byText[text] = &alike{text: text}
			t.groups = append(t.groups, t.byText[text])
		}
		t.byText[text].hosts = append(t.byText[text].hosts, Neutralise(oneLine(r.Host)))
	}
	for len(f.open) > 0 && f.open[0].done >= f.open[0].expected && (!f.free || f.open[0].done >= f.standing) {
		f.showOldest(1)
	}
}

func (f *Fleet) showFailure(r *event.Result, t *tally) {
	shown := *r
	if !r.Step {
		shown.Task = t.task // One banner serves all its hosts.
	}
	if r.Part != event.Item && !r.Step {
		t.stopped++
	}
	f.erase()
	f.terminal.Emit(&shown)
}

// tallyOf goes by name and place, since without lock step each host announces the task anew.
func (f *Fleet) tallyOf(task *event.Task) *tally {
	for _, t := range slices.Backward(f.open) {
		if t.task == task || f.free && *t.task == *task {
			return t
		}
	}
	t := &tally{task: task, began: time.Now(), retrying: map[string]bool{}, byText: map[string]*alike{}}
	f.open = append(f.open, t)
	return t
}

func (f *Fleet) settleAll() { f.showOldest(len(f.open)) }

// showOldest shows the results of the oldest tasks.
func (f *Fleet) showOldest(count int) {
	for _, t := range f.open[:count] {
		f.standing -= t.stopped
		if len(t.groups) > 0 {
			f.erase()
			f.terminal.enter(t.task)
		}
		for _, group := range t.groups {
			slices.Sort(group.hosts)
			who := "[" + strings.Join(group.hosts[:min(len(group.hosts), namedHosts)], ", ") + "]"
			if len(group.hosts) > namedHosts {
				who = fmt.Sprintf("%d hosts", len(group.hosts))
			}
			f.terminal.pending.WriteString(strings.ReplaceAll(group.text, hostMark, who))
		}
	}
	f.open = f.open[count:]
	f.terminal.flush(f.terminal.Out)
}

// linesWithoutHost returns the lines of a result, with hostMark in place of its host.
func (t *Terminal) linesWithoutHost(r *event.Result) string {
	scratch := Terminal{Options: t.Options, current: r.Task, nameless: true}
	nameless := *r
	nameless.Host = mask.Text{}
	scratch.result(&nameless)
	return scratch.pending.String()
}

// foldRecap gives one line to all the hosts that fared alike and well. Those with a failure keep their own, at the end.
func foldRecap(hosts []event.HostRecap) (lines []recapLine) {
	var troubled []recapLine
	well := map[event.Counts][]string{}
	for _, host := range hosts {
		if host.Failed+host.Unreachable > 0 {
			troubled = append(troubled, recapLine{oneLine(host.Host), host.Counts})
			continue
		}
		if well[host.Counts] == nil {
			lines = append(lines, recapLine{Counts: host.Counts})
		}
		well[host.Counts] = append(well[host.Counts], oneLine(host.Host))
	}
	var folded []recapLine
	for _, line := range lines {
		names := well[line.Counts]
		if len(names) > namedHosts {
			names = []string{fmt.Sprintf("%d hosts", len(names))}
		}
		for _, name := range names {
			folded = append(folded, recapLine{name, line.Counts})
		}
	}
	return append(folded, troubled...)
}
