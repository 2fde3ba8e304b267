package engine_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/musterfleet/muster/proto/value"
)

// slowFleet takes a second to give a host's stored facts.
type slowFleet struct {
	mu    sync.Mutex
	asked []string
}

func (*slowFleet) Enrolled(string) bool { return true }

func (f *slowFleet) Facts(host string) *value.Map {
	time.Sleep(time.Second)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asked = append(f.asked, host)
	return &value.Map{}
}

func TestStoredFactsAreFetchedTogetherAndOnlyWhenNeeded(t *testing.T) {
	cases := []struct {
		name, task string
		asked      []string
		took       time.Duration
	}{
		{name: "nothing is set", task: "{note: x}"},
		{
			name: "a result may hide a fact from a later wave", task: "{note: x, register: result}",
			asked: []string{"a", "b", "c"}, took: time.Second,
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rig := site(t, play+"  tasks: ["+c.task+"]")
				fleet := &slowFleet{}
				rig.Engine.Fleet = fleet
				began := time.Now()
				run(t, rig, &evenWaves{size: 3})
				slices.Sort(fleet.asked)
				if took := time.Since(began); !slices.Equal(fleet.asked, c.asked) || took != c.took {
					t.Errorf("asked for %v in %s, want %v in %s", fleet.asked, took, c.asked, c.took)
				}
			})
		})
	}
}
