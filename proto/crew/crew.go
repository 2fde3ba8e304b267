// Package crew fits the Go runtime to processes that do many short jobs.
package crew

import (
	"sync"
	"time"
)

// linger is how long a goroutine waits for more work.
const linger = 200 * time.Millisecond

// Crew is a pool of goroutines without a cap. A new goroutine has to grow its
// stack first, which costs a quarter of a small task. The zero value is ready.
type Crew struct {
	once sync.Once
	jobs chan func()
}

// Go runs job concurrently, as a member of group.
func (c *Crew) Go(group *sync.WaitGroup, job func()) {
	c.once.Do(func() { c.jobs = make(chan func()) })
	group.Add(1)
	counted := func() {
		defer group.Done()
		job()
	}
	select {
	case c.jobs <- counted:
	default:
		go c.work(counted)
	}
}

func (c *Crew) work(job func()) {
	idle := time.NewTimer(linger)
	for {
		job()
		idle.Reset(linger)
		select {
		case job = <-c.jobs:
		case <-idle.C:
			return
		}
	}
}
