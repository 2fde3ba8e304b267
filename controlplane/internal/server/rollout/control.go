package rollout

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// control changes a rollout in the caller's name. It needs no lease: the driver reads the row.
func (m *Manager) control(
	ctx context.Context, id, action string, edit func(tx *sql.Tx, r progress, caller string) error,
) (*apiv1.Rollout, error) {
	r, err := m.change(ctx, id, lockRow(ctx, id), func(tx *sql.Tx, r progress) error {
		if err := edit(tx, r, authz.CallerOf(ctx).Name); err != nil {
			return err
		}
		return m.trail.RecordIn(ctx, tx, r.Team, "rollout."+action, id, r.Name)
	})
	return r.Rollout, err
}

func lockRow(ctx context.Context, id string) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE rollouts SET state = state WHERE id = $1`, id)
		return err
	}
}

func refuse(r progress, what string) error {
	return status.Errorf(codes.FailedPrecondition, "the rollout's state is %q, so %s",
		strings.ReplaceAll(EnumName(r.State), "_", " "), what)
}

// PauseRollout implements the gRPC service.
func (s Service) PauseRollout(
	ctx context.Context, request *apiv1.PauseRolloutRequest,
) (*apiv1.PauseRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "pause", func(_ *sql.Tx, r progress, caller string) error {
		switch {
		case r.ended() || r.Paused || r.Cancelled:
			return refuse(r, "it cannot be paused")
		case request.GetAfterWave() && r.wave().GetRollback():
			return refuse(r, "no wave follows this one")
		case request.GetAfterWave() && r.working():
			r.PauseAfterWaveBy = caller
		default:
			r.pause("paused by " + caller)
		}
		return nil
	})
	return &apiv1.PauseRolloutResponse{Rollout: r}, err
}

// ResumeRollout implements the gRPC service.
func (s Service) ResumeRollout(
	ctx context.Context, request *apiv1.ResumeRolloutRequest,
) (*apiv1.ResumeRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "resume", func(_ *sql.Tx, r progress, _ string) error {
		switch {
		case r.State == apiv1.RolloutState_ROLLOUT_STATE_PAUSED:
			r.resume()
		case r.PauseAfterWaveBy == "":
			return refuse(r, "there is nothing to resume")
		}
		r.PauseAfterWaveBy = ""
		return nil
	})
	return &apiv1.ResumeRolloutResponse{Rollout: r}, err
}

// ApproveRollout implements the gRPC service.
func (s Service) ApproveRollout(
	ctx context.Context, request *apiv1.ApproveRolloutRequest,
) (*apiv1.ApproveRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "approve", func(_ *sql.Tx, r progress, caller string) error {
		if r.ended() || r.Cancelled || !r.awaitsApproval() && r.openPrompt() == nil {
			return refuse(r, "no wave waits for approval")
		}
		if late := r.lateApproval(request); late != "" {
			return status.Error(codes.FailedPrecondition, late)
		}
		started := caller == r.StartedBy || slices.Contains(r.EarlierStarters, caller)
		if r.Policy.GetApproval() == apiv1.Approval_APPROVAL_OTHER && started {
			return status.Errorf(codes.PermissionDenied, "%s started this rollout, so somebody else must approve it",
				caller)
		}
		r.approve(caller, request.GetRest())
		return nil
	})
	return &apiv1.ApproveRolloutResponse{Rollout: r}, err
}

// CancelRollout implements the gRPC service.
func (s Service) CancelRollout(
	ctx context.Context, request *apiv1.CancelRolloutRequest,
) (*apiv1.CancelRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "cancel", func(_ *sql.Tx, r progress, caller string) error {
		switch {
		case r.ended() || r.Cancelled:
			return refuse(r, "it cannot be cancelled")
		case request.GetRollback() && r.Policy.GetRollbackPlaybook() == "":
			return status.Error(codes.FailedPrecondition,
				"the rollout was started without --rollback, so it has no playbook to roll back with")
		case request.GetRollback() && r.wave().GetRollback():
			return refuse(r, "its rollback has begun already")
		}
		r.askCancel("cancelled by "+caller, request.GetRollback())
		return nil
	})
	return &apiv1.CancelRolloutResponse{Rollout: r}, err
}
