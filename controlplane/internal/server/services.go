package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	"github.com/musterfleet/muster/controlplane/internal/server/teams"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const defaultUpkeepInterval = 30 * time.Second

// addServices wires in every feature.
func (s *Server) addServices(ctx context.Context) error {
	apiv1.RegisterAccessServiceServer(s.grpc, s.accessService())
	apiv1.RegisterTeamServiceServer(s.grpc, teams.Service{Trail: s.Trail})
	apiv1.RegisterNodeServiceServer(s.grpc, fleet.Service{Fleet: s.Fleet})
	executorv1.RegisterAgentServiceServer(s.grpc, fleet.Agents{Fleet: s.Fleet})
	s.web.Handle("GET /prometheus/targets", s.guard.Require(authz.Viewer, http.HandlerFunc(s.Fleet.ServeTargets)))
	rollouts, err := rollout.New(ctx, s.Rollouts, s.Trail, s.Fleet, s.Log, s.Metrics)
	if err != nil {
		return err
	}
	apiv1.RegisterRolloutServiceServer(s.grpc, rollout.Service{Manager: rollouts})
	s.workers = append(s.workers, s.upkeep, rollouts.Run)
	s.Manager = rollouts
	if err := s.addConsole(ctx); err != nil {
		return err
	}
	return rollouts.PauseIfRestored(ctx)
}

func (s *Server) accessService() *authz.Service {
	return &authz.Service{Trail: s.Trail, Authority: s.authority.Fingerprint()}
}

// upkeep concerns this process's own certificates and streams, so it is no queued job.
func (s *Server) upkeep(ctx context.Context) error {
	for ticks := time.Tick(cmp.Or(s.UpkeepInterval, defaultUpkeepInterval)); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		err := errors.Join(s.authority.Renew(), s.readWebCertificate(), s.Fleet.Upkeep(ctx))
		if s.Store.Shared {
			err = errors.Join(err, storedsecrets.Table{Store: s.Store}.CatchUp(ctx))
		}
		if s.AuditRetention > 0 {
			err = errors.Join(err, s.Trail.Prune(ctx, s.AuditRetention))
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Error("upkeep failed, and will be tried again", "error", err)
		}
	}
}
