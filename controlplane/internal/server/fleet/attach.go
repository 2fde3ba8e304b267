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

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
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
	errStalled = status.Error(codes.DeadlineExceeded, "the node stopped reading its stream")
)

// Agents serves the nodes.
type Agents struct {
	executorv1.UnimplementedAgentServiceServer
	*Fleet
}

// connection is one node's stream.
type connection struct {
	name, address, platform string
	key                     enrolment.Fingerprint
	client                  *execstream.Client
	// certificate is the newest that the node is known to have been sent.
	certificate atomic.Pointer[x509.Certificate]
	tending     atomic.Bool

	ctx     context.Context
	end     context.CancelCauseFunc
	stream  grpc.ServerStream
	sending sync.Mutex
}

func (c *connection) live() bool { return c.ctx.Err() == nil && !c.client.Broken() }

func (c *connection) send(frame *executorv1.ServerFrame) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	defer time.AfterFunc(sendPatience, func() { c.end(errStalled) }).Stop()
	return c.stream.SendMsg(frame)
}

// Send implements [execstream.Stream].
func (c *connection) Send(frame *executorv1.ControlFrame) error {
	return c.send(&executorv1.ServerFrame{Frame: &executorv1.ServerFrame_Control{Control: frame}})
}

// Recv implements [execstream.Stream].
func (c *connection) Recv() (*executorv1.NodeFrame, error) {
	var frame executorv1.AgentFrame
	err := c.stream.RecvMsg(&frame)
	return frame.GetNode(), err
}

// Attach implements the gRPC service.
func (a Agents) Attach(stream executorv1.AgentService_AttachServer) error {
	return mask.NewSet().
		StreamServerInterceptor()(nil, stream, nil,
		func(_ any, masked grpc.ServerStream) error { return a.attach(masked) })
}

func (f *Fleet) attach(stream grpc.ServerStream) error {
	caller := authz.CallerOf(stream.Context())
	c := &connection{
		name:    caller.Name,
		address: caller.Address,
		key:     enrolment.FingerprintOf(caller.Certificate.RawSubjectPublicKeyInfo),
		stream:  stream,
	}
	c.certificate.Store(caller.Certificate)
	c.ctx, c.end = context.WithCancelCause(stream.Context())
	defer c.end(errClosed)

	revocations := f.revocations.Load()
	if err := f.verify(c); err != nil {
		return err
	}
	if err := c.greet(); err != nil {
		return err
	}
	// The header tells the node that it has been accepted.
	err := stream.SendHeader(nil)
	if err != nil || metadata.ValueFromIncomingContext(stream.Context(), enrolment.ProbeHeader) != nil {
		return err
	}
	if err := f.register(c, revocations); err != nil {
		return err
	}
	defer f.leave(c)
	f.sendPending(c)
	<-c.ctx.Done()
	return context.Cause(c.ctx)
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

// greet waits for the hello. Only the handler's return can interrupt a Recv, so that has a goroutine of its own.
func (c *connection) greet() error {
	greeted := make(chan error, 1)
	go func() {
		var err error
		c.client, err = execstream.Accept(c, func() { c.end(errClosed) })
		greeted <- err
	}()
	select {
	case err := <-greeted:
		if err != nil {
			return status.Errorf(codes.FailedPrecondition, "the executor was not accepted: %s", err)
		}
	case <-time.After(enrolment.HandshakePatience):
		return status.Error(codes.DeadlineExceeded, "the executor sent no hello")
	}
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
	f.log.Debug("a node disconnected", "node", c.name, "cause", context.Cause(c.ctx))
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.attachments[c.name]; s != nil && s.connection == c {
		s.connection = nil
		f.announce(c.name)
		f.noteLastSeen(c)
	}
}
