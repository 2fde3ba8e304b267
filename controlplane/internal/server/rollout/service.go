package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// PageRows is how many hosts, or rows of drift, one reply holds.
	PageRows    = 2000
	mostSamples = 1000
)

var (
	errNoPrometheus = errors.New("gates need a server that was started with --prometheus URL")
	errLargeProject = invalid(fmt.Errorf("the project is larger than the limit of %d MiB", snapshot.MaxSize>>20))
)

// Service is the gRPC service of a [Manager].
type Service struct {
	apiv1.UnimplementedRolloutServiceServer
	*Manager
}

func invalid(err error) error { return status.Error(codes.InvalidArgument, err.Error()) }

// mayUpload also guards a run's options, since a variable can hold a lookup.
func (m *Manager) mayUpload(ctx context.Context) error {
	team := authz.TeamOf(ctx)
	if team != "" && !m.launcher.isolates(team) {
		return status.Error(codes.FailedPrecondition, errTeamNeedsRoot.Error())
	}
	if m.launcher.isolates(team) || authz.CallerOf(ctx).OnServer().Role.Includes(authz.Admin) {
		return nil
	}
	return status.Error(codes.PermissionDenied,
		"this server cannot run a project as a separate user, so only admins may supply one; start it as root to let operators")
}

// UploadProject implements the gRPC service.
func (s Service) UploadProject(stream apiv1.RolloutService_UploadProjectServer) error {
	ctx := stream.Context()
	if err := s.mayUpload(ctx); err != nil {
		return err
	}
	var archive []byte
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		archive = append(archive, request.GetChunk()...)
		if len(archive) > snapshot.MaxSize {
			return errLargeProject
		}
	}
	id, err := s.Upload(ctx, archive)
	if err != nil {
		return err
	}
	return stream.SendAndClose(&apiv1.UploadProjectResponse{ProjectId: id})
}

// Upload stores a snapshot in the caller's name, and returns its id.
func (m *Manager) Upload(ctx context.Context, archive []byte) (id string, err error) {
	if len(archive) == 0 {
		return "", invalid(errors.New("the project is empty"))
	} else if len(archive) > snapshot.MaxSize {
		return "", errLargeProject
	}
	return m.keep(ctx, archive, func(tx *sql.Tx, id string) error {
		return m.trail.Record(ctx, tx, "project.upload", id, "")
	})
}

func (m *Manager) project(ctx context.Context, id string) ([]byte, error) {
	sealed, err := store.ScanValue[[]byte](
		m.store.Reader.QueryRowContext(ctx, `SELECT sealed_archive FROM projects WHERE id = $1`, id))
	if err != nil {
		return nil, err
	}
	archive, err := m.key.Open("project "+id, sealed)
	if err != nil {
		return nil, workerLost{err}
	}
	return archive, nil
}

// admit checks a request, and returns the rollout that it describes.
func (m *Manager) admit(ctx context.Context, request *apiv1.StartRolloutRequest) (*apiv1.Rollout, error) {
	if err := m.mayUpload(ctx); err != nil {
		return nil, err
	}
	return m.describe(ctx, request)
}

func (m *Manager) describe(ctx context.Context, request *apiv1.StartRolloutRequest) (*apiv1.Rollout, error) {
	playbooks := request.GetOptions().GetPlaybooks()
	policy, err := completePolicy(request.GetPolicy())
	switch {
	case err != nil:
		return nil, invalid(err)
	case len(playbooks) == 0 || slices.ContainsFunc(playbooks, func(path string) bool {
		return !filepath.IsLocal(path)
	}):
		return nil, invalid(errors.New("a rollout needs playbooks, named by their paths within the project"))
	case policy.GetSupersede() && (request.GetOptions().GetCheck() || request.GetOptions().GetWhyRun()):
		return nil, invalid(errors.New("a why-run changes nothing, so it supersedes no rollout; drop --supersede"))
	case len(policy.GetGates()) > 0 && m.sampler == nil:
		return nil, status.Error(codes.FailedPrecondition, errNoPrometheus.Error())
	}
	_, err = store.ScanValue[string](m.store.Reader.QueryRowContext(ctx,
		`SELECT id FROM projects WHERE id = $1 AND team = $2`, request.GetProjectId(), authz.TeamOf(ctx)))
	if errors.Is(err, sql.ErrNoRows) {
		return nil, status.Error(codes.NotFound, "there is no such project; upload it first")
	}
	name := request.GetName()
	if name == "" {
		name = strings.Join(playbooks, " ")
	}
	name = clip(report.Neutralise(strings.Join(strings.Fields(name), " ")), 200)
	return &apiv1.Rollout{
		Name:      name,
		ProjectId: request.GetProjectId(),
		Policy:    policy,
		StartedBy: authz.CallerOf(ctx).Name,
		Team:      authz.TeamOf(ctx),
	}, err
}

