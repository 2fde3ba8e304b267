package executor

import (
	"fmt"
	"time"

	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// resultLife is how long a result, which may be large or secret, waits to be acknowledged.
	resultLife = 24 * time.Hour
	// expiryInterval is how often results are looked at, for as long as any is held.
	expiryInterval = time.Hour
)

// watchResults needs the lock.
func (e *Executor) watchResults() {
	if !e.watching {
		e.watching = true
		time.AfterFunc(expiryInterval, func() { e.expire(time.Now()) })
	}
}

// expire drops the results that nobody has come for. Each call's id stays, so that it never runs again.
func (e *Executor) expire(now time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.watching = false
	for id, c := range e.calls {
		switch {
		case c.finished.IsZero():
		case now.Sub(c.finished) < resultLife:
			e.watchResults()
		default:
			expired := fmt.Errorf("outcome unknown: the task ran, but nobody asked for its result within %s",
				resultLife)
			c.result = module.Refuse(&executorv1.Call{Id: id}, expired)
			c.finished = time.Time{}
			c.session = nil
		}
	}
}
