// Package agent enrols a node with a server, and keeps an executor connected
// to it. It has no global state, so one process may run any number of agents:
//
//	node := agent.Agent{Dir: dir, Servers: []string{address}}
//	err := node.Join(ctx, "web1", joinToken)
//	...
//	err = node.Run(ctx, executor.New(modules.All(), mask.NewSet()))
package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	firstBackoff      = 250 * time.Millisecond
	defaultMaxBackoff = 15 * time.Second
	defaultQuiet      = 10 * time.Minute
	// firstPatience is how long one of several addresses may stay silent, the first time round.
	firstPatience = 10 * time.Second
)

// Executor is what an agent needs of the executor, whose Main starts an agent.
type Executor interface {
	Serve(execstream.NodeStream) error
	Secrets() *mask.Set
	Idle(quiet time.Duration) bool
	ReleaseIdle()
	TrackCommands(start module.Starter)
}

// Agent is one node. Only Dir is required.
type Agent struct {
	// Dir holds the node's identity.
	Dir string
	// Servers are addresses of one control plane, as HOST:PORT. Run falls back on those that the node joined with.
	Servers []string
	// MaxBackoff is the longest wait between two attempts to connect.
	MaxBackoff time.Duration
	// Quiet is how long after its last call the node starts afresh on a new
	// stream, so that neither end keeps the secrets of past rollouts.
	Quiet time.Duration
	Now   func() time.Time
	Log   *slog.Logger
	// Dial, if set, makes the connections that carry TLS to a server.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

func (a Agent) dialer() grpc.DialOption {
	if a.Dial == nil {
		return grpc.EmptyDialOption{}
	}
	return grpc.WithContextDialer(a.Dial)
}

func (a Agent) now() time.Time {
	if a.Now == nil {
		return time.Now()
	}
	return a.Now()
}

// Run keeps e connected until ctx ends. It fails only if the node has no
// identity to start with. Calls go on running in e while there is no stream.
func (a Agent) Run(ctx context.Context, e Executor) error {
	if _, err := readIdentity(a.Dir); err != nil {
		return err
	}
	a.Log, a.Quiet = cmp.Or(a.Log, slog.New(slog.DiscardHandler)), cmp.Or(a.Quiet, defaultQuiet)
	limit := firstBackoff
	lastComplaint := ""
	failures := 0
	for turn := rand.Uint32(); ; turn++ {
		accepted, err := a.connect(ctx, e, turn, failures)
		if ctx.Err() != nil {
			return nil
		}
		failures++
		if accepted {
			failures = 0
		}
		if e.Idle(a.Quiet) {
			e.ReleaseIdle()
		}
		// Two machines that share a key would otherwise oust each other as fast as they could.
		if accepted && status.Code(err) != codes.Aborted {
			limit, lastComplaint = firstBackoff, ""
		}
		if complaint := status.Convert(err).Message(); complaint != lastComplaint && !errors.Is(err, errQuiet) {
			a.Log.Warn("disconnected, and trying again", "cause", complaint)
			lastComplaint = complaint
		}
		limit = min(limit, cmp.Or(a.MaxBackoff, defaultMaxBackoff))
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(rand.N(limit)):
			limit *= 2
		}
	}
}

// patience is short while there are other addresses to try, since a paused replica still accepts
// connections. It doubles with each round of them, for servers that a whole fleet is dialling at once.
func patience(addresses, failures int) time.Duration {
	if addresses == 1 {
		return enrolment.HandshakePatience
	}
	return min(firstPatience<<min(failures/addresses, 8), enrolment.HandshakePatience)
}

// connect serves one stream. It reads the identity afresh, which a renewal or another join may have changed.
func (a Agent) connect(ctx context.Context, e Executor, turn uint32, failures int) (accepted bool, err error) {
	id, err := readIdentity(a.Dir)
	if err != nil {
		return false, err
	}
	if expiry := id.certificate.Leaf.NotAfter; a.now().After(expiry) {
		return false, fmt.Errorf(
			"this node's certificate expired on %s; check the clock, or join again with a new token",
			expiry.Format(time.DateOnly))
	}
	if len(a.Servers) > 0 {
		id.Addresses = a.Servers
	}
	address := id.Addresses[turn%uint32(len(id.Addresses))]
	config := id.Authority.ClientTLS(a.now)
	config.Certificates = []tls.Certificate{id.certificate}
	channel, err := enrolment.DialServer(
		address,
		config,
		a.dialer(),
		grpc.WithStreamInterceptor(e.Secrets().StreamClientInterceptor()),
		grpc.WithStaticStreamWindowSize(execstream.WindowSize),
		grpc.WithStaticConnWindowSize(execstream.WindowSize),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.DefaultConfig,
			MinConnectTimeout: patience(len(id.Addresses), failures),
		}),
		// A node must have left a silent replica by the time that another has taken over its rollouts.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithReadBufferSize(0),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
	if err != nil {
		return false, err
	}
	defer channel.Close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	attached, err := executorv1.NewAgentServiceClient(channel).Attach(ctx)
	if err != nil {
		return false, enrolment.Explain(address, err)
	}
	s := &stream{ctx: ctx, attached: attached, dir: a.Dir, log: a.Log.With("node", id.name(), "server", address)}
	go s.watch(e, a.Quiet, end)
	err = e.Serve(s)
	return s.accepted, cmp.Or(context.Cause(ctx), enrolment.Explain(address, err), errEnded)
}
