package rollout

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/outbox"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

type orders = outbox.Outbox[*workerv1.Order]

// Session implements the gRPC service. The loss of the worker does not end it at once: what it has reported is still
// committed.
func (s *session) Session(stream workerv1.WorkerService_SessionServer) error {
	if s.streaming.Swap(true) {
		return errOutOfTurn
	}
	out := outbox.New[*workerv1.Order]()
	defer out.Close()
	go func() {
		if out.Run(stream) != nil {
			s.end(errStreamEnded)
		}
	}()
	recorder := newRecorder(s, out)
	relay := newRelay(s, out, recorder)

	group, ctx := errgroup.WithContext(context.WithoutCancel(s.ctx))
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	defer context.AfterFunc(s.ctx, func() {
		if _, lost := errors.AsType[workerLost](context.Cause(s.ctx)); !lost {
			abandon(context.Cause(s.ctx))
		}
	})()
	group.Go(func() error { return s.fatal(recorder.run(ctx, relay)) })
	group.Go(func() error { return s.fatal(s.steer(out)) })
	group.Go(func() error {
		defer recorder.close()
		defer relay.close()
		defer out.Close()
		s.end(s.listen(stream, recorder, relay))
		return nil
	})
	return group.Wait()
}

// fatal ends the session if err is set.
func (s *session) fatal(err error) error {
	if err != nil {
		s.end(err)
	}
	return err
}

// listen never waits for the worker to read, so the two cannot deadlock.
func (s *session) listen(stream workerv1.WorkerService_SessionServer, recorder *recorder, relay *relay) error {
	for {
		frame, err := stream.Recv()
		if err != nil {
			return errStreamEnded
		}
		for _, report := range frame.GetReports() {
			served, err := relay.take(report)
			if err != nil {
				return err
			}
			if !served {
				recorder.put(report)
			}
		}
	}
}

func (m *Manager) steering(r progress) *workerv1.Steering {
	return &workerv1.Steering{
		Paused:    r.GetPaused(),
		Cancelled: r.GetCancelled() || r.wave().GetTimedOut(),
		Draining:  m.draining.Load(),
	}
}

// steer passes on a pause, a cancellation, a wave's timeout or a drain.
func (s *session) steer(out *orders) error {
	d := s.driver
	told := s.assignment.GetSteering()
	toldAt := time.Now()
	for s.ctx.Err() == nil {
		changed := d.changed.watch()
		r, err := load(s.ctx, d.store.Reader, d.id)
		if err == nil {
			err = s.keepDeadline(s.ctx, r)
		}
		var steering *workerv1.Steering
		if err == nil {
			steering = d.steering(r)
		}
		switch {
		case s.ctx.Err() != nil || d.store.Transient(err):
		case err != nil:
			return err
		case !proto.Equal(steering, told):
			told = steering
			toldAt = time.Now()
			out.Put(&workerv1.Order{Order: &workerv1.Order_Steering{Steering: steering}})
		case told.GetCancelled() && time.Since(toldAt) > cancelPatience:
			return workerLost{errors.New("it did not stop when it was cancelled")}
		}
		_ = await(s.ctx, changed, pollInterval)
	}
	return nil
}
