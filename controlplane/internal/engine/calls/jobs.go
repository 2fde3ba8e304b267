package calls

import (
	"cmp"
	"sync"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// backgroundJobs holds the jobs that tasks with poll: 0 have left running. One may change a node at any moment, with no
// call to say so. Nothing is therefore observed ahead while any may run.
type backgroundJobs struct {
	mu sync.Mutex
	// deadlines holds when each is killed, by its id.
	deadlines map[string]time.Time
	// earlier is set if an earlier process of the run may have left one, whose end cannot be known.
	earlier bool
}

// note takes in a call that may have started a job. The result is nil if none came.
func (j *backgroundJobs) note(call *executorv1.Call, result *executorv1.Result) {
	if call.GetJob() == nil || result.GetSkippedBy() != "" {
		return
	}
	// A task that registers nothing is not told the id, and nobody can ask about its job.
	id := cmp.Or(value.MapFromProto(result.GetData()).Text("ansible_job_id"), call.GetId())
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.deadlines == nil {
		j.deadlines = map[string]time.Time{}
	}
	j.deadlines[id] = time.Now().Add(time.Duration(call.GetJob().GetTimeoutMs()) * time.Millisecond)
}

func (j *backgroundJobs) mayRun() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, deadline := range j.deadlines {
		if time.Now().Before(deadline) {
			return true
		}
		delete(j.deadlines, id)
	}
	return j.earlier
}

// NoteJobEnded is told of a background job that has been seen to finish.
func (l *Layer) NoteJobEnded(id string) {
	l.jobs.mu.Lock()
	defer l.jobs.mu.Unlock()
	delete(l.jobs.deadlines, id)
}

// NoteEarlierJob is told that an earlier process of the run may have left a job.
func (l *Layer) NoteEarlierJob() {
	l.jobs.mu.Lock()
	defer l.jobs.mu.Unlock()
	l.jobs.earlier = true
	l.Void()
}
