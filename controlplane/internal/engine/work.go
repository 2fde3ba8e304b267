package engine

import (
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// work is what has become of the tasks that could change a host. It tells a
// canary that has tried a release, and a host that a rollback has restored.
type work struct {
	// done is set once one has succeeded on the host itself, and missed once one has been skipped or has failed there.
	done, missed atomic.Bool
	// besides is set by one that was delegated, or that is said never to change anything.
	besides atomic.Bool
}

func (w *work) note(j *taskRun, o *task.Outcome, onHost bool) {
	if !j.task.IsResource() || j.frame.probing || o.Again {
		return
	}
	skipped := o.Status == event.Skipped
	if skipped { // It has not chosen its delegate.
		onHost = j.task.DelegateTo == nil
	}
	switch {
	case !onHost || j.task.NeverChanges():
		if !skipped && (o.Called || !o.Failed()) {
			w.besides.Store(true)
		}
	case skipped || o.Failed():
		w.missed.Store(true)
	default:
		w.done.Store(true)
	}
}

// tried takes a probe or a call to a load balancer for the host's work only if the play has had no other.
func (w *work) tried(endedEarly bool) bool {
	return w.done.Load() || w.besides.Load() && !w.missed.Load() && !endedEarly
}
