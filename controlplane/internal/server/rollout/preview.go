package rollout

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// preview serves a worker that only compiles. Nothing that it says is stored.
type preview struct {
	assignmentServer
	team string
	end  context.CancelCauseFunc

	mu    sync.Mutex
	plan  *workerv1.PlanRequest
	fault string
}

// PreviewRollout implements the gRPC service.
func (s Service) PreviewRollout(
	request *apiv1.PreviewRolloutRequest, stream apiv1.RolloutService_PreviewRolloutServer,
) error {
	ctx := stream.Context()
	described, err := s.admit(ctx, request.GetRollout())
	if status.Code(err) == codes.InvalidArgument { // That code is kept for a project that does not compile.
		return status.Error(codes.FailedPrecondition, status.Convert(err).Message())
	}
	if err != nil {
		return err
	}
	// Compiling runs the project's code, such as its inventory scripts.
	if err := s.trail.Record(ctx, s.store.DB, "rollout.preview", described.GetProjectId(),
		described.GetName()); err != nil {
		return err
	}
	nodes, err := s.fleet.Roster(ctx, described.GetTeam())
	if err != nil {
		return err
	}
	plan, err := s.compile(ctx, described, request.GetRollout().GetOptions(), nodes)
	if err != nil {
		return err
	}
	r := progress{described}
	hosts := newRoster(&journalv1.Roster{Nodes: nodes, Ungated: plan.GetUngated()})
	if err := forecast(r, hosts, plan); err != nil {
		return invalid(err)
	}
	holds, err := s.holds(ctx, described.GetTeam())
	if err != nil {
		return err
	}
	for index := range r.Plays {
		reply, err := previewPlay(r, hosts, index, s.availability(hosts, holds))
		if err != nil {
			return invalid(err)
		}
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
	return nil
}

// previewPlay fills a play's waves as they would be if they began now.
func previewPlay(r progress, hosts *roster, index int, standing availability) (*apiv1.PreviewRolloutResponse, error) {
	reply := &apiv1.PreviewRolloutResponse{Play: r.Plays[index]}
	waves, err := hosts.divide(rulesFor(r.Policy, r.Plays[index].GetWhole()), hosts.Plays[index], standing)
	for _, wave := range waves {
		held := hosts.shown(namesOf(wave.Held))
		reply.Waves = append(reply.Waves,
			&apiv1.PreviewWave{Hosts: append(hosts.shown(namesOf(wave.Hosts)), held...), Held: held})
	}
	return reply, err
}

// compile has a worker say what the plays of a rollout would be.
func (m *Manager) compile(
	ctx context.Context, r *apiv1.Rollout, options *apiv1.RunOptions, nodes []*journalv1.RosterNode,
) (*workerv1.PlanRequest, error) {
	id := "preview-" + newID()
	m.previews.Store(id, true)
	defer m.previews.Delete(id)
	defer func() { m.report(ctx, "the directory of a preview was not removed", m.launcher.remove(id)) }()

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	assignment := &workerv1.GetAssignmentResponse{
		Job:     workerv1.Job_JOB_PREVIEW,
		Options: options,
		Policy:  r.GetPolicy(),
		Nodes:   nodes,
	}
	p := &preview{
		assignmentServer: assignmentServer{manager: m, project: r.GetProjectId(), assignment: assignment},
		team:             r.GetTeam(),
		end:              end,
	}
	err := m.launcher.serve(ctx, end, run{id: id, team: r.GetTeam()}, p)
	if _, refused := errors.AsType[runRefused](err); refused {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	} else if !errors.Is(err, errEnded) {
		return nil, status.Errorf(codes.Aborted, "the process that compiles the project was lost: %s", err)
	}
	if p.fault != "" {
		return nil, invalid(errors.New(p.fault))
	}
	return p.plan, nil
}

// ReadJournal implements the gRPC service.
func (*preview) ReadJournal(*workerv1.ReadJournalRequest, workerv1.WorkerService_ReadJournalServer) error {
	return nil
}

// ReadFiles implements the gRPC service.
func (*preview) ReadFiles(*workerv1.ReadFilesRequest, workerv1.WorkerService_ReadFilesServer) error {
	return nil
}

// ReadFacts implements the gRPC service.
func (p *preview) ReadFacts(
	ctx context.Context, request *workerv1.ReadFactsRequest,
) (*workerv1.ReadFactsResponse, error) {
	facts, err := p.manager.factsFor(ctx, p.team, request.GetNode())
	return &workerv1.ReadFactsResponse{Facts: facts}, err
}

// Session implements the gRPC service.
func (*preview) Session(stream workerv1.WorkerService_SessionServer) error {
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, report := range frame.GetReports() {
			if report.GetSync() == 0 {
				continue
			}
			synced := &workerv1.Order{Order: &workerv1.Order_Synced{Synced: report.GetSync()}}
			if err := stream.Send(&workerv1.ServerFrame{Orders: []*workerv1.Order{synced}}); err != nil {
				return err
			}
		}
	}
}

// Plan implements the gRPC service.
func (p *preview) Plan(_ context.Context, request *workerv1.PlanRequest) (*workerv1.PlanResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plan = request
	return &workerv1.PlanResponse{Stop: true}, nil
}

// End implements the gRPC service.
func (p *preview) End(_ context.Context, request *workerv1.EndRequest) (*workerv1.EndResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = clip(request.GetError(), longestReason)
	p.end(errEnded)
	return &workerv1.EndResponse{}, nil
}
