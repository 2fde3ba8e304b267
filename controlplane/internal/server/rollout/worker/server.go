package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/outbox"
	"github.com/musterfleet/muster/proto/execstream"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// MaxMessageSize leaves room around the largest frame of an executor.
const MaxMessageSize = 2 * execstream.MaxFrameSize

// server is the worker's end of its connection.
type server struct {
	client  workerv1.WorkerServiceClient
	reports *outbox.Outbox[*workerv1.Report]

	mu sync.Mutex
	// calls holds, by id, where the answers to each call in flight go.
	calls map[string]chan *workerv1.Order
	// syncs holds, by number, a channel that closes when all before it has been committed.
	syncs    map[uint64]chan struct{}
	lastSync uint64
	// losses counts, by node, the streams that have broken after it had observed ahead.
	losses map[string]int
}

func dialServer() (*server, error) {
	inherited := os.NewFile(3, "server")
	// The copy, unlike the original, is closed to the programs that the project starts.
	conn, err := net.FileConn(inherited)
	if err != nil {
		return nil, errors.New("only muster server starts this command")
	}
	if err := inherited.Close(); err != nil {
		return nil, err
	}
	var dialled atomic.Bool
	dial := func(context.Context, string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return conn, nil
	}
	channel, err := grpc.NewClient("passthrough:///server",
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageSize)),
		grpc.WithStaticStreamWindowSize(execstream.WindowSize),
		grpc.WithStaticConnWindowSize(4*execstream.WindowSize),
		grpc.WithReadBufferSize(256<<10),
		grpc.WithWriteBufferSize(256<<10),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
	if err != nil {
		return nil, err
	}
	return newServer(workerv1.NewWorkerServiceClient(channel)), nil
}

func newServer(client workerv1.WorkerServiceClient) *server {
	return &server{
		client: client, reports: outbox.New[*workerv1.Report](),
		calls: map[string]chan *workerv1.Order{}, syncs: map[uint64]chan struct{}{}, losses: map[string]int{},
	}
}

// must ends the worker if the server has gone, since nothing may happen that it cannot journal.
func must[Reply any](reply Reply, err error) Reply {
	check(err)
	return reply
}

func check(err error) {
	if err != nil {
		// The worker leads a process group, which holds what the project has started.
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		os.Exit(1)
	}
}

// receive returns the next reply of a stream, or nil at its end.
func receive[Reply any](stream grpc.ServerStreamingClient[Reply]) *Reply {
	reply, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return must(reply, err)
}

// open starts the session, which lasts as long as the process.
func (s *server) open(steer func(*workerv1.Steering)) {
	session := must(s.client.Session(context.Background()))
	go func() { check(s.reports.Run(session)) }()
	go func() {
		for {
			for _, order := range must(session.Recv()).GetOrders() {
				s.take(order, steer)
			}
		}
	}()
}

func (s *server) take(order *workerv1.Order, steer func(*workerv1.Steering)) {
	if steering := order.GetSteering(); steering != nil {
		steer(steering)
		return
	}
	s.mu.Lock()
	if node := order.GetLost(); node != "" {
		s.losses[node]++
	}
	answers := s.calls[order.GetCallId()]
	synced := s.syncs[order.GetSynced()]
	delete(s.syncs, order.GetSynced())
	s.mu.Unlock()
	if synced != nil {
		close(synced)
	}
	if answers != nil {
		answers <- order
	}
}

func (s *server) lossesOf(node string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.losses[node]
}

func (s *server) report(report *workerv1.Report) { s.reports.Put(report) }

// sync returns once all that has been reported is committed.
func (s *server) sync() {
	synced := make(chan struct{})
	s.mu.Lock()
	s.lastSync++
	number := s.lastSync
	s.syncs[number] = synced
	s.mu.Unlock()
	s.report(&workerv1.Report{Report: &workerv1.Report_Sync{Sync: number}})
	<-synced
}

// call sends a call. The caller reads answers up to the last one, and then calls done.
func (s *server) call(call *workerv1.NodeCall) (answers <-chan *workerv1.Order, done func()) {
	id := call.GetCall().GetId()
	channel := make(chan *workerv1.Order, 4)
	s.mu.Lock()
	s.calls[id] = channel
	s.mu.Unlock()
	s.report(&workerv1.Report{Report: &workerv1.Report_Call{Call: call}})
	return channel, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.calls, id)
	}
}

func (s *server) reportDrained() {
	s.report(&workerv1.Report{Report: &workerv1.Report_Drained{Drained: true}})
}
