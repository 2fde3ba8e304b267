package rig

import (
	"context"
	"flag"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

var multiplexed = flag.Bool("multiplexed", false,
	"bundle each process's connections in one socket, for more nodes than the limit on open files allows")

type dialFunc func(ctx context.Context, address string) (net.Conn, error)

// newDialer gives each process of executors an address of its own, since one has too few ports for a large fleet.
func newDialer(process int) dialFunc {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, byte(1+process/250), byte(1+process%250))}}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", address)
	}
	if *multiplexed {
		return (&bundle{dialSocket: dial}).dial
	}
	return dial
}

// bundle opens connections within one socket, and a new socket when that has broken.
type bundle struct {
	dialSocket dialFunc

	mu      sync.Mutex
	session *yamux.Session
	socket  *sharedSocket
}

func (b *bundle) dial(ctx context.Context, address string) (net.Conn, error) {
	session, socket, err := b.open(ctx, address)
	if err != nil {
		return nil, err
	}
	stream, err := session.Open()
	if err == nil {
		socket.streams.Store(stream, true)
	}
	return stream, err
}

func (b *bundle) open(ctx context.Context, address string) (*yamux.Session, *sharedSocket, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.session != nil && !b.session.IsClosed() {
		return b.session, b.socket, nil
	}
	socket, err := b.dialSocket(ctx, address)
	if err != nil {
		return nil, nil, err
	}
	b.socket = &sharedSocket{Conn: socket}
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = patience
	config.StreamOpenTimeout = 0
	config.LogOutput = io.Discard // Each kill of the server is an error to it.
	b.session, err = yamux.Client(b.socket, config)
	return b.session, b.socket, err
}

// sharedSocket fails the reads of its streams before yamux learns that it has broken. Otherwise each of them spins until
// yamux has closed it, and thousands that spin keep yamux from doing so.
type sharedSocket struct {
	net.Conn
	streams sync.Map
}

func (s *sharedSocket) Read(into []byte) (int, error) {
	n, err := s.Conn.Read(into)
	if err != nil {
		for stream := range s.streams.Range {
			_ = stream.(net.Conn).SetReadDeadline(time.Now())
		}
	}
	return n, err
}
