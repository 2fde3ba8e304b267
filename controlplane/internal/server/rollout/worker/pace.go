package worker

import (
	"sync"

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
	// running counts the attempts that have begun and have no outcome yet.
	running int
	// live is set once the run is past its journal. Until then it is not interrupted,
	// since even a run that was cancelled must learn what its hosts are owed.
	live bool
}

func newPace(steering *workerv1.Steering, interrupt, drained func()) *pace {
	p := &pace{steering: steering, interrupt: interrupt, drained: drained}
	p.steered = sync.NewCond(&p.mu)
	return p
}

func (p *pace) steer(steering *workerv1.Steering) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steering = steering
	p.react()
	p.steered.Broadcast()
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
func (p *pace) BeginTask(resumed bool, waiting func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = true
	for p.held() && !resumed {
		waiting()
		p.steered.Wait()
	}
	p.running++
	p.react()
}

// EndTask implements [engine.Scheduler].
func (p *pace) EndTask() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.react()
}

// Idle implements [engine.Scheduler].
func (p *pace) Idle(wait func()) {
	p.EndTask()
	wait()
	p.BeginTask(false, func() {})
}
