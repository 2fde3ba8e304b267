package pluginhost

import (
	"context"
	"errors"
	"sync"

	"github.com/musterfleet/muster/proto/action"
)

// processes keeps one process for each plugin. One that shows a fault is
// retired: the next call starts another, and it ends once its own calls have.
type processes struct {
	config  Config
	running sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	current map[string]*process
	// users counts the calls of every process that has not been told to stop.
	users map[*process]int
}

func newProcesses(config Config) *processes {
	return &processes{config: config, current: map[string]*process{}, users: map[*process]int{}}
}

// useLive is [processes.use], tried once more if the process died while idle and has heard nothing of this call.
func (ps *processes) useLive(ctx context.Context, program program, work func(*process) error) error {
	err := ps.use(ctx, program, work)
	if fault, ok := errors.AsType[*action.Fault](err); ok && fault.Unsent {
		return ps.use(ctx, program, work)
	}
	return err
}

// use calls work with a process of program that has started.
func (ps *processes) use(ctx context.Context, program program, work func(*process) error) error {
	p, err := ps.acquire(program)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		ps.release(p, false)
		return action.ErrCancelled
	case <-p.ready:
	}
	if err = p.startErr; err == nil {
		err = work(p)
	}
	fault, faulty := errors.AsType[*action.Fault](err)
	if faulty && fault.Broken {
		p.explain(fault)
	} else if p.output.Flooded() {
		// What it printed is lost, however the call ended.
		err, faulty = &action.Fault{What: floodMessage}, true
	}
	ps.release(p, faulty || p.startErr != nil)
	return err
}

func (ps *processes) acquire(program program) (*process, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		return nil, action.ErrCancelled
	}
	p, restart := ps.current[program.plugin]
	if p == nil || p.retired || p.life.Err() != nil {
		if p != nil {
			ps.retire(p)
		}
		p = newProcess(program, ps.config)
		ps.current[program.plugin] = p
		ps.running.Go(func() { p.run(restart) })
	}
	ps.users[p]++
	return p, nil
}

func (ps *processes) release(p *process, faulty bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.users[p]--
	if faulty || p.retired {
		ps.retire(p)
	}
}

func (ps *processes) retire(p *process) {
	p.retired = true
	if ps.users[p] == 0 {
		delete(ps.users, p)
		p.dismiss()
	}
}

func (ps *processes) close() {
	ps.mu.Lock()
	ps.closed = true
	for p := range ps.users {
		p.dismiss()
	}
	ps.mu.Unlock()
	ps.running.Wait()
}
