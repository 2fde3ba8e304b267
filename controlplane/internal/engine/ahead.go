package engine

import (
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// itemsAhead caps the items in flight for one host, and allItemsAhead those of all hosts.
	itemsAhead, allItemsAhead = 256, 8192
	// largestAhead keeps the content that waits on a node small.
	largestAhead = 32 << 10
)

// place is an item's place in a loop whose calls may be sent ahead. The next item
// starts once this one's call is on its way, and the node runs them in order. An
// item that could notice the difference waits for those before it. A nil *place does nothing.
type place struct {
	before *place
	// call and target are set if the item's only call may be followed at once.
	call   string
	target transport.Target
	// passed closes when the next item may start, and done when this one's outcome has been taken in.
	passed, done chan struct{}
	pass         func()
}

func newPlace(before *place) *place {
	p := &place{before: before, passed: make(chan struct{}), done: make(chan struct{})}
	p.pass = sync.OnceFunc(func() { close(p.passed) })
	return p
}

// await returns when all earlier items have ended.
func (p *place) await() {
	if p != nil && p.before != nil {
		<-p.before.done
	}
}

// sendsAhead reports whether nothing in a task, or in the run, ties an item to the result of the one before.
func (b *batch) sendsAhead(j *job) bool {
	task := j.task
	plain := task.Until == nil && task.Retries == nil && task.Timeout == nil && task.Debugger == "" &&
		task.Loop.Pause == nil && task.Loop.BreakWhen == nil && task.SecretResults == nil && task.Projections == nil
	return plain && endsWithItsCall(task) && b.Journal == nil && !b.WhyRun && !b.Stream && !j.frame.probing
}

// ahead runs the items from first on, and hands their outcomes to take in order, until that declines.
func (b *batch) ahead(first, count int, run func(i int, p *place) *Outcome, take func(*Outcome) (more bool)) {
	window := make(chan struct{}, max(1, min(itemsAhead, allItemsAhead/min(b.Forks, len(b.members)))))
	stopped := make(chan struct{})
	stop := sync.OnceFunc(func() { close(stopped) })
	var items sync.WaitGroup
	defer items.Wait()
	var last *place
	for i := first; i < count; i++ {
		window <- struct{}{}
		select {
		case <-stopped:
			return
		default:
		}
		p := newPlace(last)
		b.crew.Go(&items, func() {
			o := run(i, p)
			if p.await(); !take(o) {
				stop()
			}
			p.before = nil
			close(p.done)
			p.pass()
			<-window
		})
		<-p.passed
		last = p
	}
}

// queue ties a call to the one before it. It returns what to do once the call has been sent.
func (p *place) queue(call *executorv1.Call, request action.Call, target transport.Target, hello *executorv1.Hello) (sent func()) {
	if p == nil {
		return nil
	}
	// A local node is too near to gain from it, and may be writing the files that the next item reads.
	followable := request.Forwarded && hello.GetOrdersCalls() && target.Kind != transport.Local && call.GetContent().GetSize() <= largestAhead
	if p.before != nil && p.before.target == target && hello.GetOrdersCalls() {
		call.After = p.before.call
	} else {
		p.await()
	}
	if !followable {
		return nil
	}
	return func() {
		p.call, p.target = call.GetId(), target
		p.pass()
	}
}

// step lets the next item start if this one has made no call, and then awaits the earlier ones.
func (p *place) step(called bool) {
	if p != nil && p.before != nil && !called {
		p.call, p.target = p.before.call, p.before.target
		p.pass()
	}
	p.await()
}

// ManyCalls takes the item out of the queue.
func (t *turn) ManyCalls() {
	t.place.await()
	t.place = nil
}

// patientHost makes a lookup that could see the work of earlier items wait for them.
type patientHost struct {
	jinja.Host
	place *place
}

func (h patientHost) Lookup(c *jinja.Context, name string, terms []value.Value, options *value.Map) (value.List, error) {
	if !slices.Contains([]string{"file", "fileglob", "first_found", "template", "env", "vars"}, catalog.ShortName(name)) {
		h.place.await()
	}
	return h.Host.Lookup(c, name, terms, options)
}

// leavesFacts reports whether a module may, for when no item has run to show it. Only commands are known not to.
func leavesFacts(entry *catalog.Entry) bool {
	return !slices.Contains([]string{"command", "shell"}, entry.Name)
}
