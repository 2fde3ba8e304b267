// Package serve is a plugin's side of go-plugin. It is apart from package action, so that an executor does not link it.
package serve

import (
	"context"
	"os"
	"sync"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/proto/action"
)

// Plugin makes this process the plugin, and returns when muster has no more work for it.
func Plugin(plugin action.Plugin) {
	// go-plugin swaps the outputs for a relay, which loses a process's last words.
	stdout, stderr := os.Stdout, os.Stderr
	restore := sync.OnceFunc(func() { os.Stdout, os.Stderr = stdout, stderr })
	restoring := grpc.StreamInterceptor(
		func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			restore()
			return handle(server, stream)
		},
	)
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion:  action.ProtocolVersion,
			MagicCookieKey:   action.CookieName,
			MagicCookieValue: action.CookieValue,
		},
		Plugins: goplugin.PluginSet{"muster": overGRPC{}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return action.NewServer(plugin, append(options, restoring)...)
		},
		Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Warn, Output: stderr, DisableTime: true}),
	})
}

// overGRPC has go-plugin choose gRPC. The service is already on the server.
type overGRPC struct {
	goplugin.NetRPCUnsupportedPlugin
}

func (overGRPC) GRPCServer(*goplugin.GRPCBroker, *grpc.Server) error { return nil }

func (overGRPC) GRPCClient(_ context.Context, _ *goplugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return action.NewClient(conn), nil
}
