package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// RetryRollout implements the gRPC service.
func (s Service) RetryRollout(
	ctx context.Context, request *apiv1.RetryRolloutRequest,
) (*apiv1.RetryRolloutResponse, error) {
	launch, inputs, err := s.renewInputs(ctx, request)
	if err != nil {
		return nil, err
	}
	retry := &apiv1.Rollout{}
	_, err = s.control(ctx, request.GetId(), "retry", func(tx *sql.Tx, r progress, caller string) error {
		switch {
		case !r.ended():
			return refuse(r, "it cannot be retried yet; cancel it, or wait for its end")
		case r.wave().GetRollback():
			return status.Error(codes.FailedPrecondition,
				"a rollout whose rollback has begun cannot be retried; start a new one")
		case r.SupersededBy != "":
			return status.Error(codes.FailedPrecondition,
				"another rollout has superseded it, and a retry would put the older release back; start a new rollout")
		case r.RetriedBy != "":
			return status.Errorf(codes.FailedPrecondition, "rollout %s has retried it already; retry that one",
				r.RetriedBy)
		}
		options, err := s.loadOptions(ctx, tx, r.Id)
		if err != nil {
			return err
		}
		rest, err := s.restOf(ctx, tx, r)
		if err != nil {
			return err
		}
		if err := s.checkNotOvertaken(ctx, tx, r, options, rest); err != nil {
			return err
		}
		policy := proto.CloneOf(r.Policy)
		policy.Supersede = false // That was meant for the rollouts of its day.
		policy.StallAfter = cmp.Or(policy.GetStallAfter(), durationpb.New(DefaultStallAfter))
		retry = &apiv1.Rollout{
			Name:            r.Name,
			ProjectId:       r.ProjectId,
			Policy:          policy,
			StartedBy:       caller,
			Team:            r.Team,
			RetryOf:         r.Id,
			Launch:          launch,
			KeptFiles:       r.KeptFiles,
			KeptBytes:       r.KeptBytes,
			EarlierStarters: append(slices.Clone(r.EarlierStarters), r.StartedBy),
		}
		if err := s.create(ctx, tx, retry, options, rest); err != nil {
			return err
		}
		r.RetriedBy = retry.GetId()
		if err := inheritFiles(ctx, tx, r.Id, retry.GetId()); err != nil {
			return err
		}
		return s.saveInputs(ctx, tx, retry.GetId(), inputs)
	})
	return &apiv1.RetryRolloutResponse{Rollout: retry}, err
}

// restOf returns the roster with which a retry begins.
func (m *Manager) restOf(ctx context.Context, tx *sql.Tx, r progress) (*journalv1.Roster, error) {
	earlier, err := m.loadRoster(ctx, tx, r.Id)
	if err != nil {
		return nil, err
	}
	succeeded, err := store.Select(ctx, tx, store.ScanValue[int],
		`SELECT position FROM rollout_hosts WHERE rollout_id = $1 AND state = 'succeeded'`, r.Id)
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
	rest.Earlier = takeOver(r, earlier, setOf(rest.GetDone()))
	if len(r.Plays) > 0 || len(earlier.GetHosts()) == 0 {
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

// checkNotOvertaken refuses a retry that would put an older release on hosts after a newer, be it by its rollback.
func (m *Manager) checkNotOvertaken(
	ctx context.Context, tx *sql.Tx, r progress, options *apiv1.RunOptions, rest *journalv1.Roster,
) error {
	if r.Predicted {
		return nil
	}
	own, err := m.loadRoster(ctx, tx, r.Id)
	if err != nil {
		return err
	}
	done := setOf(rest.GetDone())
	again := setOf(slices.Concat(mayUndo(r.Policy, rest), own.mayTakeAgain(r, done)))
	// One that was never compiled may have any host.
	wanted := func(name string) bool { return again[name] || !done[name] && (r.Hosts == 0 || own.host(name) != nil) }
	later, err := store.Select(ctx, tx, scanRollout, `
		SELECT document FROM rollouts WHERE (turn, created_at) > (SELECT turn, created_at FROM rollouts WHERE id = $1)
		AND ($2 = '' OR team IN ('', $2)) ORDER BY turn DESC`, r.Id, r.Team)
	if err != nil {
		return err
	}
	for _, newer := range later {
		overtook, err := m.deployedSince(ctx, tx, progress{newer}, options.GetPlaybooks(), wanted)
		if err != nil {
			return err
		}
		if overtook && newer.GetLaunch().GetProject() == r.Launch.GetProject() {
			return status.Errorf(
				codes.FailedPrecondition,
				"%s has since been started on these hosts with a playbook of the same name, "+
					"so a retry could put the older release back; start a new rollout",
				nameRollout(newer, authz.TeamOf(ctx)),
			)
		}
	}
	return nil
}

// deployedSince reports whether a rollout has taken one of the playbooks to a wanted host, or may yet.
func (m *Manager) deployedSince(
	ctx context.Context, tx *sql.Tx, newer progress, playbooks []string, wanted func(host string) bool,
) (bool, error) {
	if newer.Predicted {
		return false, nil
	}
	options, err := m.loadOptions(ctx, tx, newer.Id)
	if err != nil ||
		!slices.ContainsFunc(options.GetPlaybooks(),
			func(path string) bool { return slices.Contains(playbooks, path) }) {
		return false, err
	}
	if !newer.ended() && len(newer.Plays) == 0 {
		return true, nil
	}
	hosts, err := m.loadRoster(ctx, tx, newer.Id)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(hosts.GetHosts(), func(host *journalv1.RosterHost) bool {
		reached := !newer.ended() || host.GetTouched() || host.GetFinished()
		return reached && wanted(host.GetName()) && !inventory.IsLocal(host.GetName())
	}), nil
}
