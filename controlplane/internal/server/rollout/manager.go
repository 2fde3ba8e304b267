// Package rollout converges a fleet in waves, and survives its own death.
//
// A rollout is one run of its playbooks, in a worker process, and a row that holds
// its state. The API changes that row (service.go, control.go). Whoever holds its
// lease (lease.go) runs a driver, which starts the worker and serves it (session.go).
// The worker asks before each play and wave (plays.go, waves.go), and the row moves by
// the rules in state.go. The worker's records are committed in groups (recorder.go),
// and its calls are relayed to the nodes (relay.go).
package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/riverqueue/river"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/encryption"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/sandbox"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
)

const (
	// KeyFile names the key, among the store's, that seals projects and journals.
	KeyFile = "rollouts.key"
	// pollInterval bounds how late a change by another process is noticed.
	pollInterval = time.Second
)

// Config says how rollouts run.
type Config struct {
	// ProjectUser runs the projects of no team, if the server is root. Without it, each run has a user of its own.
	ProjectUser string
	// Limits bound each run. Those that are zero have defaults.
	Limits sandbox.Limits
	// WorkDir is where running projects are unpacked. It defaults to the temporary directory.
	WorkDir string
	// Prometheus is the URL that gates query. Without it, gates are refused.
	Prometheus string
	// PrometheusConfig names a file with the configuration of the HTTP client that asks it.
	PrometheusConfig string
	// Retention is how long a rollout is kept after its end. Zero keeps it for ever.
	Retention time.Duration
	// Restored says that the database has come from a backup, where the store cannot tell that by itself.
	Restored bool
	// Owner tells a replica from the others. Drain is how long a server waits for running tasks when it stops.
	Owner string
	Drain time.Duration
}

// Manager drives the rollouts whose leases this process holds.
type Manager struct {
	// Templates must be set, and Workers complete, before [Manager.Run].
	Templates Templates
	Workers   *river.Workers

	config   Config
	store    *store.Store
	trail    *authz.Trail
	fleet    *fleet.Fleet
	log      *slog.Logger
	key      *encryption.Key
	launcher *launcher
	sampler  *gate.Sampler
	jobs     *river.Client[*sql.Tx]
	metrics  *metrics
	// owner is the same after a restart, which therefore need not wait for leases to run out.
	owner string
	// changed tells of a change to a rollout's row, and logged of new entries in a log.
	changed, logged signal
	// wanted takes the ids of rollouts that should be driven.
	wanted chan string
	// scrubbed is unset while the database's files may hold secrets that have been dropped.
	scrubbed atomic.Bool
	draining atomic.Bool
	// previews holds the names of the directories that previews are using.
	previews sync.Map
	// abandoned knows the nodes that may be running a call which nobody waits for.
	abandoned abandonedCalls
	// These two belong to the goroutine of [Manager.Run].
	lastOutage time.Time
	wasFull    bool
}

// New prepares the key, the work directory and the queue. Nothing runs until [Manager.Run].
func New(
	ctx context.Context,
	config Config,
	trail *authz.Trail,
	nodes *fleet.Fleet,
	log *slog.Logger,
	registerer prometheus.Registerer,
) (m *Manager, err error) {
	hostname, _ := os.Hostname()
	m = &Manager{
		config: config,
		store:  trail.Store,
		trail:  trail,
		fleet:  nodes,
		log:    log,
		owner:  cmp.Or(config.Owner, hostname+":"+trail.Store.Dir),
		wanted: make(chan string),
	}
	if config.Prometheus != "" {
		m.sampler, err = gate.NewSampler(config.Prometheus, config.PrometheusConfig)
		if err != nil {
			return nil, err
		}
	}
	m.key, err = m.openKey(ctx)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	root, err := filepath.Abs(
		filepath.Join(cmp.Or(config.WorkDir, os.TempDir()), "muster-"+m.key.Digest([]byte("work"))[:10]))
	if err != nil {
		return nil, err
	}
	m.launcher, err = newLauncher(root, self, config, log)
	if err != nil {
		return nil, err
	}
	m.metrics = newMetrics(m.store, registerer)
	return m, m.openQueue()
}

func (m *Manager) openKey(ctx context.Context) (*encryption.Key, error) {
	path := m.store.KeyPath(KeyFile)
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		var projects int
		if err := m.store.Reader.QueryRowContext(ctx, `SELECT count(*) FROM projects`).Scan(&projects); err != nil {
			return nil, err
		} else if projects > 0 {
			return nil, fmt.Errorf("%s is missing, and the stored rollouts need it; restore it from a backup", path)
		}
		secret = make([]byte, encryption.KeySize)
		rand.Read(secret)
		err = enrolment.WritePrivate(path, secret)
	}
	if err != nil {
		return nil, err
	}
	key, err := encryption.New(secret)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; restore it from a backup", path, err)
	}
	return key, nil
}

// signal wakes all who wait for it. The zero value is ready.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// watch returns a channel that the next raise closes. Call it before reading what it tells of.
func (s *signal) watch() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// await returns when raised closes, or after limit or the poll interval at the latest.
func await(ctx context.Context, raised <-chan struct{}, limit time.Duration) error {
	select {
	case <-ctx.Done():
	case <-raised:
	case <-time.After(min(limit, pollInterval)):
	}
	return context.Cause(ctx)
}
