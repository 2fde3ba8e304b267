package calls

import (
	"testing"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

func TestAJobMayRunUntilItsEndIsKnown(t *testing.T) {
	layer := &Layer{}
	want := func(when string, mayRun bool) {
		t.Helper()
		if layer.jobs.mayRun() != mayRun {
			t.Errorf("%s: want that a job may run to be %t", when, mayRun)
		}
	}
	long := &executorv1.Call{Id: "long", Job: &executorv1.Job{TimeoutMs: 3_600_000}}
	layer.jobs.note(long, &executorv1.Result{SkippedBy: "not_if"})
	want("after a guard has skipped it", false)
	layer.jobs.note(&executorv1.Call{Id: "over", Job: &executorv1.Job{}}, nil)
	want("once its time is up", false)
	layer.jobs.note(long, nil)
	want("after a call that got no result", true)
	layer.NoteJobEnded("long")
	want("once it has ended", false)
	layer.NoteEarlierJob()
	layer.NoteJobEnded("long")
	want("after an earlier process has left one", true)
}
