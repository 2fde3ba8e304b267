package server

import (
	"context"
	"net"
	"runtime"
	"sync/atomic"
)

// handshakeLimit keeps TLS handshakes to half of the processors. After a restart the whole fleet dials at once, and
// every other goroutine would wait behind all of its handshakes at each step. A rollout that resumes could not even
// read its journal.
type handshakeLimit chan struct{}

// pacedConn has a turn from the end of the client's hello until the answer is written. So a client that is slow to
// send or to read holds none.
type pacedConn struct {
	net.Conn
	turns   handshakeLimit
	hasTurn atomic.Bool
}

func (c *pacedConn) awaitTurn(ctx context.Context) error {
	select {
	case c.turns <- struct{}{}:
		c.hasTurn.Store(true)
		// Work that is waiting goes first, or handshakes would pass the turn along and let in nodes faster than
		// the server can attach them.
		runtime.Gosched()
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *pacedConn) endTurn() {
	if c.hasTurn.CompareAndSwap(true, false) {
		<-c.turns
	}
}

func (c *pacedConn) Write(data []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(data)
}
