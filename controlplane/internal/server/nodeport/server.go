// Package nodeport serves the one gRPC stream that each node holds, with one goroutine for a connection.
//
// gRPC's own server keeps four for it, whose stacks are half of what an idle node costs, and hands each frame from one
// to the next. This one leaves the format of frames and headers to golang.org/x/net/http2, and does only what a node
// needs: one stream at a time, flow control, and pings. It sees only connections that have shown a node's certificate.
package nodeport

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

// watchInterval is how often connections are looked at. One that has been silent twice is pinged, and then closed.
const watchInterval = 30 * time.Second

// Config says what a [Server] serves.
type Config struct {
	// Method is the full name of the only one.
	Method string
	// Admit returns the context in which a peer may call a method, or the status that refuses it.
	Admit func(peer net.Addr, state tls.ConnectionState, method string) (context.Context, error)
	// Open begins a stream that has been admitted. Its error ends the stream.
	Open func(*Stream) (Handler, error)
	// Public turns the error of Open or of a handler into the status that the peer may see.
	Public func(ctx context.Context, method string, err error) error
	// Window is how many bytes a peer may send ahead, and LargestMessage bounds each of its messages.
	Window, LargestMessage int
	Metrics                *Metrics
}

// Handler serves one stream. Its methods are called one at a time, and may wait: the peer is then slowed.
type Handler interface {
	// Receive is called for each message, which it takes with [Stream.RecvMsg]. Its error ends the stream.
	Receive() error
	// Ended follows the last message.
	Ended()
}

// Server is safe for concurrent use.
type Server struct {
	Config
	running sync.WaitGroup

	mu    sync.Mutex
	conns map[*conn]bool
}

// New returns a server without connections.
func New(config Config) *Server { return &Server{Config: config, conns: map[*conn]bool{}} }

// Serve takes connections whose TLS handshake is done. When the listener is closed it closes them too, and waits for
// their handlers.
func (s *Server) Serve(listener net.Listener) {
	ctx, stop := context.WithCancel(context.Background())
	s.running.Go(func() { s.watch(ctx) })
	for accepted, err := listener.Accept(); err == nil; accepted, err = listener.Accept() {
		c := newConn(s, accepted.(*tls.Conn))
		s.mu.Lock()
		s.conns[c] = true
		s.mu.Unlock()
		s.running.Go(c.serve)
	}
	stop()
	for _, c := range s.all() {
		c.close()
	}
	s.running.Wait()
}

func (s *Server) all() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) watch(ctx context.Context) {
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, c := range s.all() {
			c.checkAlive()
		}
	}
}
