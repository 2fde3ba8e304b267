// Package event is all that a reporter sees of a run. Every text in an event
// has a type that only the masker can construct, so forgetting to mask does not
// compile.
package event

import (
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

// Event is one of the types of this package.
type Event interface{ event() }

// Sink takes events, one at a time.
type Sink interface{ Emit(Event) }

// Status is how a task ended on a host.
type Status uint8

// The statuses.
const (
	OK Status = iota
	Changed
	Skipped
	Failed
	Unreachable
)

func (s Status) String() string {
	return [...]string{"ok", "changed", "skipped", "failed", "unreachable"}[s]
}

// PlayStart begins a play, or one batch of it.
type PlayStart struct {
	Name  mask.Text
	Hosts int
	// Names lists the hosts of the whole play, but only in a run that wants return values.
	Names []mask.Text
	// Free is set when each host goes through the tasks at its own pace.
	Free bool
}

// Task names a task.
type Task struct {
	Name mask.Text
	// Role is the one that it is in, whose name its own begins with.
	Role mask.Text
	// Action is the module or action that it names.
	Action mask.Text
	// Position is file:line:column.
	Position mask.Text
	Handler  bool
}

// TaskStart comes before a task's results.
type TaskStart struct {
	Task *Task
	// Hosts is how many will report it.
	Hosts int
}

// Part says what a result covers.
type Part uint8

// The parts.
const (
	// Whole is a task without a loop.
	Whole Part = iota
	// Item is one turn of a loop.
	Item
	// Summary follows the items of a loop.
	Summary
)

// Result is how a task, or a part of one, ended on one host.
type Result struct {
	Task *Task
	Part Part
	Host mask.Text
	// Delegate is where it ran, if elsewhere.
	Delegate mask.Text
	Label    mask.Text
	Status   Status
	// Changed is also set on a failure that changed something.
	Changed bool
	// Ignored is set on a failure that does not stop the host.
	Ignored bool
	// Custom is set for the call of a custom resource, and Step for a task inside one.
	Custom, Step bool
	// Resource is set when the task can change a node.
	Resource bool
	// Predicted is set when nothing was really changed.
	Predicted bool
	// Guarded is set when something besides its module decides whether it changes.
	Guarded bool
	// Values is the result as a playbook would register it. It may lack the
	// return values of a task that succeeded.
	Values mask.Value
	// Speaks asks for Values to be shown at any verbosity.
	Speaks bool
	// Explanation shows where in the source a failure lies.
	Explanation mask.Text
	// SkippedBy is the keyword of the guard that skipped it.
	SkippedBy mask.Text
	Guards    []Guard
	// Changes are imperatives, such as "create directory /srv".
	Changes     []mask.Text
	Assumptions []mask.Text
	Paths       []mask.Text
	Diffs       []mask.Text
	Notified    []mask.Text
	Duration    time.Duration
}

// Guard is how one guard was answered.
type Guard struct {
	Keyword, Test, Output mask.Text
	Answer                bool
}

// Retry says that a task will be tried again.
type Retry struct {
	Task *Task
	Host mask.Text
	Left int
}

// Included says that hosts go on with a file or a role.
type Included struct {
	Name, Label mask.Text
	Hosts       []mask.Text
}

// Output is a piece of what a running command printed.
type Output struct {
	Task       *Task
	Host, Text mask.Text
	Stderr     bool
	// Last ends this host's text on both channels.
	Last bool
}

// Level is the weight of a [Message].
type Level uint8

// The levels.
const (
	// Detail is shown at -v.
	Detail Level = iota
	Notice
	Warning
	Error
)

func (l Level) String() string { return [...]string{"detail", "notice", "warning", "error"}[l] }

// Message is anything else that a person should read.
type Message struct {
	Level Level
	Text  mask.Text
}

// Printed is what a callback has written to standard output.
type Printed struct{ Text mask.Text }

// Call says that a module or a plugin has answered.
type Call struct {
	Name     mask.Text
	Plugin   bool
	Duration time.Duration
}

// PluginRestart says that a plugin was started again after a fault.
type PluginRestart struct{ Name mask.Text }

// Counts is one host's line of the recap.
type Counts struct{ OK, Changed, Unreachable, Failed, Skipped, Rescued, Ignored int }

// HostRecap is how one host fared.
type HostRecap struct {
	Host mask.Text
	Counts
	// Owed lists the handlers that were notified and never ran.
	Owed []mask.Text
}

// Recap ends a run.
type Recap struct {
	Hosts              []HostRecap
	Updated, Resources int
	// Stats is what set_stats collected.
	Stats       mask.Value
	Predicted   bool
	Interrupted bool
	Elapsed     time.Duration
	// More is set on a part of a divided recap, which has only hosts.
	More bool
}

func (PlayStart) event()     {}
func (TaskStart) event()     {}
func (*Result) event()       {}
func (Retry) event()         {}
func (Included) event()      {}
func (Output) event()        {}
func (Message) event()       {}
func (Printed) event()       {}
func (Call) event()          {}
func (PluginRestart) event() {}
func (Recap) event()         {}
