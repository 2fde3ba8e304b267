package rollout

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/proto/execstream"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

var errStreamEnded = workerLost{errors.New("its connection ended")}

// serve starts a worker, and serves it until ctx ends. It returns the cause of that.
// End is called when the worker's connection closes, and when one of its requests fails.
func (l *launcher) serve(
	ctx context.Context, end context.CancelCauseFunc, r run, service workerv1.WorkerServiceServer,
) error {
	conn, stop, err := l.start(r)
	if _, refused := errors.AsType[runRefused](err); refused {
		return err
	} else if err != nil {
		return workerLost{err}
	}
	// A request that the worker has given up, or that has ended with the worker, says nothing new.
	fail := func(request context.Context, err error) error {
		if err != nil && request.Err() == nil {
			end(err)
		}
		return err
	}
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(worker.MaxMessageSize),
		grpc.StaticStreamWindowSize(execstream.WindowSize),
		grpc.StaticConnWindowSize(4*execstream.WindowSize),
		grpc.ReadBufferSize(256<<10),
		grpc.WriteBufferSize(256<<10),
		grpc.MaxConcurrentStreams(mostRequests),
		grpc.WaitForHandlers(true),
		grpc.UnaryInterceptor(
			func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
				reply, err := handle(ctx, request)
				return reply, fail(ctx, err)
			},
		),
		grpc.StreamInterceptor(
			func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
				return fail(stream.Context(), handle(service, stream))
			},
		),
	)
	workerv1.RegisterWorkerServiceServer(server, service)
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = server.Serve(newSoleListener(conn)) // It only ever ends with the connection.
		end(errStreamEnded)
	})
	<-ctx.Done()
	exit := stop()
	server.Stop()
	serving.Wait()

	cause := context.Cause(ctx)
	if _, passed := errors.AsType[*sandbox.LimitError](exit); passed && !errors.Is(cause, errEnded) {
		return runRefused{exit}
	}
	if errors.Is(cause, errStreamEnded) && exit != nil {
		return workerLost{fmt.Errorf("%w (%w)", errStreamEnded.error, exit)}
	}
	return cause
}

// soleListener yields one connection, and fails once that has closed.
type soleListener struct {
	conn     net.Conn
	accepted bool
	closed   chan struct{}
	close    func()
}

func newSoleListener(conn net.Conn) *soleListener {
	l := &soleListener{conn: conn, closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() {
		close(l.closed)
		_ = conn.Close()
	})
	return l
}

func (l *soleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return watchedConn{l.conn, l}, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error {
	l.close()
	return nil
}

func (l *soleListener) Addr() net.Addr { return l.conn.LocalAddr() }

// watchedConn closes its listener with it.
type watchedConn struct {
	net.Conn
	listener *soleListener
}

func (c watchedConn) Close() error { return c.listener.Close() }
