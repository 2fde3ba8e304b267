package rollout

import (
	"context"
	"database/sql"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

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
		options, err := s.loadOptions(ctx, tx, r.Id)
		if err != nil {
			return err
		}
		rest, err := s.restOf(ctx, tx, r)
		if err != nil {
			return err
		}
		retry = &apiv1.Rollout{
			Name: r.Name, ProjectId: r.ProjectId, Policy: r.Policy, StartedBy: caller, RetryOf: r.Id, Launch: launch,
			KeptFiles: r.KeptFiles, KeptBytes: r.KeptBytes,
		}
		if err := s.create(ctx, tx, retry, options, rest); err != nil {
			return err
		}
		r.RetriedBy = retry.GetId()
		if err := inheritFiles(ctx, tx, r.Id, retry.GetId()); err != nil {
			return err
		}
		return s.saveSupplies(ctx, tx, retry.GetId(), supplies)
	})
	return &apiv1.RetryRolloutResponse{Rollout: retry}, err
}

// restOf returns the roster with which a retry begins.
func (m *Manager) restOf(ctx context.Context, tx *sql.Tx, r progress) (*journalv1.Roster, error) {
	earlier, err := m.loadRoster(ctx, tx, r.Id)
	if err != nil {
		return nil, err
	}
	succeeded, err := store.Select(ctx, tx, scanValue[int], `SELECT position FROM rollout_hosts WHERE rollout_id = $1 AND state = 'succeeded'`, r.Id)
	if err != nil {
		return nil, err
	}
	if r.Hosts > 0 && len(succeeded) == int(r.Hosts) {
		return nil, status.Error(codes.FailedPrecondition, "no host failed or was missed, so there is nothing to retry")
	}
	rest := &journalv1.Roster{Nodes: earlier.GetNodes(), Done: earlier.GetDone(), Only: earlier.GetOnly()}
	for _, position := range succeeded {
		if name := earlier.GetHosts()[position].GetName(); !earlier.isDone(name) {
			rest.Done = append(rest.Done, name)
		}
	}
	if len(r.Plays) > 0 {
		return rest, nil
	}
	// A rollout of format 1 lists only its own hosts, and keeps what they are owed beside them.
	owed := map[string][]string{}
	for position, host := range earlier.GetHosts() {
		rest.Only = append(rest.Only, host.GetName())
		for _, handler := range host.GetOwed() {
			if !r.Predicted && !slices.Contains(succeeded, position) {
				owed[host.GetName()] = append(owed[host.GetName()], handler.GetName())
			}
		}
	}
	return rest, m.addOwed(ctx, tx, owed)
}
