package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	// waitsInterval is how often the server is told what the run waits for, and how long a task must have run to count.
	waitsInterval = time.Second
	// MostWaits bounds both the tasks of a report and the hosts that each names.
	MostWaits = 10
)

type activity uint8

const (
	resting activity = iota
	working
	// idling is a wait that the playbook has asked for, which is no stall.
	idling
)

// work is what one host is doing.
type work struct {
	task     engine.Task
	activity activity
	// since is when it began the task, and attempted when it began the current item or retry.
	since, attempted time.Time
}

func (w *work) begin(task engine.Task, now time.Time) {
	if w.task != task {
		w.task = task
		w.since = now
	}
	w.activity = working
	w.attempted = now
}

// hostWait is one host's part in a wait.
type hostWait struct {
	host string
	work
}

// slow lists the hosts that have been at their tasks for a while, the longest first.
func (p *pace) slow(now time.Time) (slow []hostWait) {
	p.mu.Lock()
	for host, w := range p.work {
		if w.activity != resting && w.task != nil && now.Sub(w.since) >= waitsInterval {
			slow = append(slow, hostWait{host, *w})
		}
	}
	p.mu.Unlock()
	slices.SortFunc(slow,
		func(a, b hostWait) int { return cmp.Or(a.since.Compare(b.since), cmp.Compare(a.host, b.host)) })
	return slow
}

// groupWaits sorts slow hosts by their tasks. An attempt that began before stalledBefore has stalled.
func groupWaits(secrets *mask.Set, slow []hostWait, stalledBefore time.Time) (waits []*apiv1.Wait) {
	byTask := map[string]*apiv1.Wait{}
	for _, w := range slow {
		name := cmp.Or(w.task.ShownName(), "a task that is being prepared")
		wait := byTask[name]
		if wait == nil {
			wait = &apiv1.Wait{Task: valid(secrets.Name(name)), Since: timestamppb.New(w.since)}
			byTask[name] = wait
			waits = append(waits, wait)
		}
		wait.HostCount++
		if len(wait.GetHosts()) < MostWaits {
			wait.Hosts = append(wait.Hosts, valid(secrets.Host(w.host)))
		}
		if w.activity == working && w.attempted.Before(stalledBefore) {
			wait.Stalled = true
		}
	}
	return waits[:min(len(waits), MostWaits)]
}

// reportWaits tells the server of each change in what the run waits for, until done closes.
func (w *worker) reportWaits(done <-chan struct{}) {
	patience := w.assignment.GetPolicy().GetStallAfter().AsDuration()
	ticker := time.NewTicker(waitsInterval)
	defer ticker.Stop()
	// It starts as nil, so that what an earlier worker has reported is replaced.
	var told *workerv1.ReportWaitsRequest
	for {
		select {
		case <-done:
			return
		case now := <-ticker.C:
			report := &workerv1.ReportWaitsRequest{Waits: groupWaits(w.secrets, w.pace.slow(now), now.Add(-patience))}
			if told == nil || !proto.Equal(report, told) {
				must(w.server.client.ReportWaits(context.Background(), report))
				told = report
			}
		}
	}
}
