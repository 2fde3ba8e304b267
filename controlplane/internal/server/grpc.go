package server

import (
	"time"

	grpcmetrics "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
)

const (
	maxRequestSize = 4 << 20
	// nodeWriteBuffer holds a usual call. A wave has one for each node that it is calling.
	nodeWriteBuffer = 8 << 10
	maxHeaderSize   = 16 << 10
	idlePatience    = time.Minute
	pingInterval    = time.Minute
	pingPatience    = 30 * time.Second
)

// grpcServers have the same services behind the same guard. They differ in
// their limits, which gRPC cannot set for one method.
type grpcServers struct {
	api, nodes *grpc.Server
	// replicas has only the services that they offer each other.
	replicas *grpc.Server
	// local serves the console.
	local   *authz.Local
	metrics *grpcmetrics.ServerMetrics
}

func newGRPCServers(guard *authz.Guard, registerer prometheus.Registerer) grpcServers {
	metrics := grpcmetrics.NewServerMetrics(grpcmetrics.WithServerHandlingTimeHistogram())
	registerer.MustRegister(metrics)
	build := func(options ...grpc.ServerOption) *grpc.Server {
		options = append(
			options,
			grpc.Creds(handshaken{credentials.NewTLS(nil)}),
			grpc.ConnectionTimeout(enrolment.HandshakePatience),
			grpc.MaxHeaderListSize(maxHeaderSize),
			grpc.KeepaliveParams(
				keepalive.ServerParameters{MaxConnectionIdle: idlePatience, Time: pingInterval, Timeout: pingPatience}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}),
			grpc.WaitForHandlers(true),
			grpc.ChainUnaryInterceptor(metrics.UnaryServerInterceptor()),
			grpc.ChainStreamInterceptor(metrics.StreamServerInterceptor()),
		)
		return grpc.NewServer(append(options, guard.ServerOptions()...)...)
	}
	return grpcServers{
		metrics: metrics,
		local:   authz.NewLocal(guard),
		api:     build(grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxConcurrentStreams(128)),
		replicas: build(grpc.MaxRecvMsgSize(execstream.MaxFrameSize),
			grpc.StaticStreamWindowSize(execstream.WindowSize), grpc.StaticConnWindowSize(8*execstream.WindowSize)),
		nodes: build(grpc.MaxRecvMsgSize(execstream.MaxFrameSize), grpc.MaxConcurrentStreams(2),
			grpc.StaticStreamWindowSize(execstream.WindowSize), grpc.StaticConnWindowSize(execstream.WindowSize),
			// TLS already buffers, and a second buffer for each node would be a third of the server's memory.
			grpc.ReadBufferSize(0), grpc.WriteBufferSize(nodeWriteBuffer)),
	}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (g grpcServers) RegisterService(service *grpc.ServiceDesc, implementation any) {
	g.api.RegisterService(service, implementation)
	g.nodes.RegisterService(service, implementation)
	g.local.RegisterService(service, implementation)
}
