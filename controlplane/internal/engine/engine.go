// Package engine converges hosts on a plan.
//
// It does no I/O of its own: nodes, lookups and people are reached through
// [World]. A run's state changes only by applying an [Outcome], and each outcome
// has a stable [ID], so a run that keeps a [Journal] can be resumed.
package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/inventory"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/crew"
	"github.com/musterfleet/muster/proto/link"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// World is everything outside the process, besides the project's files.
type World interface {
	// Open returns the stream to a node.
	Open(context.Context, transport.Target) (Node, error)
	// Reset closes it, so that the next call logs in afresh.
	Reset(transport.Target)
	// Templates serves the lookups and includes of one task's templates.
	Templates(project.SearchPath) jinja.Host
	// Ask puts a question to the operator. Answered is false when there is none.
	Ask(ctx context.Context, question string, private bool) (answer string, answered bool, err error)
}

// Node is the stream to one executor.
type Node interface {
	Greeting() *executorv1.Hello
	Call(context.Context, *executorv1.Call, link.Hooks) (*executorv1.Result, error)
	Acknowledge(id string)
}

// JournalingNode is reached through the keeper of the journal, so its Call writes
// the record that must precede a call, and saves a round trip.
type JournalingNode interface {
	Node
	Journals()
}

// ErrStale, from a [JournalingNode], says that it must be opened again. The call was neither recorded nor sent.
var ErrStale = errors.New("the node is no longer as it was greeted")

// Fleet knows which hosts are enrolled nodes, and their last facts.
type Fleet interface {
	Enrolled(host string) bool
	Facts(host string) *value.Map
}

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
	Check, WhyRun, Diff bool
	Verbosity           int
	// Forks caps the hosts that work at once.
	Forks int
	// Limit, unless empty, is a pattern of the only hosts that plays may select.
	Limit         string
	StartAtTask   string
	ForceHandlers bool
	Gathering     Gathering
	// Stream shows the output of commands while they run.
	Stream        bool
	StrictSecrets bool
	// WantValues asks for return values even when no task reads them.
	WantValues bool
	// Step asks before each task.
	Step bool
	// FactCache may be nil.
	FactCache FactCache

	// Login and Become hold what neither keywords nor variables say.
	Login  transport.Target
	Become Become
	// Environment is that of every task, beneath what keywords set. Its values are data.
	Environment *value.Map
	// Magic holds the variables that describe the command line.
	Magic *value.Map
}

// Become is how to act as another user.
type Become struct {
	Enabled                bool
	Method, User, Password string
}

// Engine holds the parts that a run needs.
type Engine struct {
	Options
	Compiler  *playbook.Compiler
	Inventory *inventory.Inventory
	Secrets   *mask.Set
	World     World
	Sink      event.Sink
	// Journal may be nil. To resume a run, give it the same journal and RunID.
	Journal Journal
	RunID   string
	// Fleet is nil outside a rollout.
	Fleet Fleet
	// Owed holds, by host, what an earlier run left owing. It runs with the handlers of its play's tasks.
	Owed map[string][]Debt
	// Narrow, if set, is widened by the first batch of several hosts.
	Narrow *crew.Narrow
}

// Verdict is how a run ended.
type Verdict struct {
	Failed, Unreachable, Interrupted bool
	Updated                          int
	// Complete is set when every play came to its end.
	Complete bool
	// Hosts holds those that took part in a play.
	Hosts map[string]HostVerdict
}

// HostVerdict is how a run ended for one host.
type HostVerdict struct {
	Failed, Unreachable bool
	Updated             int
	Owed                []Debt
}

type run struct {
	Engine
	hostvars value.Value
	// playDir holds the playbook of the current play.
	playDir string
	// broken is what ended the run before its time, other than an interrupt.
	broken atomic.Pointer[error]
	// started is set once the task that --start-at-task names has been reached.
	started  atomic.Bool
	stepping atomic.Bool
	// asking keeps one conversation with the operator from cutting into another.
	asking   sync.Mutex
	emitting sync.Mutex
	crew     crew.Crew

	journaling     sync.Mutex
	secretsWritten int

	// mu guards what follows, and the counts of hosts.
	mu    sync.RWMutex
	hosts map[string]*host
	stats value.Map
}

// Run converges the plan. Its error is for a fault of the run as a whole: hosts
// that fail are in the verdict.
func (e Engine) Run(ctx context.Context, plan *playbook.Plan) (Verdict, error) {
	began := time.Now()
	r := e.newRun()
	played := 0
	for played < len(plan.Plays) && !r.over(ctx) && r.play(ctx, played, plan.Plays[played]) {
		played++
	}
	r.saveFacts()
	verdict := r.recap(ctx.Err() != nil, time.Since(began))
	verdict.Complete = played == len(plan.Plays)
	if err := r.broken.Load(); err != nil {
		return verdict, *err
	}
	if verdict.Complete && !r.started.Load() {
		r.say(event.Warning, "no task matches --start-at-task %q, which cannot see into includes; --list-tasks shows the names", e.StartAtTask)
	}
	return verdict, nil
}

func (e Engine) newRun() *run {
	if e.RunID == "" {
		e.RunID = rand.Text()[:12]
	}
	if e.WhyRun {
		e.Check, e.Diff = true, true
	}
	r := &run{Engine: e, hosts: map[string]*host{}}
	r.hostvars = jinja.Scoped{Scope: hostsScope{r}}
	r.started.Store(e.StartAtTask == "")
	r.stepping.Store(e.Step)
	return r
}

// abort ends the run. Calls in flight are left to finish: whoever resumes the
// run will ask for their results.
func (r *run) abort(err error) { r.broken.CompareAndSwap(nil, &err) }

func (r *run) over(ctx context.Context) bool { return ctx.Err() != nil || r.broken.Load() != nil }

func (r *run) emit(e event.Event) {
	r.emitting.Lock()
	defer r.emitting.Unlock()
	r.Sink.Emit(e)
}

func (r *run) say(level event.Level, format string, args ...any) {
	r.emit(event.Message{Level: level, Text: r.Secrets.Textf(format, args...)})
}
