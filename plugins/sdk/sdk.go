// Package sdk is for writing muster plugins: actions, which run on the control
// plane for a task; modules, which run on a node; and filters, tests and lookups.
//
//	func main() { sdk.Serve("acme.tools", sdk.NewAction("banner", banner)) }
//
// One process serves every host, so a plugin's functions run concurrently.
//
// # Arguments
//
// Each takes its arguments as a struct, whose tags give validation and documentation:
//
//	arg:"name,option,…"  options: required; secret (masked in all output); freeform
//	                     (takes a task's bare text); path (a module expands ~ and $NAME)
//	arg:",rest"          a *Map that takes every argument not named
//	of:"copy"            beside rest: those are the arguments of that built-in module
//	alias:"dest,name"
//	default:"present"
//	choices:"present,absent"
//	exclusive:"source"   at most one field of each named group may be given
//	doc:"One sentence."
//
// A field is a string, bool, int, int64, float64, slice, map with string keys,
// tagged struct, [Value] or [*Map], or a pointer to one, which stays nil when
// the argument is absent.
package sdk

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
)

// Feature is one thing that a plugin offers. [NewAction], [NewModule],
// [NewFilter], [NewTest] and [NewLookup] make them.
type Feature feature.Feature

// Serve is a plugin's whole main function. The name is namespace.name, as in
// its manifest. Serve returns when muster has no more use for the process.
func Serve(name string, features ...Feature) {
	plugin := feature.Assemble(name, features...)
	switch {
	case len(os.Args) > 1 && os.Args[1] == module.ProgramCommand:
		if err := serveModule(plugin); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	case os.Getenv(action.CookieName) != action.CookieValue:
		fmt.Fprintf(os.Stderr, "%s is a muster plugin, and only muster runs it. Try: muster plugin check .\n", name)
		os.Exit(1)
	default:
		serveControlPlane(plugin)
	}
}

func serveModule(plugin action.Plugin) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return module.ServeProgram(ctx, plugin.Modules)
}

func serveControlPlane(plugin action.Plugin) {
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
