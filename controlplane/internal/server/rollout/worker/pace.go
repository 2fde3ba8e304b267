package worker

import (
	"sync"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// pace lets tasks begin, or holds them back, as the server steers. It is the part
// of [engine.Scheduler] that is asked for every task, and so needs no round trip.
type pace struct {
	// interrupt ends the run's context, and drained says that nothing is running.
	interrupt, drained func()

	mu       sync.Mutex
	steered  *sync.Cond
	steering *workerv1.Steering
	// pauseEnded is set once there is a run.
	pauseEnded func()
	// running counts the attempts that have begun and have no outcome yet.
	running int
	// live is set once the run is past its journal. Until then it is not interrupted,
	// since even a run that was cancelled must learn what its hosts are owed.
	live bool
	// work holds what each host is working on, or was last.
	work map[string]*work
}

func newPace(steering *workerv1.Steering, interrupt, drained func()) *pace {
	p := &pace{steering: steering, interrupt: interrupt, drained: drained, work: map[string]*work{}}
	p.steered = sync.NewCond(&p.mu)
	return p
}

func (p *pace) steer(steering *workerv1.Steering) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasHeld := p.held()
	p.steering = steering
	if wasHeld && !p.held() && p.pauseEnded != nil {
		p.pauseEnded()
	}
	p.react()
	p.steered.Broadcast()
}

// AfterEachPause implements [engine.Scheduler].
func (p *pace) AfterEachPause(ended func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pauseEnded = ended
}

// react needs the lock.
func (p *pace) react() {
	if p.live && p.steering.GetCancelled() {
		p.interrupt()
	}
	if p.steering.GetDraining() && p.running == 0 {
		p.drained()
	}
}

// held needs the lock.
func (p *pace) held() bool {
	return (p.steering.GetPaused() || p.steering.GetDraining()) && !p.steering.GetCancelled()
}

// BeginTask implements [engine.Scheduler].
func (p *pace) BeginTask(attempt engine.Attempt, waiting func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = true
	w := p.workOf(attempt.Host)
	for p.held() && !attempt.Resumed {
		w.task = nil // The time of a pause is not that of the task.
		waiting()
		p.steered.Wait()
	}
	w.begin(attempt.Task, time.Now())
	p.running++
	p.react()
}

// workOf needs the lock.
func (p *pace) workOf(host string) *work {
	if p.work[host] == nil {
		p.work[host] = &work{}
	}
	return p.work[host]
}

// EndTask implements [engine.Scheduler].
func (p *pace) EndTask(host string) { p.leave(host, resting) }

func (p *pace) leave(host string, next activity) (was engine.Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.workOf(host)
	w.activity = next
	p.running--
	p.react()
	return w.task
}

// Idle implements [engine.Scheduler].
func (p *pace) Idle(host string, wait func()) {
	task := p.leave(host, idling)
	wait()
	p.BeginTask(engine.Attempt{Host: host, Task: task}, func() {})
}
