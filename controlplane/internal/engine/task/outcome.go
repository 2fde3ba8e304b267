package task

import (
	"slices"
	"strconv"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// ID names an outcome. Walking the same plan with the same outcomes gives the
// same ids, whatever the waves are and whichever host comes first.
type ID struct {
	Run string
	// Host is empty for what a play decides for all its hosts.
	Host string
	// Path leads through plays, batches, includes and handlers to a task.
	Path string
	// Item and Attempt count from 1; 0 stands for the task as a whole.
	Item, Attempt int
}

func (id ID) String() string {
	text := append(make([]byte, 0, 128), id.Run...)
	text = strconv.AppendQuoteToASCII(append(text, ' '), id.Host)
	text = append(append(text, ' '), id.Path...)
	text = strconv.AppendInt(append(text, ' '), int64(id.Item), 10)
	text = strconv.AppendInt(append(text, '.'), int64(id.Attempt), 10)
	return string(text)
}

// Outcome is all that one evaluation decided. It holds only plain data.
type Outcome struct {
	ID     ID
	Status event.Status
	// Changed is also set on a failure that changed something.
	Changed bool
	// Ignored is set on a failure that does not stop the host.
	Ignored bool
	// Premature is set on a failure to read what another wave has yet to set. It would not
	// have happened without waves, so the playbook's ways of handling failures do not apply.
	Premature bool
	// Called is set if a call may have reached a node, and Touched if one has changed it, or may have.
	Called, Touched bool
	// Delegate is the host that its calls went to, unless that is the task's own.
	Delegate string
	// Again asks for another attempt, and Last ends a loop early.
	Again, Last bool
	// SkippedBy is the keyword of the guard that skipped the task.
	SkippedBy string
	// Result is dropped once it has been reported, unless something reads it later.
	Result *value.Map

	Registered *value.Map
	// Set and Facts are what set_fact and the node said of FactsHost, or else of this host.
	Set, Facts *value.Map
	FactsHost  string
	Effects    actions.Effects
	Notify     []Notified
	// Secrets are those that the run learnt since the outcome before.
	Secrets []string
	// Reads are those of the task, on any host, that no outcome before has held.
	Reads []Read

	// Items is what a loop or a play's hosts resolved to.
	Items value.List
	// Include holds an include's arguments, and Params its loop variables.
	Include, Params *value.Map
	// Sources are the files that an include or an entry of vars_files resolved to.
	Sources []project.Version

	// Paths are those that changed or would change, and Unpredictable is set when
	// what would change cannot be known. A why-run bases its assumptions on them.
	Paths         []string
	Unpredictable bool
}

// Notified is a handler's name or topic, rendered.
type Notified struct {
	Name   string
	Timing playbook.Timing
}

// Failed is also true for a host that was unreachable, and for a failure that is ignored.
func (o *Outcome) Failed() bool { return o.Status == event.Failed || o.Status == event.Unreachable }

func (o *Outcome) setVerdict(changed, failed bool) {
	o.Changed = changed
	switch {
	case failed:
		o.Status = event.Failed
	case changed:
		o.Status = event.Changed
	default:
		o.Status = event.OK
	}
	o.Result.Set("changed", value.Bool(changed))
	o.Result.Set("failed", value.Bool(failed))
}

func (o *Outcome) skip(reason string) {
	o.Status = event.Skipped
	o.Result = value.NewMap(4)
	o.Result.Set("changed", value.Bool(false))
	o.Result.Set("skipped", value.Bool(true))
	o.Result.Set("skip_reason", value.Text(reason))
}

// mostPaths caps the paths of a prediction: every call carries them, and more would add little.
const mostPaths = 200

// Prediction is what a why-run expects earlier tasks to have done on a host.
type Prediction struct {
	paths [][]byte
	// anything is set once a change could have been to anything at all.
	anything bool
	// guesses are the variables that hold, or come from, the output of a command that did not run.
	guesses []string
}

// Clone returns a prediction that can go its own way.
func (p *Prediction) Clone() *Prediction {
	return &Prediction{slices.Clone(p.paths), p.anything, slices.Clone(p.guesses)}
}

// Add takes in what an outcome would have changed.
func (p *Prediction) Add(o *Outcome) {
	if o.Unpredictable {
		p.guesses = slices.Concat(p.guesses, o.Registered.Names(), o.Set.Names())
	}
	if !o.Changed {
		return
	}
	for _, path := range o.Paths {
		p.paths = append(p.paths, []byte(path))
	}
	if o.Unpredictable || len(o.Paths) == 0 || len(p.paths) > mostPaths {
		p.anything = true
	}
	p.paths = p.paths[max(0, len(p.paths)-mostPaths):]
}
