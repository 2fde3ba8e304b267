package rollout

import (
	"context"
	"database/sql"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// CreateSchedule implements the gRPC service.
func (s Service) CreateSchedule(
	ctx context.Context, request *apiv1.CreateScheduleRequest,
) (*apiv1.CreateScheduleResponse, error) {
	wanted := request.GetRollout()
	r, err := s.admit(ctx, wanted)
	if err != nil {
		return nil, err
	}
	next, err := NextRun(request.GetCron(), s.trail.Now())
	switch {
	case !wanted.GetOptions().GetWhyRun():
		err = errors.New("only a why-run can be scheduled; add --why-run")
	case guardsChanges(r.GetPolicy()):
		err = errors.New(
			"a scheduled why-run changes nothing, so it takes no gate, approval, failure budget, rollback or reaction")
	}
	if err != nil {
		return nil, invalid(err)
	}
	// A host that cannot be checked must not keep the others from it.
	r.Policy.MaxFailures = "100%"
	schedule := &apiv1.Schedule{
		Id:        newID(),
		Name:      r.GetName(),
		Cron:      request.GetCron(),
		CreatedBy: r.GetStartedBy(),
		Team:      r.GetTeam(),
		NextRun:   store.At(next).Proto(),
	}
	sealed, err := s.sealed("schedule "+schedule.GetId(), &apiv1.StartRolloutRequest{
		ProjectId: r.GetProjectId(),
		Name:      r.GetName(),
		Options:   wanted.GetOptions(),
		Policy:    r.GetPolicy(),
	})
	if err != nil {
		return nil, err
	}
	return &apiv1.CreateScheduleResponse{Schedule: schedule}, s.store.Tx(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `
			INSERT INTO schedules (id, project_id, name, cron, created_by, next_run_at, sealed_request, team)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			schedule.GetId(), r.GetProjectId(), r.GetName(), schedule.GetCron(), r.GetStartedBy(), store.At(next),
			sealed, r.GetTeam())
		return errors.Join(err, s.trail.Record(ctx, tx, "schedule.create", schedule.GetId(), schedule.GetCron()))
	})
}

// guardsChanges reports whether a policy has a rule that only a real run needs.
func guardsChanges(p *apiv1.RolloutPolicy) bool {
	return len(p.GetGates()) > 0 ||
		p.GetApproval() != apiv1.Approval_APPROVAL_UNSPECIFIED ||
		p.GetRollbackPlaybook() != "" ||
		p.GetOnFailure() != apiv1.Reaction_REACTION_UNSPECIFIED ||
		p.GetMaxFailures() != "0"
}

const selectSchedules = `SELECT id, name, cron, created_by, next_run_at, team FROM schedules `

func scanSchedule(row store.Row) (*apiv1.Schedule, error) {
	var s apiv1.Schedule
	var next store.Time
	err := row.Scan(&s.Id, &s.Name, &s.Cron, &s.CreatedBy, &next, &s.Team)
	s.NextRun = next.Proto()
	return &s, err
}

// ListSchedules implements the gRPC service.
func (s Service) ListSchedules(
	ctx context.Context, _ *apiv1.ListSchedulesRequest,
) (*apiv1.ListSchedulesResponse, error) {
	schedules, err := store.Select(ctx, s.store.Reader, scanSchedule,
		selectSchedules+`WHERE $1 IN ('', team) ORDER BY name, id`, authz.TeamOf(ctx))
	if err != nil {
		return nil, err
	}
	for _, schedule := range schedules {
		schedule.Stopped, err = ScheduleStopped(ctx, s.store.Reader, schedule.GetTeam(), schedule.GetCreatedBy())
		if err != nil {
			return nil, err
		}
		if schedule.GetStopped() != "" {
			schedule.NextRun = nil
		}
	}
	return &apiv1.ListSchedulesResponse{Schedules: schedules}, nil
}

// ScheduleStopped says why a schedule that this caller has made does not run, if it does not.
func ScheduleStopped(ctx context.Context, db store.Querier, team, creator string) (reason string, err error) {
	gone, err := authz.Withdrawn(ctx, db, team, creator)
	if err != nil {
		return "", err
	}
	if gone != "" {
		return "stopped, since it was made by " + gone + "; somebody else must save or add it again", nil
	}
	stop, err := readStop(ctx, db, stopSchedules)
	return stop.GetReason(), err
}

// DeleteSchedule implements the gRPC service.
func (s Service) DeleteSchedule(
	ctx context.Context, request *apiv1.DeleteScheduleRequest,
) (*apiv1.DeleteScheduleResponse, error) {
	return &apiv1.DeleteScheduleResponse{}, s.store.Tx(ctx, func(tx *sql.Tx) error {
		team, err := store.ScanValue[string](tx.QueryRowContext(ctx,
			`DELETE FROM schedules WHERE id = $1 AND $2 IN ('', team) RETURNING team`, request.GetId(), authz.TeamOf(ctx)))
		if errors.Is(err, sql.ErrNoRows) {
			return status.Error(codes.NotFound, "there is no such schedule; see `muster rollout schedule list`")
		} else if err != nil {
			return err
		}
		return s.trail.RecordIn(ctx, tx, team, "schedule.delete", request.GetId(), "")
	})
}

// queueDueSchedules queues one run of each, however many were missed while the server was down.
func (m *Manager) queueDueSchedules(ctx context.Context) error {
	now := m.trail.Now()
	due, err := store.Select(ctx, m.store.Reader, scanSchedule, selectSchedules+`WHERE next_run_at <= $1`,
		store.At(now))
	for _, schedule := range due {
		err = errors.Join(err, m.store.Tx(ctx, func(tx *sql.Tx) error {
			next, err := NextRun(schedule.GetCron(), now)
			if err != nil {
				return err
			}
			first, err := store.Changed(tx.ExecContext(ctx,
				`UPDATE schedules SET next_run_at = $2 WHERE id = $1 AND next_run_at <= $3`, schedule.GetId(),
				store.At(next), store.At(now)))
			if first {
				_, err = m.jobs.InsertTx(ctx, tx, scheduleJob{Schedule: schedule.GetId()}, nil)
			}
			return err
		}))
	}
	return err
}

// runSchedule starts a schedule's why-run, unless its last is still going.
func (m *Manager) runSchedule(ctx context.Context, id string) error {
	return m.store.Tx(ctx, func(tx *sql.Tx) error {
		var sealed []byte
		var creator, team string
		err := tx.QueryRowContext(ctx, `
			SELECT sealed_request, created_by, team FROM schedules
			WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM rollouts WHERE finished_at IS NULL AND schedule_id = $1)`, id).
			Scan(&sealed, &creator, &team)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		if stopped, err := ScheduleStopped(ctx, tx, team, creator); stopped != "" || err != nil {
			return err
		}
		var request apiv1.StartRolloutRequest
		if err := m.unseal("schedule "+id, sealed, &request); err != nil {
			return err
		}
		r := &apiv1.Rollout{
			Name:       request.GetName(),
			ProjectId:  request.GetProjectId(),
			Policy:     request.GetPolicy(),
			StartedBy:  creator,
			Team:       team,
			ScheduleId: id,
		}
		return m.create(ctx, tx, r, request.GetOptions(), nil)
	})
}
