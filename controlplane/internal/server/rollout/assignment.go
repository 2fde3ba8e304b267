package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const projectChunk = 1 << 20

// assignmentServer serves what every worker needs first.
type assignmentServer struct {
	workerv1.UnimplementedWorkerServiceServer
	manager    *Manager
	project    string
	assignment *workerv1.GetAssignmentResponse
}

func (d *driver) assign(ctx context.Context, r progress, job workerv1.Job) (*workerv1.GetAssignmentResponse, error) {
	hosts := d.roster.Load()
	assignment := &workerv1.GetAssignmentResponse{
		Job: job, RunId: d.id + ".run", Options: d.options, Policy: r.Policy, Nodes: hosts.GetNodes(),
		Planned: len(r.Plays) > 0, Steering: d.steering(r), Inputs: d.inputs, Replicated: d.store.Shared,
	}
	release := cmp.Or(hosts.GetEarlier().GetFirst(), d.id) + ".run"
	if job == workerv1.Job_JOB_ROLLBACK {
		assignment.RunId = d.id + ".rollback"
		assignment.JobOwner = assignment.GetRunId()
		assignment.Undoes = release
		assignment.Rollback = hosts.GetRollback()
	} else {
		assignment.JobOwner = release
		assignment.RanOnce = hosts.GetEarlier().GetRanOnce()
	}
	var err error
	if r.Launch != nil {
		assignment.Passwords, err = d.loadPasswords(ctx, r.Launch.GetTemplate())
	}
	return assignment, err
}

// GetAssignment implements the gRPC service.
func (b assignmentServer) GetAssignment(
	context.Context, *workerv1.GetAssignmentRequest,
) (*workerv1.GetAssignmentResponse, error) {
	return b.assignment, nil
}

// ReadProject implements the gRPC service.
func (b assignmentServer) ReadProject(
	_ *workerv1.ReadProjectRequest, stream workerv1.WorkerService_ReadProjectServer,
) error {
	archive, err := b.manager.project(stream.Context(), b.project)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(archive, projectChunk) {
		if err := stream.Send(&workerv1.ReadProjectResponse{Chunk: chunk}); err != nil {
			return err
		}
	}
	return nil
}

// ReadJournal implements the gRPC service.
func (s *session) ReadJournal(_ *workerv1.ReadJournalRequest, stream workerv1.WorkerService_ReadJournalServer) error {
	// Few at a time, so that no query stays open while the worker reads.
	const pagesInQuery = 32
	d := s.driver
	for sequence := 0; ; {
		pages, err := store.Select(stream.Context(), d.store.Reader, store.ScanValue[[]byte], `
			SELECT sealed_page FROM rollout_journal WHERE rollout_id = $1 AND wave = $2 AND sequence >= $3
			ORDER BY sequence LIMIT $4`,
			d.id, wholeRun, sequence, pagesInQuery)
		if err != nil || len(pages) == 0 {
			return err
		}
		for _, sealed := range pages {
			page, err := d.key.Open(pageName(d.id, wholeRun, sequence), sealed)
			if err != nil {
				return workerLost{err} // Trying again would not mend it, so it ends the rollout.
			}
			if err := stream.Send(&workerv1.ReadJournalResponse{Page: page}); err != nil {
				return err
			}
			sequence++
		}
	}
}
