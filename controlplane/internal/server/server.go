// Package server is the long-running control plane. It opens the data
// directory, and serves the API, the nodes and HTTPS on one TLS port.
//
// A feature joins it in services.go: it takes what it needs from the [Server],
// registers its gRPC service or routes, and adds its background work. Each of
// its methods also needs a row in access/policy.go, and its tables a file in
// store/migrations.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/proxy"
	"github.com/musterfleet/muster/controlplane/internal/server/replica"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// The authority's files, among the store's keys.
const (
	authorityKey         = "authority.key"
	authorityCertificate = "authority.crt"
)

// Config says how a server runs.
type Config struct {
	Data, Listen string
	// Database, if set, is the URL of the PostgreSQL that replicas share, and Advertise is where they reach this one.
	Database, Advertise string
	// MetricsListen may be empty, for no plain HTTP.
	MetricsListen string
	// Names go into the server's certificate, beside those of this machine.
	Names []string
	// AuditRetention is zero to keep the audit trail for ever.
	AuditRetention time.Duration
	Lifetimes      pki.Lifetimes
	Rollouts       rollout.Config
	// PublicURL is where people reach the console. It defaults to the TLS port's address.
	PublicURL string
	// WebCertificate and WebKey, if set, name the PEM files with which HTTPS is served.
	WebCertificate, WebKey string
	OIDC                   accounts.OIDC
	// Proxies are believed when they say who their visitor is.
	Proxies proxy.Trusted
	// UpkeepInterval, Now and Log have defaults.
	UpkeepInterval time.Duration
	Now            func() time.Time
	Log            *slog.Logger
}

// Server is an open data directory with its ports bound.
type Server struct {
	Config
	Store   *store.Store
	Trail   *authz.Trail
	Fleet   *fleet.Fleet
	Manager *rollout.Manager
	Metrics *prometheus.Registry
	// FirstToken is an admin's token, set only when the directory is new.
	FirstToken string

	authority *pki.Authority
	guard     *authz.Guard
	// replicas is nil on SQLite.
	replicas *replica.Set
	grpc     grpcServers
	// web holds the HTTPS routes.
	web   *http.ServeMux
	port  *port
	plain net.Listener
	// workers run until their context ends, and the nodes stay connected until
	// they have returned. An error from one stops the server.
	workers []func(context.Context) error
	closers []func() error
}

// Open prepares a server. Connections wait until [Server.Run].
func Open(ctx context.Context, config Config) (*Server, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	s := &Server{Config: config, Metrics: prometheus.NewRegistry(), web: http.NewServeMux()}
	steps := []func(context.Context) error{
		s.checkWeb, s.lock, s.openData, s.listen, s.joinReplicas, s.addServices, s.recordSharedKeys, s.makeFirstToken,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.close())
		}
	}
	return s, nil
}

// lock keeps a second server out of the directory. The kernel releases it after a crash.
func (s *Server) lock(context.Context) error {
	if err := store.MakePrivate(s.Data); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.Data, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, file.Close)
	// A process that was just killed, or a child between fork and exec, holds it a moment longer.
	for range 40 {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		time.Sleep(25 * time.Millisecond)
	}
	return fmt.Errorf("another server is running on %s; stop it, or give this one its own --data", s.Data)
}

func (c Config) location() store.Location { return store.Location{Dir: c.Data, URL: c.Database} }

func (s *Server) openData(ctx context.Context) (err error) {
	s.Store, err = s.location().Open(ctx)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, s.Store.Close)
	if err := s.Store.CheckSharedKeys(ctx); err != nil {
		return err
	}
	s.authority, err = pki.Open(pki.Config{
		KeyPath: s.Store.KeyPath(authorityKey), CertificatePath: s.Store.KeyPath(authorityCertificate),
		Names: s.certificateNames(), Lifetimes: s.Lifetimes, Now: s.Now,
	})
	if err != nil {
		return err
	}
	s.Trail = &authz.Trail{Store: s.Store, Now: s.Now}
	s.Fleet = fleet.New(s.Trail, s.authority, s.Log, s.Metrics)
	s.guard = authz.NewGuard(s.Trail, authz.NewPolicy(), s.Log, s.Metrics)
	s.grpc = newGRPCServers(s.guard, s.Metrics)
	s.registerMetrics()
	return s.Fleet.Upkeep(ctx)
}

