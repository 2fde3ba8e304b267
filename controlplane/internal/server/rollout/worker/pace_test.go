package worker

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

type paceEvents struct{ interrupted, drained bool }

func newTestPace(steering *workerv1.Steering) (*pace, *paceEvents) {
	events := &paceEvents{}
	return newPace(steering, func() { events.interrupted = true }, func() { events.drained = true }), events
}

func TestAPauseHoldsNewTasksButNotOneThatIsResumed(t *testing.T) {
	p, _ := newTestPace(&workerv1.Steering{Paused: true})
	p.BeginTask(engine.Attempt{Host: "a", Resumed: true}, func() { t.Fatal("a call that is in flight was held back") })
	waiting := make(chan struct{})
	begun := make(chan struct{})
	go func() {
		p.BeginTask(engine.Attempt{Host: "b"}, func() { close(waiting) })
		close(begun)
	}()
	<-waiting
	p.steer(&workerv1.Steering{})
	<-begun
}

func TestADrainEndsWhenNoTaskRunsOrAllAreIdle(t *testing.T) {
	p, events := newTestPace(nil)
	p.BeginTask(engine.Attempt{Host: "a"}, nil)
	p.BeginTask(engine.Attempt{Host: "b"}, nil)
	p.steer(&workerv1.Steering{Draining: true})
	p.EndTask("a")
	if events.drained {
		t.Error("it has drained while a task runs")
	}
	p.Idle("b", func() {
		if !events.drained {
			t.Error("a task that only waits holds up the drain")
		}
		p.steer(&workerv1.Steering{})
	})
}

func TestACancellationWaitsForTheEndOfTheJournal(t *testing.T) {
	p, events := newTestPace(nil)
	p.steer(&workerv1.Steering{Cancelled: true, Paused: true})
	if events.interrupted {
		t.Error("the replay was interrupted")
	}
	p.BeginTask(engine.Attempt{Host: "b"}, nil)
	if !events.interrupted {
		t.Error("a new task goes ahead")
	}
}

func TestAPauseCountsThoughItHasHeldNoTaskBack(t *testing.T) {
	p, _ := newTestPace(&workerv1.Steering{})
	ended := 0
	p.AfterEachPause(func() { ended++ })
	p.steer(&workerv1.Steering{Paused: true})
	if ended != 0 {
		t.Error("the pause has ended as it began")
	}
	p.steer(&workerv1.Steering{})
	if ended != 1 {
		t.Errorf("%d pauses have ended", ended)
	}
}
