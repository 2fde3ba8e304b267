package task

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// rejoinPause is the time between tries to reach a job whose connection has broken.
	rejoinPause = time.Second
	// endJobPatience bounds the clearing up of a job, which also follows a task that was cancelled.
	endJobPatience = 10 * time.Second
)

// polling is the state of a task with async and a poll above 0. Its module runs as a job on the node, so that it
// can restart the network or sshd.
type polling struct {
	// limit is the task's async, in seconds.
	limit     float64
	directory string
	// cutOff is set while nothing has been heard of the job since its connection broke.
	cutOff atomic.Bool

	// mu guards what follows: a plugin may make calls from several goroutines.
	mu sync.Mutex
	// id and file belong to the last job.
	id, file string
}

// send makes a call, as a job if the task is polled.
func (c *caller) send(ctx context.Context, request calls.Request) (*executorv1.Result, error) {
	call := request.Call
	observes := call.GetMode() == executorv1.Mode_MODE_WHY_RUN || call.GetModule() == ""
	// A job's result passes through a file.
	mustStayInMemory := call.GetStrictSecrets() && len(call.GetSecrets())+len(call.GetSecretResults()) > 0
	if c.polled == nil || observes || mustStayInMemory {
		return c.attempt.sequence.Send(ctx, request)
	}
	digest := fnv.New64a()
	digest.Write([]byte(c.attempt.input.ID.String()))
	id := fmt.Sprintf("j%d.%d", digest.Sum64(), c.attempt.sequence.Count()+1)
	call.PolledJob = &executorv1.Job{Directory: []byte(c.polled.directory), Id: id}
	request.Followable = false

	result, err := c.attempt.sequence.Send(ctx, request)
	if _, unsent := errors.AsType[*calls.UnsentError](err); unsent {
		return nil, err
	}
	defer c.endJob(ctx, request)
	if err == nil && !result.GetRefused() {
		return result, nil
	}
	if found := c.rejoin(ctx, request); found != nil && !found.GetRefused() {
		return found, nil
	}
	return result, err
}

// rejoin asks for a job's result until the node answers. It returns nil if the task's time is up first.
func (c *caller) rejoin(ctx context.Context, started calls.Request) *executorv1.Result {
	sequence := c.attempt.sequence
	for ctx.Err() == nil && sequence.Broken() == nil {
		c.polled.cutOff.Store(true)
		result, err := sequence.Send(ctx, aboutJob(execstream.AwaitJob, started))
		if err == nil {
			c.polled.cutOff.Store(false)
			return result
		}
		_ = actions.Sleep(ctx, rejoinPause) // The loop ends with ctx.
	}
	return nil
}

// aboutJob makes a request that acts on the job of another, as the same user.
func aboutJob(verb string, started calls.Request) calls.Request {
	call := &executorv1.Call{
		Module:      verb,
		Environment: started.Call.GetEnvironment(),
		Become:      started.Call.GetBecome(),
		Secrets:     started.Call.GetSecrets(),
		PolledJob:   started.Call.GetPolledJob(),
	}
	return calls.Request{Call: call, Target: started.Target, Delegate: started.Delegate}
}

// endJob ends the job if it still runs, and removes its file. The task's result stands whether or not that works.
func (c *caller) endJob(ctx context.Context, started calls.Request) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endJobPatience)
	defer cancel()
	ended, _ := c.attempt.sequence.Send(ctx, aboutJob(execstream.EndJob, started))

	p := c.polled
	p.mu.Lock()
	defer p.mu.Unlock()
	p.id = started.Call.GetPolledJob().GetId()
	p.file = value.MapFromProto(ended.GetData()).Text("results_file")
	if p.file == "" {
		p.file = path.Join(p.directory, p.id)
	}
}

// describe adds to a task's result what Ansible says of its job. Limit is the one that held for the task.
func (p *polling) describe(result *value.Map, limit float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if result == nil {
		return
	}
	late := result.Has("timedout") && limit == p.limit
	if late {
		message := fmt.Sprintf("async task did not complete within the requested time - %gs", limit)
		if p.cutOff.Load() {
			message = "outcome unknown: the connection broke, and as far as is known the " + message
		}
		result.Set("msg", value.Text(message))
	}
	job := value.NewMap(4).Set("started", value.Bool(true)).Set("finished", value.Bool(!late))
	if p.id != "" {
		job.Set("ansible_job_id", value.Text(p.id)).Set("results_file", value.Text(p.file))
	}
	if late {
		result.Set("async_result", job)
		return
	}
	result.Update(job)
}
