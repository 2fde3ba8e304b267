// Package execstream brings up the stream between a control plane and an executor
// over a child process's standard input and output, and carries calls on it.
// Executors use it too, to reach the children that they start for become.
package execstream

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

const (
	// ProtocolVersion changes only when an older peer could no longer follow.
	ProtocolVersion = 1
	// MaxFrameSize bounds a call and a result. Senders check it, because a
	// frame that a receiver refuses would end every call on the stream.
	MaxFrameSize = 256 << 20

	// WindowSize is fixed, which saves the pings with which gRPC would size it.
	WindowSize = 4 << 20
	// PingInterval is how often a quiet stream is checked.
	PingInterval = 30 * time.Second
)

// NodeStream is the executor's end of a [Stream].
type NodeStream interface {
	Send(*executorv1.NodeFrame) error
	Recv() (*executorv1.ControlFrame, error)
	// Context ends with the stream.
	Context() context.Context
}

// Serve answers one connection, made of in and out, until it closes or ctx ends.
func Serve(
	ctx context.Context,
	in io.ReadCloser,
	out io.WriteCloser,
	service executorv1.ExecutorServiceServer,
	secrets *mask.Set,
) error {
	if _, err := io.WriteString(out, "\n"+marker+saidReady+"\n"); err != nil {
		return err
	}
	server := grpc.NewServer(
		grpc.StreamInterceptor(secrets.StreamServerInterceptor()),
		grpc.MaxRecvMsgSize(MaxFrameSize),
		grpc.StaticStreamWindowSize(WindowSize),
		grpc.StaticConnWindowSize(WindowSize),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: PingInterval / 3}),
	)
	executorv1.RegisterExecutorServiceServer(server, service)
	conn := newPipeConn(in, in, out)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = server.Serve(&soleListener{conn: conn}) // It only ever ends with the connection.
	server.Stop()
	return nil
}

// pipeConn is a net.Conn made of two pipes.
type pipeConn struct {
	io.Reader
	io.Writer
	closed chan struct{}
	close  func()
}

func newPipeConn(r io.Reader, readEnd io.Closer, w io.WriteCloser) *pipeConn {
	closed := make(chan struct{})
	return &pipeConn{r, w, closed, sync.OnceFunc(func() {
		close(closed)
		_ = w.Close()
		_ = readEnd.Close()
	})}
}

func (c *pipeConn) Close() error {
	c.close()
	return nil
}

func (*pipeConn) LocalAddr() net.Addr              { return &net.UnixAddr{Net: "pipe"} }
func (*pipeConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Net: "pipe"} }
func (*pipeConn) SetDeadline(time.Time) error      { return nil }
func (*pipeConn) SetReadDeadline(time.Time) error  { return nil }
func (*pipeConn) SetWriteDeadline(time.Time) error { return nil }

// soleListener yields one connection, and fails once that has closed.
type soleListener struct {
	conn     *pipeConn
	accepted bool
}

func (l *soleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.conn.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error   { return l.conn.Close() }
func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }
