package fleet

import (
	"context"
	"crypto/x509"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/nodeport"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// sendPatience is how long a node may leave a frame unread before it is dropped.
	sendPatience = 2 * time.Minute
	// mostVerifying leaves the rest of the database's connections to rollouts and operators while a fleet returns.
	mostVerifying = 2
)

var (
	errRevoked = status.Error(codes.PermissionDenied,
		"this node is not enrolled, or has been revoked; join again with a new token")
	errReplaced = status.Error(codes.Aborted,
		"another connection with this node's key has taken over; each machine must join by itself")
	errClosed  = status.Error(codes.Unavailable, "the server closed the stream")
	errSilent  = status.Error(codes.DeadlineExceeded, "the executor sent no hello")
	errStalled = status.Error(codes.DeadlineExceeded, "the node stopped reading its stream")
)

// Agents lets nodes join. Their streams come by [Fleet.OpenStream].
type Agents struct {
	executorv1.UnimplementedAgentServiceServer
	*Fleet
}

// connection is one node's stream. It implements [nodeport.Handler].
type connection struct {
	fleet                   *Fleet
	name, address, platform string
	key                     enrolment.Fingerprint
	// client is nil until the node's hello.
	client *execstream.Client
	// certificate is the newest that the node is known to have been sent.
	certificate atomic.Pointer[x509.Certificate]
	tending     atomic.Bool
	// greeting is what is needed until the hello, and nil after it.
	greeting *greeting

	ctx     context.Context
	end     func(cause error)
	stream  *nodeport.Stream
	masked  mask.FrameStream
	sending sync.Mutex
}

type greeting struct {
	// probes is set if the node only asks whether it would be accepted.
	probes bool
	// revocations is the fleet's count from before the node was verified.
	revocations uint64
	deadline    *time.Timer
}

func (c *connection) live() bool { return c.ctx.Err() == nil }

func (c *connection) send(frame *executorv1.ServerFrame) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	defer time.AfterFunc(sendPatience, func() { c.end(errStalled) }).Stop()
	return c.masked.SendMsg(frame)
}

// Send implements [execstream.Sender].
func (c *connection) Send(frame *executorv1.ControlFrame) error {
	return c.send(&executorv1.ServerFrame{Frame: &executorv1.ServerFrame_Control{Control: frame}})
}

// OpenStream begins the stream of AgentService.Attach. The node takes its place in the fleet with its hello.
func (f *Fleet) OpenStream(stream *nodeport.Stream) (nodeport.Handler, error) {
	caller := authz.CallerOf(stream.Admitted())
	c := &connection{
		fleet:   f,
		name:    caller.Name,
		address: caller.Address,
		key:     enrolment.FingerprintOf(caller.Certificate.RawSubjectPublicKeyInfo),
		ctx:     stream.Context(),
		end:     stream.End,
		stream:  stream,
		masked:  mask.NewSet().Stream(stream),
	}
	c.certificate.Store(caller.Certificate)
	revocations := f.revocations.Load()
	if err := f.verify(c); err != nil {
		return nil, err
	}
	c.greeting = &greeting{
		probes:      stream.HasHeader(enrolment.ProbeHeader),
		revocations: revocations,
		deadline:    time.AfterFunc(enrolment.HandshakePatience, func() { c.end(errSilent) }),
	}
	return c, nil
}

func (c *connection) Receive() error {
	var frame executorv1.AgentFrame
	if err := c.masked.RecvMsg(&frame); err != nil {
		return err
	}
	if c.greeting == nil {
		c.client.Deliver(frame.GetNode())
		return nil
	}
	begun := c.greeting
	begun.deadline.Stop()
	c.greeting = nil
	if err := c.takeHello(frame.GetNode()); err != nil {
		return err
	}
	// The header tells the node that it has been accepted.
	c.stream.SendHeader()
	if begun.probes {
		return nodeport.ErrDone
	}
	if err := c.fleet.register(c, begun.revocations); err != nil {
		return err
	}
	c.fleet.sendPending(c)
	return nil
}

func (c *connection) Ended() {
	if c.greeting != nil {
		c.greeting.deadline.Stop()
	}
	c.fleet.leave(c)
	if c.client != nil {
		c.client.Break()
	}
}

// verify checks that the certificate's key is the one that holds its name now.
func (f *Fleet) verify(c *connection) error {
	if f.verifying.Acquire(c.ctx, 1) != nil {
		return context.Cause(c.ctx)
	}
	defer f.verifying.Release(1)
	var key enrolment.Fingerprint
	row := f.store.Reader.QueryRowContext(c.ctx,
		`SELECT key_fingerprint FROM nodes WHERE name = $1 AND revoked_at IS NULL`, c.name)
	err := row.Scan(&key)
	if errors.Is(err, sql.ErrNoRows) || err == nil && key != c.key {
		return errRevoked
	}
	return err
}

func (c *connection) takeHello(frame *executorv1.NodeFrame) (err error) {
	c.client, err = execstream.Accept(frame, c, func() { c.end(errClosed) })
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "the executor was not accepted: %s", err)
	}
	// Nothing here reads the list of modules, and each node would keep its own.
	hello := c.client.Hello
	c.client.Hello = &executorv1.Hello{Instance: hello.GetInstance(), Os: hello.GetOs(), Arch: hello.GetArch()}
	platform := execstream.Platform{OS: c.client.Hello.GetOs(), Arch: c.client.Hello.GetArch()}
	c.platform = platform.String()
	if len(c.platform) > 32 || strings.Trim(platform.OS+platform.Arch, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return status.Error(codes.InvalidArgument, "the executor's platform is not a GOOS and a GOARCH")
	}
	return nil
}

// register makes c its node's stream. An older one is usually dead without knowing it yet.
func (f *Fleet) register(c *connection, revocationsWhenVerified uint64) error {
	// A revocation either comes before the check, or after the stream is attached.
	f.revoking.RLock()
	defer f.revoking.RUnlock()
	if f.revocations.Load() != revocationsWhenVerified {
		if err := f.verify(c); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !c.live() { // It must not oust the stream that the node has opened since.
		return context.Cause(c.ctx)
	}
	s := f.attachment(c.name)
	if s.connection != nil {
		s.connection.end(errReplaced)
	}
	s.connection = c
	s.notify()
	f.announce(c.name)
	f.noteLastSeen(c)
	f.metrics.connections.Inc()
	return nil
}

func (f *Fleet) leave(c *connection) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.attachments[c.name]; s != nil && s.connection == c {
		f.log.Debug("a node disconnected", "node", c.name, "cause", context.Cause(c.ctx))
		s.connection = nil
		f.announce(c.name)
		f.noteLastSeen(c)
	}
}
