package engine

import (
	"context"
	"strconv"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// ID names an outcome. Walking the same plan with the same outcomes gives the same ids.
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
	text := append(append(make([]byte, 0, 128), id.Run...), ' ')
	text = append(append(append(strconv.AppendQuoteToASCII(text, id.Host), ' '), id.Path...), ' ')
	text = append(strconv.AppendInt(text, int64(id.Item), 10), '.')
	return string(strconv.AppendInt(text, int64(id.Attempt), 10))
}

// Outcome is all that one evaluation decided. It holds only plain data.
type Outcome struct {
	ID     ID
	Status event.Status
	// Changed is also set on a failure that changed something.
	Changed bool
	// Ignored is set on a failure that does not stop the host.
	Ignored bool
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

	// Items is what a loop, a play's hosts or its vars_files resolved to.
	Items value.List
	// Include holds an include's arguments, and Params its loop variables.
	Include, Params *value.Map

	// Paths are those that changed or would change, and Blind is set when what
	// would change cannot be known. A why-run bases its assumptions on them.
	Paths []string
	Blind bool
}

// Notified is a handler's name or topic, rendered.
type Notified struct {
	Name   string
	Timing playbook.Timing
}

func (o *Outcome) failed() bool { return o.Status == event.Failed || o.Status == event.Unreachable }

// Journal stores a run as it goes. It is used from many goroutines. When a
// write fails, the run stops without acting on what it could not store.
type Journal interface {
	Outcome(ID) (*Outcome, bool)
	RecordOutcome(*Outcome) error
	Call(id string) (CallRecord, bool)
	RecordCall(id string, record CallRecord) error
}

// CallRecord is written before a call is sent, and again when its result has come,
// unless the task's outcome follows at once.
type CallRecord struct {
	// Instance is the executor that the call goes to.
	Instance string
	Result   *executorv1.Result
}

// settle returns the outcome called id: from the journal if it is there, and
// else by evaluating it. It returns nil when the run is over.
func (r *run) settle(ctx context.Context, id ID, evaluate func() *Outcome) *Outcome {
	id.Run = r.RunID
	if r.over(ctx) {
		return nil
	}
	if r.Journal != nil {
		if o, ok := r.Journal.Outcome(id); ok {
			for _, secret := range o.Secrets {
				r.Secrets.Add(secret)
			}
			return o
		}
	}
	o := evaluate()
	if o == nil || r.broken.Load() != nil {
		return nil
	}
	o.ID = id
	if r.Journal == nil {
		return o
	}
	// One at a time, so that no outcome is stored ahead of the secrets in it.
	r.journaling.Lock()
	defer r.journaling.Unlock()
	o.Secrets = r.Secrets.Since(r.secretsWritten)
	if err := r.Journal.RecordOutcome(o); err != nil {
		r.abort(err)
		return nil
	}
	r.secretsWritten += len(o.Secrets)
	return o
}
