// Package task makes one attempt at one task, for one host and item.
//
// An attempt decides whether the task runs and with what (decide.go), calls its
// module or action (call.go), and judges the result (judge.go). What comes of it
// is an [Outcome]. An attempt changes no state of the run: the walk applies outcomes.
package task

import (
	"context"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Options are the operator's choices that bear on each task.
type Options struct {
	Check, WhyRun, Diff bool
	Verbosity           int
	// Stream shows the output of commands while they run.
	Stream        bool
	StrictSecrets bool
	Observing     Observing
	// WantValues asks for return values even when no task reads them.
	WantValues bool
	// Timeout, unless 0, is the limit of a task that sets none and does not wait for a person or the clock.
	// It holds for all its items and tries on a host together.
	Timeout time.Duration

	// Login and Become hold what neither keywords nor variables say.
	Login  transport.Login
	Become Become
	// Environment is that of every task, beneath what keywords set. Its values are data.
	Environment *value.Map
}

// Become is how to act as another user.
type Become struct {
	Enabled                bool
	Method, User, Password string
}

// Env is what all attempts of a run share.
type Env struct {
	Options   Options
	Behaviour config.Behaviour
	Rule      vars.Rule
	Jinja     *jinja.Env
	Secrets   *mask.Set
	Inventory *inventory.Inventory
	// Enrolled reports whether a host is an enrolled node. It may be nil.
	Enrolled func(host string) bool
	Project  Project
	Calls    *calls.Layer
	Clients  transport.Clients
	// Sink must be safe for concurrent use.
	Sink event.Sink
}

// Say emits a message.
func (e *Env) Say(level event.Level, format string, args ...any) {
	e.Sink.Emit(event.Message{Level: level, Text: e.Secrets.Textf(format, args...)})
}

// Project does all that an attempt needs of the control plane's files.
type Project interface {
	actions.Versions
	// Lookups serves the lookups and includes of one task's templates.
	Lookups(project.SearchPath) jinja.Host
	// LookupInPython reports whether a lookup was written for Ansible. It may bear the name of a built-in one.
	LookupInPython(name string) bool
	FindFile(search project.SearchPath, subdirectory, name string) (string, error)
	ReadFile(path string) ([]byte, error)
	// IsSpecial reports whether there is something other than a regular file at a path.
	IsSpecial(path string) bool
	// MentionsAccessTimes is [project.Files.MentionsAccessTimes].
	MentionsAccessTimes() bool
	// MentionsRegisterSecret is [project.Files.MentionsRegisterSecret].
	MentionsRegisterSecret() bool
	// PrepareTemplate finds and parses a template file, and returns the context to render it in.
	PrepareTemplate(
		c *jinja.Context, search project.SearchPath, name string, syntax jinja.Syntax, variables *value.Map,
	) (*jinja.Context, *jinja.Template, error)

	// FindEntry returns nil for a name that is no module or action, and EntryNames lists those that are.
	FindEntry(name string, collections []string) (*catalog.Entry, error)
	EntryNames() []string
	// NameAction completes a task whose module is named by a template.
	NameAction(task *playbook.Task, name string) (*playbook.Task, error)
	// FindInclude returns the state of an include's files, if they have to be read during the run.
	FindInclude(task *playbook.Task, args *value.Map) []project.Version
	// LoadInclude returns what an include or a custom resource brings in.
	LoadInclude(task *playbook.Task, args *value.Map, found []project.Version) (*playbook.Fragment, error)

	TempDir() (dir string, remove func(), err error)
	// KeepFiles returns once the files that the run has written in its project will outlast it.
	KeepFiles() error
}

// Site is a task on one host, at one point of the walk.
type Site struct {
	Task *playbook.Task
	// Host is empty for what a play renders before it has hosts.
	Host    string
	PlayDir string
	Walk    Walk
	// Depth counts the includes and custom resources around the task.
	Depth int
	// Gathering is set for the task with which a play gathers facts.
	Gathering bool
	// Early is set when that is done ahead of the host's wave. A failure is then kept quiet, and tried again there.
	Early bool
	// Silent keeps the task out of the report, unless it fails.
	Silent bool
	// Probing is set while finding out whether the task is about to change something.
	Probing bool
	// Rescuable is set inside a block that has a rescue.
	Rescuable bool
	// SkippedBy is set inside a block whose guard has skipped the host.
	SkippedBy  string
	Prediction *Prediction
	// Caller is the call of the custom resource that the task is a step of.
	Caller *Attempt
	// Rehearsal is set if the task is evaluated ahead of its turn.
	Rehearsal *Rehearsal
}

// Walk is what an attempt needs of the walk that has led to it.
type Walk interface {
	// Scope stacks the variables that the task sees, with what store holds as its host's own.
	Scope(store *vars.Store, locals *value.Map) *vars.Scope
	// DelegateScope is Scope for the host that the task is delegated to.
	DelegateScope(host string, locals *value.Map) *vars.Scope
	// ReadHosts is told of a pattern that a lookup has matched, and ReadFiles of a glob. They refuse what waves would
	// make wrong.
	ReadHosts(pattern string) error
	ReadFiles(glob string, found []string) error
	// HasHandler reports whether something answers a notification, and HandlerNames lists all that would.
	HasHandler(name string) bool
	HandlerNames() []string
	// Announce shows the task's banner, if that has not been done.
	Announce() *event.Task
	// RunResource converges the steps of a custom resource.
	RunResource(ctx context.Context, call *Attempt, steps *playbook.Fragment, args *value.Map) (action.Result, error)
	// Ask waits for the operator. Answered is false when there is none.
	Ask(ctx context.Context, id ID, question string, private bool) (answer string, answered bool, err error)
	// Sleep waits at a point from which the attempt could be begun again.
	Sleep(ctx context.Context, length time.Duration) error
}
