package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The rows of the table stops, each of which holds up the whole installation.
const (
	stopWaves     = "waves"
	stopSchedules = "schedules"
)

const longestFreezeReason = 500

// readStop returns nil if the stop is not set.
func readStop(ctx context.Context, db store.Querier, name string) (*apiv1.Freeze, error) {
	stop := &apiv1.Freeze{}
	var since store.Time
	err := db.QueryRowContext(ctx, `SELECT reason, set_by, set_at FROM stops WHERE name = $1`, name).
		Scan(&stop.Reason, &stop.SetBy, &since)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stop.Since = since.Proto()
	stop.Version = authz.Hash(fmt.Sprint(stop.GetSince().AsTime(), stop.GetSetBy(), stop.GetReason()))[:16]
	return stop, nil
}

// checkStop refuses a caller who has not seen the stop that is set now. One that names no version has no need to.
func checkStop(ctx context.Context, tx *sql.Tx, name, version string) error {
	stop, err := readStop(ctx, tx, name)
	if err != nil || stop == nil || version == "" || version == stop.GetVersion() {
		return err
	}
	return status.Errorf(codes.Aborted, "%s has set a freeze since you looked, which still holds: %s",
		stop.GetSetBy(), stop.GetReason())
}

func (m *Manager) setStop(ctx context.Context, tx *sql.Tx, name, reason, by string) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO stops (name, reason, set_by, set_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET reason = excluded.reason, set_by = excluded.set_by, set_at = excluded.set_at`,
		name, reason, by, store.At(m.trail.Now()))
	return err
}

// liftStop answers with absent if the stop is not set.
func (m *Manager) liftStop(ctx context.Context, name, version, action, absent string) error {
	defer m.changed.raise()
	return m.store.Tx(ctx, func(tx *sql.Tx) error {
		if err := checkStop(ctx, tx, name, version); err != nil {
			return err
		}
		lifted, err := store.Changed(tx.ExecContext(ctx, `DELETE FROM stops WHERE name = $1`, name))
		if err != nil {
			return err
		}
		if !lifted {
			return status.Error(codes.FailedPrecondition, absent)
		}
		return m.trail.Record(ctx, tx, action, "", "")
	})
}

func (m *Manager) freeze(ctx context.Context) (*apiv1.Freeze, error) {
	return readStop(ctx, m.store.Reader, stopWaves)
}

// SetFreeze implements the gRPC service.
func (s Service) SetFreeze(ctx context.Context, request *apiv1.SetFreezeRequest) (*apiv1.SetFreezeResponse, error) {
	reason := report.Neutralise(strings.Join(strings.Fields(request.GetReason()), " "))
	if reason == "" || len(reason) > longestFreezeReason {
		return nil, status.Errorf(codes.InvalidArgument,
			"a freeze needs a reason of at most %d characters, which every waiting rollout shows", longestFreezeReason)
	}
	reply := &apiv1.SetFreezeResponse{}
	return reply, s.store.Tx(ctx, func(tx *sql.Tx) (err error) {
		if err := checkStop(ctx, tx, stopWaves, request.GetVersion()); err != nil {
			return err
		}
		if err := s.setStop(ctx, tx, stopWaves, clip(reason, longestFreezeReason),
			authz.CallerOf(ctx).Name); err != nil {
			return err
		}
		reply.Freeze, err = readStop(ctx, tx, stopWaves)
		if err != nil {
			return err
		}
		return s.trail.Record(ctx, tx, "freeze.set", "", reply.GetFreeze().GetReason())
	})
}

// LiftFreeze implements the gRPC service.
func (s Service) LiftFreeze(ctx context.Context, request *apiv1.LiftFreezeRequest) (*apiv1.LiftFreezeResponse, error) {
	err := s.liftStop(ctx, stopWaves, request.GetVersion(), "freeze.lift", "there is no freeze")
	return &apiv1.LiftFreezeResponse{}, err
}

// GetFreeze implements the gRPC service.
func (s Service) GetFreeze(ctx context.Context, _ *apiv1.GetFreezeRequest) (*apiv1.GetFreezeResponse, error) {
	freeze, err := s.freeze(ctx)
	if err != nil {
		return nil, err
	}
	schedules, err := readStop(ctx, s.store.Reader, stopSchedules)
	return &apiv1.GetFreezeResponse{Freeze: freeze, SchedulesPaused: schedules != nil}, err
}

// ResumeSchedules implements the gRPC service.
func (s Service) ResumeSchedules(
	ctx context.Context, _ *apiv1.ResumeSchedulesRequest,
) (*apiv1.ResumeSchedulesResponse, error) {
	return &apiv1.ResumeSchedulesResponse{}, s.liftStop(ctx, stopSchedules, "", "schedule.resume",
		"the schedules are not paused")
}
