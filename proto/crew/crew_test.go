package crew

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// synctest fails the test if a goroutine is left when it ends.
func TestJobsRunTogetherAndTheCrewLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var crew Crew
		var done atomic.Int64
		began := time.Now()
		for range 3 {
			var group sync.WaitGroup
			for range 50 {
				crew.Go(&group, func() {
					time.Sleep(time.Second)
					done.Add(1)
				})
			}
			group.Wait()
		}
		if done.Load() != 150 || time.Since(began) != 3*time.Second {
			t.Errorf("%d jobs took %s", done.Load(), time.Since(began))
		}
		time.Sleep(2 * linger)
	})
}
