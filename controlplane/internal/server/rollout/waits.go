package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// ReportWaits implements the gRPC service.
func (s *session) ReportWaits(
	ctx context.Context, request *workerv1.ReportWaitsRequest,
) (*workerv1.ReportWaitsResponse, error) {
	waits := request.GetWaits()[:min(len(request.GetWaits()), worker.MostWaits)]
	for _, wait := range waits {
		wait.Task = clip(wait.GetTask(), 200)
		wait.Hosts = wait.GetHosts()[:min(len(wait.GetHosts()), worker.MostWaits)]
		for i, name := range wait.GetHosts() {
			wait.Hosts[i] = clip(name, 200)
		}
	}
	return &workerv1.ReportWaitsResponse{}, s.poll(ctx, func(r progress, _ <-chan struct{}) (bool, error) {
		if len(waits)+len(r.Waits) == 0 {
			return true, nil
		}
		return true, s.driver.advance(ctx, func(_ *sql.Tx, r progress) error {
			r.Waits = waits
			return nil
		})
	})
}

// startClock gives the current wave its whole time. A rollback has no limit.
func (p progress) startClock() {
	if wave := p.wave(); p.Policy.GetWaveTimeout().AsDuration() > 0 && !wave.GetRollback() {
		wave.Deadline = nil
		wave.TimeLeft = p.Policy.GetWaveTimeout()
	}
}

// keepClock stops the current wave's clock while a person is waited for, and lets it run otherwise.
func (p progress) keepClock(now time.Time) {
	wave := p.wave()
	if wave.GetState() != apiv1.WaveState_WAVE_STATE_RUNNING {
		return
	}
	stopped := p.Paused || p.openPrompt() != nil
	switch {
	case stopped && wave.GetDeadline() != nil:
		wave.TimeLeft = durationpb.New(wave.GetDeadline().AsTime().Sub(now))
		wave.Deadline = nil
	case !stopped && wave.GetTimeLeft() != nil:
		wave.Deadline = timestamppb.New(now.Add(wave.GetTimeLeft().AsDuration()))
		wave.TimeLeft = nil
	}
}

// overdue reports whether the tasks of the current wave have had their time, and have yet to be stopped.
func (p progress) overdue(now time.Time) bool {
	wave := p.wave()
	if wave.GetState() != apiv1.WaveState_WAVE_STATE_RUNNING || wave.GetDeadline() == nil || !p.goesOn() {
		return false
	}
	return now.After(wave.GetDeadline().AsTime())
}

// timeOut has the worker stop the wave's tasks.
func (p progress) timeOut(now time.Time) {
	reason := fmt.Sprintf("%s took longer than its limit of %s", p.waveName(), p.Policy.GetWaveTimeout().AsDuration())
	if len(p.Waits) > 0 {
		reason += ", waiting for " + rolloutview.Wait(p.Waits[0], now)
	}
	p.wave().TimedOut = true
	p.Stopped = true
	p.Reason = reason
}

// keepDeadline times out a wave that is overdue, unless the worker is still on its way there through the journal.
func (s *session) keepDeadline(ctx context.Context, r progress) error {
	if !r.overdue(time.Now()) || s.waveHosts.Load().empty() {
		return nil
	}
	return s.driver.advance(ctx, func(_ *sql.Tx, r progress) error {
		if now := time.Now(); r.overdue(now) {
			r.timeOut(now)
		}
		return nil
	})
}
