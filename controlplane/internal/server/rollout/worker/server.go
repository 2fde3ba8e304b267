package worker

import (
	"os"
	"sync"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/wire"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// server is the worker's end of the stream.
type server struct {
	conn      *wire.Conn
	interrupt func()

	mu       sync.Mutex
	steered  *sync.Cond
	steering *apiv1.WorkerOrder_Steering
	// running counts the evaluations that have begun and have no outcome yet.
	running  int
	requests uint64
	waiting  map[uint64]chan *apiv1.WorkerOrder
}

func newServer(conn *wire.Conn, interrupt func()) *server {
	s := &server{conn: conn, interrupt: interrupt, waiting: map[uint64]chan *apiv1.WorkerOrder{}}
	s.steered = sync.NewCond(&s.mu)
	return s
}

func (s *server) listen() {
	for {
		order := &apiv1.WorkerOrder{}
		if s.conn.Receive(order) != nil {
			// The server has gone, and nothing may happen that it cannot journal.
			// The worker leads a process group, which holds what the project has started.
			_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
			os.Exit(1)
		}
		if order.GetSteering() != nil {
			s.steer(order.GetSteering(), true)
			continue
		}
		s.mu.Lock()
		answers := s.waiting[order.GetRequest()]
		s.mu.Unlock()
		if answers != nil {
			answers <- order
		}
	}
}

// steer interrupts only a run that is under way. One that is resumed after it was
// cancelled must still replay its journal, to learn what its hosts are owed.
func (s *server) steer(steering *apiv1.WorkerOrder_Steering, underWay bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if underWay && steering.GetCancelled() && !s.steering.GetCancelled() {
		s.interrupt()
	}
	s.steering = steering
	s.steered.Broadcast()
	s.reportDrained()
}

// reportDrained needs the lock.
func (s *server) reportDrained() {
	if s.steering.GetDraining() && s.running == 0 {
		s.tell(&apiv1.WorkerReport{Report: &apiv1.WorkerReport_Drained{Drained: true}})
	}
}

// count notes that evaluations have begun, or with a negative number that their outcomes are on their way.
func (s *server) count(evaluations int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running += evaluations
	s.reportDrained()
}

// proceed waits out a pause, and reports whether new work may begin. It counts that work.
func (s *server) proceed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for (s.steering.GetPaused() || s.steering.GetDraining()) && !s.steering.GetCancelled() {
		s.steered.Wait()
	}
	if s.steering.GetCancelled() {
		return false
	}
	s.running++
	return true
}

// tell leaves a broken stream to listen.
func (s *server) tell(report *apiv1.WorkerReport) { _ = s.conn.Send(report) }

// ask sends a request. The caller reads answers up to the last one, and then calls done.
func (s *server) ask(report *apiv1.WorkerReport) (answers <-chan *apiv1.WorkerOrder, done func(), err error) {
	channel := make(chan *apiv1.WorkerOrder, 4)
	s.mu.Lock()
	s.requests++
	report.Request, s.waiting[s.requests] = s.requests, channel
	s.mu.Unlock()
	return channel, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, report.GetRequest())
	}, s.conn.Send(report)
}
