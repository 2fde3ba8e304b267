package nodeport

import "sync"

// mostStreamsQueued bounds the streams that a peer has opened and reset faster than they could be looked at.
const mostStreamsQueued = 16

// queue does a connection's work in order, on a goroutine that lasts only while there is some.
type queue struct {
	running *sync.WaitGroup

	mu      sync.Mutex
	jobs    []job
	working bool
	opening int
}

type job struct {
	opens bool
	do    func()
}

func (q *queue) add(next job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs = append(q.jobs, next)
	if next.opens {
		q.opening++
	}
	if !q.working {
		q.working = true
		q.running.Go(q.drain)
	}
}

func (q *queue) drain() {
	for next, found := q.next(); found; next, found = q.next() {
		next.do()
	}
}

func (q *queue) next() (next job, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.jobs) == 0 {
		q.jobs, q.working = nil, false
		return job{}, false
	}
	next = q.jobs[0]
	q.jobs[0] = job{}
	q.jobs = q.jobs[1:]
	if next.opens {
		q.opening--
	}
	return next, true
}

// streams counts those that wait to be opened.
func (q *queue) streams() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.opening
}
