package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"
	"google.golang.org/grpc/credentials"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/proxy"
	"github.com/musterfleet/muster/proto/enrolment"
)

// The limits on connections that have shown no node's certificate. Each grows by
// the size of the fleet: after a restart all of it may come through one proxy at
// once, and nodes that were turned away would only come back with new handshakes.
const (
	maxStrangers          = 8192
	maxStrangersPerSource = 1024
)

// port shares one TLS port among four servers, so that gRPC keeps its own
// transport. A client that offers HTTP/1.1, as browsers do and gRPC never does,
// goes to web; a client with a certificate to nodes or replicas; any other to api.
type port struct {
	listener                  net.Listener
	authority                 *pki.Authority
	fleetSize                 func() int
	log                       *slog.Logger
	web, nodes, replicas, api *branch
	turns                     handshakeLimit
	proxies                   proxy.Trusted
	// webCertificate, if set, is shown in place of the authority's to those who go to web.
	webCertificate atomic.Pointer[tls.Certificate]

	mu        sync.Mutex
	strangers int
	bySource  map[netip.Prefix]int
}

func newPort(listener net.Listener, authority *pki.Authority, fleetSize func() int, log *slog.Logger) *port {
	return &port{
		listener:  listener,
		authority: authority,
		fleetSize: fleetSize,
		log:       log,
		turns:     make(handshakeLimit, max(1, runtime.GOMAXPROCS(0)/2)),
		bySource:  map[netip.Prefix]int{},
		web:       newBranch(listener.Addr()),
		nodes:     newBranch(listener.Addr()),
		replicas:  newBranch(listener.Addr()),
		api:       newBranch(listener.Addr()),
	}
}

// serve returns when the listener is closed.
func (p *port) serve(ctx context.Context) {
	config := &tls.Config{GetConfigForClient: p.configFor}
	for {
		conn, err := p.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			p.log.Warn("a connection was not accepted", "error", err)
			time.Sleep(time.Second) // Descriptors have run out, as a rule.
			continue
		}
		if p.proxies.Has(conn.RemoteAddr().String()) {
			// A proxy that passes TCP through may first say whose it is, and its address waits for that.
			go p.admit(ctx, proxyproto.NewConn(conn, proxyproto.WithPolicy(proxyproto.USE)), config)
		} else {
			p.admit(ctx, conn, config)
		}
	}
}

func (p *port) admit(ctx context.Context, conn net.Conn, config *tls.Config) {
	release, ok := p.count(conn)
	if !ok {
		_ = conn.Close()
		return
	}
	go p.route(ctx, &pacedConn{Conn: countedConn{conn, release}, turns: p.turns}, config, release)
}

func (p *port) configFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if err := hello.Conn.(*pacedConn).awaitTurn(hello.Context()); err != nil {
		return nil, err
	}
	config := p.authority.ServerTLS()
	if slices.Contains(hello.SupportedProtos, "http/1.1") {
		config = config.Clone()
		config.ClientAuth = tls.NoClientCert // A browser would ask its user for one.
		if own := p.webCertificate.Load(); own != nil {
			config.Certificates = []tls.Certificate{*own}
		}
	}
	return config, nil
}

func (p *port) route(ctx context.Context, paced *pacedConn, config *tls.Config, release func()) {
	ctx, cancel := context.WithTimeout(ctx, enrolment.HandshakePatience)
	defer cancel()
	conn := tls.Server(paced, config)
	err := conn.HandshakeContext(ctx)
	paced.endTurn()
	if err != nil {
		p.log.Debug("a TLS handshake failed", "address", conn.RemoteAddr(), "error", err)
		_ = conn.Close()
		return
	}
	switch state := conn.ConnectionState(); {
	case state.NegotiatedProtocol != "h2":
		p.web.offer(conn)
	case len(state.VerifiedChains) > 0 && pki.IsReplica(state.VerifiedChains[0][0]):
		release()
		p.replicas.offer(conn)
	case len(state.VerifiedChains) > 0:
		release()
		p.nodes.offer(conn)
	default:
		p.api.offer(conn)
	}
}

// count takes one of the places for strangers, if there is one.
func (p *port) count(conn net.Conn) (release func(), ok bool) {
	address := conn.RemoteAddr().String()
	source := authz.SourceOf(authz.HostOf(address))
	p.mu.Lock()
	defer p.mu.Unlock()
	room := p.fleetSize()
	crowded := p.bySource[source] >= maxStrangersPerSource+room && !p.proxies.Has(address)
	if crowded || p.strangers >= maxStrangers+room {
		return nil, false
	}
	p.strangers++
	p.bySource[source]++
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.strangers--
		p.bySource[source]--
		if p.bySource[source] == 0 {
			delete(p.bySource, source)
		}
	}), true
}

type countedConn struct {
	net.Conn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// branch is a listener of connections whose handshake is done.
type branch struct {
	address net.Addr
	conns   chan net.Conn
	closed  context.Context
	close   context.CancelFunc
}

func newBranch(address net.Addr) *branch {
	b := &branch{address: address, conns: make(chan net.Conn)}
	b.closed, b.close = context.WithCancel(context.Background())
	return b
}

func (b *branch) offer(conn net.Conn) {
	select {
	case b.conns <- conn:
	case <-b.closed.Done():
		_ = conn.Close()
	}
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed.Done():
		return nil, net.ErrClosed
	}
}

func (b *branch) Addr() net.Addr { return b.address }

func (b *branch) Close() error {
	b.close()
	return nil
}

// handshaken tells gRPC about the TLS that a branch's connections already speak.
type handshaken struct {
	credentials.TransportCredentials
}

func (handshaken) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return conn, credentials.TLSInfo{
		State:          conn.(*tls.Conn).ConnectionState(),
		CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
	}, nil
}
