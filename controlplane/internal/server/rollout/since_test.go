package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

func TestNodesThatDifferFromAWhyRunsAreNamed(t *testing.T) {
	web := []string{"web"}
	stored := &journalv1.Roster{LeftOut: map[string]string{"freed": worker.ReasonHeld}}
	for _, name := range []string{"same", "moved", "freed", "held", "gone"} {
		stored.Nodes = append(stored.Nodes, &journalv1.RosterNode{Name: name, Groups: web})
		stored.Hosts = append(stored.Hosts, &journalv1.RosterHost{Name: name})
	}
	changes := newRoster(stored).nodeChanges([]fleet.Node{
		{Name: "same", Groups: web},
		{Name: "moved", Groups: []string{"db"}, Labels: map[string]string{"env": "live"}},
		{Name: "freed", Groups: web},
		{Name: "held", Groups: web, Hold: &fleet.Hold{}},
		{Name: "joined", Groups: web},
		{Name: "elsewhere", Groups: []string{"db"}},
	}, time.Now(), withinLimit(&apiv1.RunOptions{Limit: "web"}))
	var got []string
	for _, change := range changes {
		got = append(got, change.Text)
	}
	want := []string{
		"node moved: it has other groups or labels: web → db, env=live",
		"node freed: it is no longer held, and was not tried",
		"node held: it is held now",
		"node joined: it is new, and was not tried",
		"node gone: it is gone",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
