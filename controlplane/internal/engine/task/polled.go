package task

import (
	"fmt"
	"hash/fnv"

	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/proto/value"
)

// describePolled gives a task with async and poll the result of a job, though it was one call. No file has the
// name that it gives, just as Ansible has removed a polled job's by now.
func (a *Attempt) describePolled(c *caller, limit float64) {
	o := a.notes.outcome
	if o.Result == nil {
		return
	}
	if o.Result.Has("timedout") && limit == c.polledFor {
		message := fmt.Sprintf("async task did not complete within the requested time - %gs", limit)
		o.Result.Set("msg", value.Text(message))
		return
	}
	digest := fnv.New32a()
	digest.Write([]byte(a.input.ID.String()))
	id := fmt.Sprintf("j%d.%d", digest.Sum32(), a.input.ID.Attempt)
	dir, _ := actions.JobDirectory(a.ctx, &actionHost{caller: c, entry: a.decision.task.Entry}) // It is only shown.
	o.Result.Set("ansible_job_id", value.Text(id))
	o.Result.Set("results_file", value.Text(dir+"/"+id))
	o.Result.Set("started", value.Bool(true))
	o.Result.Set("finished", value.Bool(true))
}
