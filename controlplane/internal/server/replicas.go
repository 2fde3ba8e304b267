package server

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/replica"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// sharedKeys are the files that all replicas must have alike.
var sharedKeys = []string{authorityKey, rollout.KeyFile}

// joinReplicas makes this server one of those that share its database, if that is on PostgreSQL.
func (s *Server) joinReplicas(ctx context.Context) (err error) {
	s.Metrics.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_replicas", Help: "Servers on this database that have been heard from lately, this one included.",
	}, func() float64 {
		if s.replicas == nil {
			return 1
		}
		return float64(1 + len(s.replicas.Peers()))
	}))
	if !s.Store.Shared {
		if s.Advertise != "" {
			return errors.New("--advertise is for replicas, and so needs --database")
		}
		return nil
	}
	hostname, _ := os.Hostname()
	host, port, _ := net.SplitHostPort(s.Address())
	if net.ParseIP(host).IsUnspecified() {
		host = hostname
	}
	address, err := enrolment.ServerAddress(cmp.Or(s.Advertise, net.JoinHostPort(host, port)))
	if err != nil {
		return err
	}
	s.Rollouts.Owner = hostname + ":" + s.Store.Dir + "@" + address
	set, err := replica.Join(ctx,
		replica.Config{Store: s.Store, Authority: s.authority, Address: address, Owner: s.Rollouts.Owner, Log: s.Log})
	s.closers = append(s.closers, set.Leave)
	if err != nil {
		return err
	}
	s.replicas, s.Store.Peers = set, set
	s.Fleet.Revoked = func(ctx context.Context) {
		// One that does not hear of it finds out at its next upkeep.
		set.AskAll(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
			_, err := apiv1.NewRelayServiceClient(conn).RecheckNodes(ctx, &apiv1.RecheckNodesRequest{})
			return err
		})
	}
	apiv1.RegisterRelayServiceServer(s.grpc.replicas, fleet.Relay{Fleet: s.Fleet})
	apiv1.RegisterKeyServiceServer(s.grpc.replicas, replica.Keys{Store: s.Store})
	return nil
}

func (s *Server) recordSharedKeys(ctx context.Context) error {
	if !s.Store.Shared {
		return nil
	}
	return s.Store.RecordSharedKeys(ctx, sharedKeys...)
}
