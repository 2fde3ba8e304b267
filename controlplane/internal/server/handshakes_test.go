package server

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatNeverReadsHoldsNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		one := make(handshakeLimit, 1)
		first := &pacedConn{Conn: near, turns: one}
		second := &pacedConn{turns: one}
		wait := func(c *pacedConn) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return c.awaitTurn(ctx)
		}
		if err := wait(first); err != nil {
			t.Fatal(err)
		}
		if wait(second) == nil {
			t.Fatal("two handshakes had the one turn")
		}
		go func() { _, _ = first.Write([]byte("the server's hello")) }()
		if err := wait(second); err != nil {
			t.Fatalf("the turn was kept while the answer waited to be read: %v", err)
		}
		first.endTurn()
		if len(one) != 1 {
			t.Error("a handshake ended the turn of another")
		}
	})
}
