//go:build multiplexed

package server

import (
	"bufio"
	"net"

	"github.com/hashicorp/yamux"
)

// firstOfTLS begins every client's hello, and no frame of yamux.
const firstOfTLS = 0x16

// forBenchmark also takes connections that come bundled in one socket. With it a benchmark can attach more nodes than
// the machine lets one process open files. Each still has its own TLS and gRPC.
func forBenchmark(sockets net.Listener) net.Listener {
	conns := newBranch(sockets.Addr())
	go func() {
		defer conns.Close()
		for socket, err := sockets.Accept(); err == nil; socket, err = sockets.Accept() {
			go unbundle(peekedConn{socket, bufio.NewReader(socket)}, conns)
		}
	}()
	return conns
}

func unbundle(socket peekedConn, conns *branch) {
	if first, err := socket.reader.Peek(1); err != nil || first[0] == firstOfTLS {
		conns.offer(socket)
		return
	}
	config := yamux.DefaultConfig()
	config.EnableKeepAlive = false
	session, err := yamux.Server(socket, config)
	if err != nil {
		panic(err)
	}
	for conn, err := session.Accept(); err == nil; conn, err = session.Accept() {
		conns.offer(conn)
	}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }
