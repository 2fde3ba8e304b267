package rollout

import (
	"context"
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const observersInterval = 250 * time.Millisecond

// observers are the nodes that have observed ahead. Their next tasks make no call, so the worker would not notice by
// itself that one has gone.
type observers struct {
	reach func(node string) fleet.Link

	mu     sync.Mutex
	byNode map[string]observer
}

type observer struct {
	link     fleet.Link
	answered time.Time
}

func newObservers(reach func(node string) fleet.Link) *observers {
	return &observers{reach: reach, byNode: map[string]observer{}}
}

func (o *observers) add(node string, link fleet.Link, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	earlier, known := o.byNode[node]
	if known && earlier.link != link { // That loss has yet to be told.
		return
	}
	o.byNode[node] = observer{link, now}
}

// takeLost returns the nodes whose streams have ended, and forgets those whose observations have lapsed.
func (o *observers) takeLost(now time.Time) (lost []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for node, seen := range o.byNode {
		if o.reach(node) != seen.link {
			lost = append(lost, node)
			delete(o.byNode, node)
		} else if now.Sub(seen.answered) > calls.FreshFor {
			delete(o.byNode, node)
		}
	}
	return lost
}

// watch tells the worker of each node that is lost, until ctx ends.
func (o *observers) watch(ctx context.Context, out *orders) {
	for await(ctx, nil, observersInterval) == nil {
		for _, node := range o.takeLost(time.Now()) {
			out.Put(&workerv1.Order{Order: &workerv1.Order_Lost{Lost: node}})
		}
	}
}
