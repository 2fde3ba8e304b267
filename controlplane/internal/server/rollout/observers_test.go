package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/proto/execstream"
)

func TestAnObserverIsLostOnceWithItsStream(t *testing.T) {
	links := map[string]fleet.Link{}
	o := newObservers(func(node string) fleet.Link { return links[node] })
	now := time.Now()
	for _, node := range []string{"back", "gone", "sound"} {
		links[node] = &execstream.Client{}
		o.add(node, links[node], now)
	}
	delete(links, "gone")
	links["back"] = &execstream.Client{}
	o.add("back", links["back"], now)

	if lost := slices.Sorted(slices.Values(o.takeLost(now))); !slices.Equal(lost, []string{"back", "gone"}) {
		t.Errorf("lost are %v", lost)
	}
	if lost := o.takeLost(now.Add(2 * calls.FreshFor)); len(lost) > 0 || len(o.byNode) > 0 {
		t.Errorf("later, %v are lost and %v are watched", lost, o.byNode)
	}
}
