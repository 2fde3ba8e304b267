package rollout

import (
	"context"
	"database/sql"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/access"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// control changes a rollout in the caller's name. It needs no lease: the driver reads the row.
func (s Service) control(ctx context.Context, id, action string, edit func(tx *sql.Tx, r progress, caller string) error) (*apiv1.Rollout, error) {
	lock := func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `UPDATE rollouts SET state = state WHERE id = $1`, id)
		return err
	}
	r, err := s.change(ctx, id, lock, func(tx *sql.Tx, r progress) error {
		if err := edit(tx, r, access.CallerOf(ctx).Name); err != nil {
			return err
		}
		return s.trail.Record(ctx, tx, "rollout."+action, id, r.Name)
	})
	return r.Rollout, err
}

func refuse(r progress, what string) error {
	return status.Errorf(codes.FailedPrecondition, "the rollout's state is %q, so %s", strings.ReplaceAll(Word(r.State), "_", " "), what)
}

// PauseRollout implements the gRPC service.
func (s Service) PauseRollout(ctx context.Context, request *apiv1.PauseRolloutRequest) (*apiv1.PauseRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "pause", func(_ *sql.Tx, r progress, caller string) error {
		if r.ended() || r.Paused || r.Cancelled {
			return refuse(r, "it cannot be paused")
		}
		if r.Paused = true; !r.wave().GetRollback() {
			r.Reason = "paused by " + caller
		}
		return nil
	})
	return &apiv1.PauseRolloutResponse{Rollout: r}, err
}

// ResumeRollout implements the gRPC service.
func (s Service) ResumeRollout(ctx context.Context, request *apiv1.ResumeRolloutRequest) (*apiv1.ResumeRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "resume", func(_ *sql.Tx, r progress, _ string) error {
		if r.State != apiv1.RolloutState_ROLLOUT_STATE_PAUSED {
			return refuse(r, "there is nothing to resume")
		}
		r.resume()
		return nil
	})
	return &apiv1.ResumeRolloutResponse{Rollout: r}, err
}

// ApproveRollout implements the gRPC service.
func (s Service) ApproveRollout(ctx context.Context, request *apiv1.ApproveRolloutRequest) (*apiv1.ApproveRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "approve", func(_ *sql.Tx, r progress, caller string) error {
		if r.ended() || r.Cancelled || !r.awaitsApproval() {
			return refuse(r, "no wave waits for approval")
		}
		if r.Policy.GetApproval() == apiv1.Approval_APPROVAL_OTHER && caller == r.StartedBy {
			return status.Errorf(codes.PermissionDenied, "%s started this rollout, so somebody else must approve it", caller)
		}
		r.wave().ApprovedBy = caller
		return nil
	})
	return &apiv1.ApproveRolloutResponse{Rollout: r}, err
}

// CancelRollout implements the gRPC service.
func (s Service) CancelRollout(ctx context.Context, request *apiv1.CancelRolloutRequest) (*apiv1.CancelRolloutResponse, error) {
	r, err := s.control(ctx, request.GetId(), "cancel", func(_ *sql.Tx, r progress, caller string) error {
		switch {
		case r.ended() || r.Cancelled:
			return refuse(r, "it cannot be cancelled")
		case request.GetRollback() && r.Policy.GetRollbackPlaybook() == "":
			return status.Error(codes.FailedPrecondition, "the rollout was started without --rollback, so it has no playbook to roll back with")
		case request.GetRollback() && r.wave().GetRollback():
			return refuse(r, "its rollback has begun already")
		}
		r.Cancelled, r.RollbackWanted, r.Reason = true, request.GetRollback(), "cancelled by "+caller
		return nil
	})
	return &apiv1.CancelRolloutResponse{Rollout: r}, err
}

// RetryRollout implements the gRPC service.
func (s Service) RetryRollout(ctx context.Context, request *apiv1.RetryRolloutRequest) (*apiv1.RetryRolloutResponse, error) {
	launch, supplies, err := s.resupply(ctx, request)
	if err != nil {
		return nil, err
	}
	retry := &apiv1.Rollout{}
	_, err = s.control(ctx, request.GetId(), "retry", func(tx *sql.Tx, r progress, caller string) error {
		switch {
		case !r.ended():
			return refuse(r, "it cannot be retried yet; cancel it, or wait for its end")
		case r.wave().GetRollback():
			return status.Error(codes.FailedPrecondition, "a rollout whose rollback has begun cannot be retried; start a new one")
		case r.RetriedBy != "":
			return status.Errorf(codes.FailedPrecondition, "rollout %s has retried it already; retry that one", r.RetriedBy)
		}
		options, roster, err := s.inputs(ctx, tx, r.Id)
		if err != nil {
			return err
		}
		left, err := store.Select(ctx, tx, scanValue[int], `SELECT position FROM rollout_hosts WHERE rollout_id = $1 AND state <> 'succeeded' ORDER BY position`, r.Id)
		if err != nil {
			return err
		} else if len(left) == 0 && r.Hosts > 0 {
			return status.Error(codes.FailedPrecondition, "no host failed or was missed, so there is nothing to retry")
		}
		narrowed := &apiv1.Roster{Nodes: roster.GetNodes()}
		if r.Hosts == 0 { // It ended before its first wave, so all that it was for is left.
			narrowed = roster
		}
		for _, position := range left {
			narrowed.Hosts = append(narrowed.Hosts, roster.GetHosts()[position])
		}
		retry = &apiv1.Rollout{Name: r.Name, ProjectId: r.ProjectId, Policy: r.Policy, StartedBy: caller, RetryOf: r.Id, Launch: launch}
		if err := s.create(ctx, tx, retry, options, narrowed); err != nil {
			return err
		}
		r.RetriedBy = retry.GetId()
		return s.saveSupplies(ctx, tx, retry.GetId(), supplies)
	})
	return &apiv1.RetryRolloutResponse{Rollout: retry}, err
}