func (s *Server) certificateNames() []string {
	hostname, _ := os.Hostname()
	names := append(
		[]string{"localhost", "127.0.0.1", "::1", hostname, authz.HostOf(s.Listen), s.publicHost()},
		s.Names...)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names),
		func(name string) bool { return name == "" || net.ParseIP(name).IsUnspecified() })
}

func (s *Server) listen(ctx context.Context) error {
	bind := func(address, flag string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%w; give %s a free HOST:PORT", err, flag)
		}
		s.closers = append(s.closers, func() error {
			_ = listener.Close() // Run has closed it already.
			return nil
		})
		return listener, nil
	}
	listener, err := bind(s.Listen, "--listen")
	if err != nil {
		return err
	}
	s.port = newPort(forBenchmark(listener), s.authority, s.Fleet.Size, s.Log)
	s.port.proxies = s.Proxies
	if err := s.readWebCertificate(); err != nil {
		return err
	}
	if s.MetricsListen != "" {
		s.plain, err = bind(s.MetricsListen, "--metrics-listen")
	}
	return err
}

// makeFirstToken comes last, so that a start that fails does not use it up unseen.
func (s *Server) makeFirstToken(ctx context.Context) (err error) {
	s.FirstToken, err = s.accessService().FirstToken(ctx)
	return err
}

// Address is where the TLS port is bound.
func (s *Server) Address() string { return s.port.listener.Addr().String() }

// MetricsAddress is where plain HTTP is bound, if it is.
func (s *Server) MetricsAddress() string {
	if s.plain == nil {
		return ""
	}
	return s.plain.Addr().String()
}

// Run serves until ctx ends or a worker fails, and then closes the server.
func (s *Server) Run(ctx context.Context) error {
	workers, running := errgroup.WithContext(ctx)
	s.addHealth(running, s.web)
	s.grpc.metrics.InitializeMetrics(apiMethods{s.grpc.api})
	nodes := s.newNodePort()
	web := s.newHTTPServer(s.Proxies.Handler(s.URL(), s.web))
	plain := s.newHTTPServer(s.plainRoutes(running))

	// Each of these ends only by being stopped.
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.grpc.api.Serve(s.port.api) })
	serving.Go(func() { nodes.Serve(s.port.nodes) })
	serving.Go(func() { _ = s.grpc.replicas.Serve(s.port.replicas) })
	// A replica that drains still needs the others, and they need its nodes.
	lingering, leave := context.WithCancel(context.WithoutCancel(ctx))
	if s.replicas != nil {
		serving.Go(func() { s.port.serve(running) })
		serving.Go(func() { s.replicas.Run(lingering, s.Fleet.Follow) })
	} else {
		// A node that dials again during the drain has nowhere else to go.
		serving.Go(func() { s.port.serve(lingering) })
	}
	serving.Go(func() { _ = web.Serve(s.port.web) })
	if s.plain != nil {
		serving.Go(func() { _ = plain.Serve(s.plain) })
	}
	for _, work := range s.workers {
		workers.Go(func() error { return work(running) })
	}
	err := workers.Wait()

	err = errors.Join(err, s.port.listener.Close(), web.Close(), plain.Close())
	leave()
	s.grpc.replicas.Stop()
	s.grpc.api.Stop()
	s.port.nodes.close()
	serving.Wait()
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), readPatience)
	defer cancel()
	if unsaved := s.Fleet.SaveSightings(last); !s.Store.Transient(unsaved) {
		err = errors.Join(err, unsaved)
	}
	return errors.Join(err, s.close())
}

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
