// Package engine walks a plan with sets of hosts.
//
// The walk decides which hosts meet which task next, and applies what comes of
// it. Package task makes each attempt, and package calls takes its calls to the
// nodes. None of them does I/O or knows a module by name: files, nodes, people
// and the pace of the run are reached through the interfaces of [Engine].
//
// A run's state changes only by applying an outcome, and each outcome has a
// stable id, so a run that keeps a [Journal] can be resumed.
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Project does all that a run needs of the control plane's files.
type Project interface {
	task.Project
	calls.Files
	// FindVarsFile returns the files that an entry of vars_files stands for, as they are now.
	FindVarsFile(playDir string, name value.Value) ([]project.Version, error)
	// VarsAt reads the variables of a file or a directory as they are now. It returns nil only if that is gone.
	VarsAt(path string) (*value.Map, error)
	// ReadPlaybookVars puts the group_vars and host_vars beside a playbook in force, in place of the last one's.
	ReadPlaybookVars(dir string) error
	RefreshInventory(context.Context) error
}

// Fleet knows which hosts are enrolled nodes, and their last facts.
type Fleet interface {
	Enrolled(host string) bool
	// Facts is asked only when a template may read them or a task may hide them, and for many hosts at once.
	Facts(host string) *value.Map
}

// Ask puts a question to the operator. Answered is false when there is none.
type Ask func(ctx context.Context, question string, private bool) (answer string, answered bool, err error)

// Gathering says when a play that does not set gather_facts gathers them.
type Gathering string

// The policies.
const (
	GatherImplicit Gathering = "implicit"
	GatherExplicit Gathering = "explicit"
	GatherSmart    Gathering = "smart"
)

// Options are the operator's choices for a run.
type Options struct {
	task.Options
	// Forks caps the hosts that work at once.
	Forks int
	// Limit, unless empty, is a pattern of the only hosts that plays may select.
	Limit         string
	StartAtTask   string
	ForceHandlers bool
	Gathering     Gathering
	// Step asks before each task.
	Step bool
	// FactCache may be nil.
	FactCache FactCache
	// Labels names the labels of nodes, or variables of hosts, that a scheduler is to be told of.
	Labels []string
	// Magic holds the variables that describe the command line.
	Magic *value.Map
}

// Engine holds the parts that a run needs.
type Engine struct {
	Options   Options
	Behaviour config.Behaviour
	Rule      vars.Rule
	// Extra holds the variables of -e.
	Extra     *value.Map
	Jinja     *jinja.Env
	Secrets   *mask.Set
	Inventory *inventory.Inventory

	Project Project
	Nodes   calls.Nodes
	Sink    event.Sink
	// Clients runs the programs that reach a node by themselves.
	Clients transport.Clients
	// Ask may be nil when nobody is there to answer.
	Ask Ask

	// Journal may be nil. To resume a run, give it the same journal and RunID.
	Journal Journal
	RunID   string
	// Scheduler and Fleet are nil outside a rollout.
	Scheduler Scheduler
	Fleet     Fleet
	// RanOnce holds, for a retry, what the waves of the earlier attempts have reported.
	RanOnce RanOnce
}

// Verdict is how a run ended.
type Verdict struct {
	Failed, Unreachable, Interrupted bool
	Updated                          int
	// Complete is set when every play came to its end.
	Complete bool
	// Hosts holds those that took part in a play.
	Hosts map[string]HostVerdict
	// Unreached lists the hosts of the plays that never began, in a run that has a scheduler.
	Unreached []string
	// Facts holds what each enrolled node has reported.
	Facts map[string]*value.Map
}

// HostVerdict is how a run ended for one host.
type HostVerdict struct{ Failed, Unreachable bool }

// run is the state that lasts from the first play to the last.
type run struct {
	engine    Engine
	env       *task.Env
	scheduler Scheduler
	outcomes  *outcomes
	operator  *operator
	hosts     *hosts

	// broken is what ended the run before its time, other than an interrupt.
	broken atomic.Pointer[error]
	// started is set once the task that --start-at-task names has been reached.
	started atomic.Bool
	// answeredOnce holds the run_once tasks that have only observed, since the last one that may have changed something.
	answeredOnce RanOnce

	statsMu sync.Mutex
	stats   value.Map
}

// Run converges the plan. Its error is for a fault of the run as a whole: hosts
// that fail are in the verdict.
func (e Engine) Run(ctx context.Context, plan *playbook.Plan) (Verdict, error) {
	began := time.Now()
	r := e.newRun()
	r.warnOfGroupNames()
	begun, complete := 0, true
	for complete && begun < len(plan.Plays) {
		complete = r.runPlay(ctx, begun, plan.Plays[begun])
		begun++
	}
	r.hosts.saveFacts()
	verdict := r.recap(ctx.Err() != nil, time.Since(began))
	verdict.Complete = complete
	if !complete && e.Scheduler != nil {
		// The last play may have been stopped before the scheduler heard of it.
		verdict.Unreached = r.unreached(context.WithoutCancel(ctx), plan.Plays[begun-1:])
	}
	if err := r.broken.Load(); err != nil && !errors.Is(*err, ErrStopped) {
		return verdict, *err
	}
	if complete && !r.started.Load() {
		r.env.Say(event.Warning,
			"no task matches --start-at-task %q, which cannot see into includes; --list-tasks shows the names",
			e.Options.StartAtTask)
	}
	return verdict, nil
}

func (e Engine) newRun() *run {
	if e.RunID == "" {
		e.RunID = rand.Text()[:12]
	}
	if e.Options.WhyRun {
		e.Options.Check = true
		e.Options.Diff = true
	}
	sink := &serialSink{sink: e.Sink}
	r := &run{engine: e, scheduler: e.Scheduler, answeredOnce: RanOnce{}}
	if r.scheduler == nil {
		r.scheduler = &unscheduled{}
	}
	r.env = &task.Env{
		Options: e.Options.Options, Behaviour: e.Behaviour, Rule: e.Rule,
		Jinja: e.Jinja, Secrets: e.Secrets, Inventory: e.Inventory,
		Project: e.Project, Clients: e.Clients, Sink: sink,
		Calls: &calls.Layer{Nodes: e.Nodes, Journal: e.Journal, Files: e.Project, Secrets: e.Secrets},
	}
	r.scheduler.AfterEachPause(r.env.Calls.Void)
	if e.Fleet != nil {
		r.env.Enrolled = e.Fleet.Enrolled
	}
	r.outcomes = &outcomes{run: r, journal: e.Journal}
	r.operator = newOperator(r, sink)
	r.hosts = newHosts(r)
	r.started.Store(e.Options.StartAtTask == "")
	return r
}

// abort ends the run. Calls in flight are left to finish: whoever resumes the
// run will ask for their results.
func (r *run) abort(err error) { r.broken.CompareAndSwap(nil, &err) }

func (r *run) aborted() bool { return r.broken.Load() != nil }

func (r *run) over(ctx context.Context) bool { return ctx.Err() != nil || r.aborted() }

// serialSink hands on events one at a time.
type serialSink struct {
	mu   sync.Mutex
	sink event.Sink
}

func (s *serialSink) Emit(e event.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sink.Emit(e)
}
