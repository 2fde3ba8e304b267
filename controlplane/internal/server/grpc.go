package server

import (
	"slices"
	"time"

	grpcmetrics "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/nodeport"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	maxRequestSize = 4 << 20
	maxHeaderSize  = 16 << 10
	idlePatience   = time.Minute
	pingInterval   = time.Minute
	pingPatience   = 30 * time.Second
)

// grpcServers are behind the same guard. They differ in their limits, which gRPC cannot set for one method.
type grpcServers struct {
	api *grpc.Server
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
	}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (g grpcServers) RegisterService(service *grpc.ServiceDesc, implementation any) {
	g.api.RegisterService(service, implementation)
	g.local.RegisterService(service, implementation)
}

const attachMethod = executorv1.AgentService_Attach_FullMethodName

// newNodePort serves the connections that have shown a node's certificate.
func (s *Server) newNodePort() *nodeport.Server {
	metrics := nodeport.NewMetrics(attachMethod)
	s.Metrics.MustRegister(metrics)
	return nodeport.New(nodeport.Config{
		Method:         attachMethod,
		Admit:          s.guard.AdmitCertificate,
		Public:         s.guard.Public,
		Open:           s.Fleet.OpenStream,
		Window:         execstream.WindowSize,
		LargestMessage: execstream.MaxFrameSize,
		Metrics:        metrics,
	})
}

// apiMethods lists the services of a server for its metrics, without the method that the nodes' port counts.
type apiMethods struct{ *grpc.Server }

func (a apiMethods) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := a.Server.GetServiceInfo()
	for name, service := range services {
		isAttach := func(method grpc.MethodInfo) bool { return "/"+name+"/"+method.Name == attachMethod }
		service.Methods = slices.DeleteFunc(service.Methods, isAttach)
		services[name] = service
	}
	return services
}
