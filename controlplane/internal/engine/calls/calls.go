// Package calls takes a task's module calls to its node so that each runs at
// most once, however often the run is resumed.
//
// A call is recorded before it is sent, and its result before the node may
// forget it. A resumed attempt numbers its calls as before, and so finds each
// one's result in the journal, or else asks the same executor for it again.
package calls

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// ErrExecutorGone says that a call was sent to an executor that no longer runs.
var ErrExecutorGone = errors.New("outcome unknown: the executor that was running the task has gone")

// UnsentError is the error of a delivery that never left: its node could not be had.
type UnsentError struct{ Err error }

func (e *UnsentError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *UnsentError) Unwrap() error { return e.Err }

// Key names a call: the attempt that makes it, and its number there.
type Key struct {
	Attempt string
	Number  int
}

// Record is what the journal holds of a call.
type Record struct {
	// Delegate is what the task's delegate_to resolved to.
	Delegate string
	// Module is empty for guards alone, and for an action that cannot be resumed.
	Module string
	// Node is set if the call went to an enrolled node.
	Node string
	// Instance is the executor that it went to.
	Instance string
	// Result is nil until it has come. It stays so if the task's outcome follows at once.
	Result *executorv1.Result
}

// Journal stores calls. It is used from many goroutines.
type Journal interface {
	// Calls returns, by number, those that an earlier process made in an attempt that it did not finish.
	Calls(attempt string) map[int]Record
	// RecordCall returns once the record is safe, with all that was written before it.
	RecordCall(Key, Record) error
	// RecordResult need not wait, as long as the acknowledgement that follows it does.
	RecordResult(Key, *executorv1.Result) error
}

// Nodes reaches executors.
type Nodes interface {
	Greet(context.Context, transport.Target) (*executorv1.Hello, error)
	// Deliver journals the call with the instance that it goes to, sends it, and waits for its result.
	Deliver(context.Context, Delivery) (Answer, error)
	// Reset closes a node's stream, so that the next call logs in afresh.
	Reset(transport.Target)
}

// Delivery is one call on its way.
type Delivery struct {
	Key Key
	// Record has an instance if the call may have been sent before. No other executor may then take it.
	Record Record
	Target transport.Target
	Call   *executorv1.Call
	Hooks  execstream.Hooks
	// Impatient asks not to wait long for a node that is away.
	Impatient bool
}

// Answer is a result that its node holds until it is acknowledged.
type Answer struct {
	Result      *executorv1.Result
	Acknowledge func()
	// Lost, if set, reports whether the stream has broken since. What was observed is then no longer known of the node.
	Lost func() bool
}

// Layer is what all calls of a run share.
type Layer struct {
	Nodes Nodes
	// Journal may be nil.
	Journal Journal
	Files   Files
	// Secrets masks what was observed ahead, which no interceptor sees.
	Secrets *mask.Set

	// epoch counts the events that have voided what was observed ahead.
	epoch atomic.Uint64
	// calm is set if the call that ended last has voided nothing.
	calm atomic.Bool
	jobs backgroundJobs
}

// JournalError is a write to the journal that failed. It must end the run, and not just the task.
type JournalError struct{ Err error }

func (e *JournalError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *JournalError) Unwrap() error { return e.Err }
