package crew

import (
	"runtime"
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

func TestAProcessWidensForOverlappingOrLongJobs(t *testing.T) {
	const processors = 3
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
	for name, job := range map[string]func(*Narrow){
		"overlapping": func(n *Narrow) { n.Enter()() },
		"long":        func(*Narrow) { time.Sleep(2 * longJob) },
	} {
		synctest.Test(t, func(t *testing.T) {
			narrow := NewNarrow()
			narrow.Enter()()
			time.Sleep(2 * longJob)
			before := runtime.GOMAXPROCS(0)
			leave := narrow.Enter()
			job(narrow)
			leave()
			synctest.Wait()
			if after := runtime.GOMAXPROCS(0); before != 1 || after != processors {
				t.Errorf("%s: %d processors, then %d", name, before, after)
			}
		})
	}
}
