package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/wire"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// mostWorkers is how often one step is tried, when its worker keeps dying.
	mostWorkers = 3
	// cancelPatience is how long a cancelled worker has to say how its hosts stand.
	cancelPatience = 30 * time.Second
	longestReason  = 16 << 10
	projectChunk   = 1 << 20
)

// workerLost says that a worker ended without a last word.
type workerLost struct{ error }

// session is the life of one worker.
type session struct {
	*driver
	rollout progress
	conn    *wire.Conn
}

// work has a worker carry out an assignment. Hosts is nil when there is no wave to run.
func (d *driver) work(ctx context.Context, r progress, assignment *apiv1.WorkerOrder_Assignment, hosts *lineup) (*apiv1.WorkerReport_Ending, error) {
	assignment.Options, assignment.Policy, assignment.Supplies = d.options, r.Policy, d.supplies
	assignment.RecordsCalls = true
	for attempt := 1; ; attempt++ {
		s := &session{driver: d, rollout: r}
		ending, err := s.run(ctx, assignment, hosts)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if _, lost := errors.AsType[workerLost](err); !lost {
			return ending, err
		}
		d.log.Warn("a rollout's worker was lost", "rollout", d.id, "error", err)
		if attempt == mostWorkers {
			return &apiv1.WorkerReport_Ending{Error: fmt.Sprintf("the process that runs the project was lost %d times: %s", attempt, err)}, nil
		}
	}
}

func (s *session) run(ctx context.Context, assignment *apiv1.WorkerOrder_Assignment, hosts *lineup) (ending *apiv1.WorkerReport_Ending, err error) {
	conn, stop, err := s.launcher.start(s.id)
	if err != nil {
		return nil, workerLost{err}
	}
	s.conn = conn
	defer func() {
		exit := stop()
		if lost, ok := errors.AsType[workerLost](err); ok && exit != nil {
			err = workerLost{fmt.Errorf("%w (%w)", lost.error, exit)}
		}
	}()
	group, running := errgroup.WithContext(ctx)
	defer context.AfterFunc(running, conn.Close)()
	recorder := newRecorder(s, hosts)
	if err := s.brief(running, assignment, recorder); err != nil {
		return nil, err
	}
	steering, stopSteering := context.WithCancel(running)
	group.Go(func() error { return s.steer(steering, assignment) })
	relay := newRelay(running, s, hosts)
	group.Go(func() error { return recorder.run(running, relay) })
	// The loss of the worker does not cancel the group: what it has reported must still be committed.
	var lost error
	group.Go(func() error {
		defer stopSteering()
		defer close(recorder.reports)
		defer relay.close()
		ending, lost = s.listen(running, recorder, relay)
		return nil
	})
	err = group.Wait()
	if err = cmp.Or(err, lost); err == nil && ending == nil {
		err = errDrained
	}
	return ending, err
}

func (s *session) send(order *apiv1.WorkerOrder) { _ = s.conn.Send(order) } // A broken stream is for listen to find.

// brief sends a worker all that it needs before it starts.
func (s *session) brief(ctx context.Context, assignment *apiv1.WorkerOrder_Assignment, recorder *recorder) error {
	archive, err := s.project(ctx, s.rollout.ProjectId)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(archive, projectChunk) {
		s.send(&apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Project{Project: chunk}})
	}
	if assignment.GetRunId() != "" {
		if err := errors.Join(s.sendFacts(ctx), recorder.replay(ctx)); err != nil {
			return err
		}
	}
	if assignment.Steering, err = s.steering(ctx); err == nil {
		s.send(&apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Assignment_{Assignment: assignment}})
	}
	return err
}

func (s *session) sendFacts(ctx context.Context) error {
	rows, err := s.store.Reader.QueryContext(ctx, `SELECT name, facts FROM node_facts`)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		facts := &apiv1.WorkerOrder_NodeFacts{}
		if err := rows.Scan(&facts.Node, &facts.Facts); err != nil {
			return err
		}
		s.send(&apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Facts{Facts: facts}})
	}
	return rows.Err()
}

func (s *session) steering(ctx context.Context) (*apiv1.WorkerOrder_Steering, error) {
	r, err := load(ctx, s.store.Reader, s.id)
	return &apiv1.WorkerOrder_Steering{Paused: r.GetPaused(), Cancelled: r.GetCancelled(), Draining: s.draining.Load()}, err
}

// steer passes on a pause or a cancellation.
func (s *session) steer(ctx context.Context, assignment *apiv1.WorkerOrder_Assignment) error {
	told, sinceCancel := assignment.GetSteering(), time.Now()
	for {
		changed := s.changed.watch()
		steering, err := s.steering(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case s.store.Transient(err):
		case err != nil:
			return err
		case !proto.Equal(steering, told):
			told, sinceCancel = steering, time.Now()
			s.send(&apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Steering_{Steering: steering}})
		case told.GetCancelled() && time.Since(sinceCancel) > cancelPatience:
			return workerLost{errors.New("it did not stop when it was cancelled")}
		}
		_ = await(ctx, changed, pollInterval)
	}
}

// listen never waits for the worker to read, so the two cannot deadlock. A worker that has drained has no ending.
func (s *session) listen(ctx context.Context, recorder *recorder, relay *relay) (*apiv1.WorkerReport_Ending, error) {
	for {
		report := &apiv1.WorkerReport{}
		if err := s.conn.Receive(report); err != nil {
			return nil, workerLost{errors.New("its stream ended")}
		}
		if ending := report.GetEnding(); ending != nil {
			ending.Error = clip(ending.GetError(), longestReason)
			return ending, nil
		}
		if report.GetDrained() && s.draining.Load() {
			return nil, nil
		}
		if relay.take(report) {
			continue
		}
		select {
		case recorder.reports <- report:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
