package rollout

import (
	"database/sql"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// replicas are managers of one database, on a clock that the test moves.
type replicas struct {
	*testing.T
	now  time.Time
	a, b *Manager
}

func TestLeasesOnPostgreSQL(t *testing.T) { storetest.Repeat(t, ".") }

func newReplicas(t *testing.T) *replicas {
	r := &replicas{T: t, now: time.Now()}
	db, err := store.Location{Dir: t.TempDir(), URL: storetest.Database(t)}.Open(t.Context())
	r.check(err)
	t.Cleanup(func() { r.check(db.Close()) })
	open := func(owner string) *Manager {
		trail := &authz.Trail{Store: db, Now: func() time.Time { return r.now }}
		m, err := New(t.Context(), Config{WorkDir: t.TempDir()}, trail, nil, slog.New(slog.DiscardHandler),
			prometheus.NewRegistry())
		r.check(err)
		m.owner = owner
		return m
	}
	r.a, r.b = open("a"), open("b")
	return r
}

func (r *replicas) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *replicas) begin(project string) *lease {
	r.Helper()
	rollout := &apiv1.Rollout{ProjectId: project}
	r.check(r.a.store.Tx(r.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO projects (id, uploaded_at, sealed_archive) VALUES ($1, $2, 'sealed')`, project, store.At(r.now))
		return errors.Join(err, r.a.create(r.Context(), tx, rollout, &apiv1.RunOptions{}, nil))
	}))
	return r.acquire(r.a, rollout.GetId())
}

func (r *replicas) acquire(m *Manager, id string) *lease {
	r.Helper()
	l, err := m.acquire(r.Context(), id)
	r.check(err)
	return l
}

func (r *replicas) claim(l *lease, hosts ...string) (fence int64, err error) {
	err = l.write(r.Context(), func(tx *sql.Tx) (err error) {
		fence, err = l.claim(r.Context(), tx, hosts)
		return err
	})
	return fence, err
}

func (r *replicas) end(l *lease) {
	r.Helper()
	r.check(l.advance(r.Context(), func(_ *sql.Tx, p progress) error {
		p.react(false)
		return nil
	}))
}

func (r *replicas) count(table string) int {
	r.Helper()
	count, err := store.ScanValue[int](r.a.store.Reader.QueryRow(`SELECT count(*) FROM ` + table))
	r.check(err)
	return count
}

func TestAnOwnerWhoseLeaseWasTakenCanNeitherJournalNorClaim(t *testing.T) {
	r := newReplicas(t)
	old := r.begin("p")
	oldFence, err := r.claim(old, "web1")
	r.check(err)
	r.now = r.now.Add(leaseTerm - time.Second)
	r.check(old.renew(t.Context(), old.store.DB))
	r.now = r.now.Add(leaseTerm - time.Second)
	if r.acquire(r.b, old.id) != nil {
		t.Fatal("a lease that was renewed has been taken")
	}
	r.now = r.now.Add(2 * time.Second)
	if fence, err := r.claim(r.acquire(r.b, old.id), "web1"); err != nil || fence <= oldFence {
		t.Errorf("the successor's fence is %d after %d: %v", fence, oldFence, err)
	}
	stale := newRecorder(&session{driver: &driver{lease: old}}, nil)
	journalErr := stale.commit(t.Context(), &batch{waveHosts: &waveHosts{}, records: [][]byte{[]byte("a call")}})
	_, claimErr := r.claim(old, "web2")
	if !errors.Is(journalErr, errFenced) || !errors.Is(claimErr, errFenced) || r.count("rollout_journal") != 0 {
		t.Errorf("the old owner got %v and %v", journalErr, claimErr)
	}
}

func TestClaimsAreAllOrNothingAndTheirFencesRise(t *testing.T) {
	r := newReplicas(t)
	older := r.begin("p")
	newer := r.begin("q")
	first, err := r.claim(newer, "web1")
	r.check(err)
	if _, err := r.claim(older, "web2", "web1"); !errors.Is(err, errContended) || r.count("claims") != 1 {
		t.Fatalf("got %v", err)
	}
	r.end(newer)
	if second, err := r.claim(older, "web2", "web1"); err != nil || second <= first {
		t.Errorf("the fence is %d after %d: %v", second, first, err)
	}
}

func TestRetentionTakesOnlyWhatHasEndedLongEnoughAgo(t *testing.T) {
	r := newReplicas(t)
	running := r.begin("kept")
	ended := r.begin("dropped")
	r.end(ended)
	r.now = r.now.Add(48 * time.Hour)
	r.check(r.a.prune(t.Context(), r.now.Add(-72*time.Hour)))
	if r.count("rollouts") != 2 || r.count("projects") != 2 || r.count("rollout_log") == 0 {
		t.Fatal("a rollout was deleted before its time")
	}
	r.check(r.a.prune(t.Context(), r.now.Add(-24*time.Hour)))
	_, err := load(t.Context(), r.a.store.Reader, running.id)
	r.check(err)
	if r.count("rollouts") != 1 || r.count("rollout_inputs") != 1 || r.count("projects") != 1 ||
		r.count("rollout_log") != 0 {
		t.Error("something is left of the rollout that ended")
	}
}