// StartRollout implements the gRPC service.
func (s Service) StartRollout(
	ctx context.Context, request *apiv1.StartRolloutRequest,
) (*apiv1.StartRolloutResponse, error) {
	r, err := s.admit(ctx, request)
	if err != nil {
		return nil, err
	}
	return &apiv1.StartRolloutResponse{Rollout: r}, s.store.Tx(ctx, func(tx *sql.Tx) error {
		if err := s.create(ctx, tx, r, request.GetOptions(), nil); err != nil {
			return err
		}
		action := "rollout.start"
		if r.GetPredicted() {
			action = "rollout.why-run"
		}
		return s.trail.Record(ctx, tx, action, r.GetId(), r.GetName())
	})
}

// GetRollout implements the gRPC service.
func (s Service) GetRollout(ctx context.Context, request *apiv1.GetRolloutRequest) (*apiv1.GetRolloutResponse, error) {
	r, err := load(ctx, s.store.Reader, request.GetId())
	if err != nil {
		return nil, err
	}
	s.noteFullDisk(r.Rollout)
	return &apiv1.GetRolloutResponse{Rollout: r.Rollout}, nil
}

// noteFullDisk adds to the reason what cannot be stored.
func (m *Manager) noteFullDisk(rollouts ...*apiv1.Rollout) {
	if !m.store.Full() {
		return
	}
	for _, r := range rollouts {
		if r.GetFinished() == nil {
			r.Reason = joinReasons(r.GetReason(),
				"the disk of the server's database is full, so no task can begin; it goes on once there is room")
		}
	}
}

// ListRolloutHosts implements the gRPC service.
func (s Service) ListRolloutHosts(
	ctx context.Context, request *apiv1.ListRolloutHostsRequest,
) (*apiv1.ListRolloutHostsResponse, error) {
	if _, err := load(ctx, s.store.Reader, request.GetId()); err != nil {
		return nil, err
	}
	hosts, err := store.Select(ctx, s.store.Reader, func(row store.Row) (*apiv1.RolloutHost, error) {
		var h apiv1.RolloutHost
		var state string
		err := row.Scan(&h.Name, &h.Wave, &state, &h.Message, &h.Updated, store.JSON(&h.OwedHandlers))
		h.State = hostState(state)
		return &h, err
	}, `SELECT name, wave, state, message, updated, owed FROM rollout_hosts WHERE rollout_id = $1 AND position >= $2 ORDER BY position LIMIT $3`,
		request.GetId(), request.GetOffset(), PageRows)
	return &apiv1.ListRolloutHostsResponse{Hosts: hosts}, err
}

// ListGateSamples implements the gRPC service.
func (s Service) ListGateSamples(
	ctx context.Context, request *apiv1.ListGateSamplesRequest,
) (*apiv1.ListGateSamplesResponse, error) {
	if _, err := load(ctx, s.store.Reader, request.GetId()); err != nil {
		return nil, err
	}
	samples, err := store.Select(ctx, s.store.Reader,
		func(row store.Row) (*apiv1.GateSample, error) { return scanMessage(row, &apiv1.GateSample{}) },
		`SELECT sample FROM gate_samples WHERE rollout_id = $1 AND wave = $2 ORDER BY at DESC LIMIT $3`,
		request.GetId(), request.GetWave(), mostSamples)
	slices.Reverse(samples)
	return &apiv1.ListGateSamplesResponse{Samples: samples}, err
}
