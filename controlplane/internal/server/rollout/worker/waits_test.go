package worker

import (
	"fmt"
	"testing"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/proto/mask"
)

type namedTask string

func (n namedTask) ShownName() string { return string(n) }

func TestWaitsNameTheHostsThatAreStillAtATask(t *testing.T) {
	p, _ := newTestPace(nil)
	for _, host := range []string{"a", "b", "c"} {
		p.BeginTask(engine.Attempt{Host: host, Task: namedTask("build")}, nil)
	}
	p.EndTask("b")
	p.BeginTask(engine.Attempt{Host: "d", Task: namedTask("pause")}, nil)
	if slow := p.slow(time.Now().Add(-time.Hour)); len(slow) > 0 {
		t.Errorf("tasks that have just begun are reported: %v", slow)
	}
	p.Idle("d", func() {
		later := time.Now().Add(time.Hour)
		var got []string
		for _, wait := range groupWaits(mask.NewSet(), p.slow(later), later) {
			got = append(got, fmt.Sprint(wait.GetTask(), wait.GetHosts(), wait.GetStalled()))
		}
		if want := "[build[a c] true pause[d] false]"; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	})
}
