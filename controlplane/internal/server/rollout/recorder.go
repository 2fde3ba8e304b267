package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const (
	// wholeRun is in the journal's column wave, since one journal serves all waves.
	wholeRun = 0
	// The limits of one commit.
	mostReports = 4096
	mostBytes   = 16 << 20
	// linger is how long reports that nobody waits for are held, to share a commit with later ones.
	linger = 20 * time.Millisecond
)

// recorder commits a worker's reports in groups, in the order in which they came.
type recorder struct {
	session *session
	driver  *driver
	orders  *orders
	queue   chan queued
	// stopped closes when nothing more will be committed.
	stopped chan struct{}
	// pages counts those of the journal.
	pages int
}

// queued is a report, or a call with the record that must be committed before it is sent.
type queued struct {
	report *workerv1.Report
	record []byte
	call   *request
}

func newRecorder(s *session, out *orders) *recorder {
	return &recorder{
		session: s,
		driver:  s.driver,
		orders:  out,
		queue:   make(chan queued, mostReports),
		stopped: make(chan struct{}),
	}
}

func pageName(id string, wave, sequence int) string {
	return fmt.Sprintf("page %d.%d of the journal of rollout %s", wave, sequence, id)
}

func (r *recorder) put(report *workerv1.Report) { r.enqueue(queued{report: report}) }

func (r *recorder) enqueue(item queued) {
	select {
	case r.queue <- item:
	case <-r.stopped:
	}
}

func (r *recorder) close() { close(r.queue) }

func (r *recorder) run(ctx context.Context, relay *relay) error {
	defer close(r.stopped)
	d := r.driver
	err := d.persist(ctx, func(bool) (err error) {
		r.pages, err = store.ScanValue[int](d.store.Reader.QueryRowContext(ctx,
			`SELECT coalesce(max(sequence) + 1, 0) FROM rollout_journal WHERE rollout_id = $1 AND wave = $2`, d.id,
			wholeRun))
		return err
	})
	if err != nil {
		return err
	}
	for item := range r.queue {
		b := &batch{waveHosts: r.session.waveHosts.Load(), failures: map[int]string{}}
		r.add(b, item)
		r.fill(b)
		if err := r.commit(ctx, b); err != nil {
			return err
		}
		if err := r.session.releaseDelegates(ctx, b.records); err != nil {
			return err
		}
		r.follow(ctx, b)
		if len(b.calls) > 0 {
			if err := d.persist(ctx, func(bool) error { return d.refreshOwned(ctx) }); err != nil {
				return err
			}
		}
		relay.sendCommitted(b.calls)
		if b.drained && d.draining.Load() {
			return errDrained
		}
	}
	return nil
}

func (r *recorder) fill(b *batch) {
	due := time.After(linger)
	for count := 1; count < mostReports && b.size < mostBytes; count++ {
		if b.urgent() && len(r.queue) == 0 {
			return
		}
		select {
		case item, open := <-r.queue:
			if !open {
				return
			}
			r.add(b, item)
		case <-due:
			return
		}
	}
}

// batch is what one transaction stores, and what may happen once it has.
type batch struct {
	// waveHosts does not change within a batch, since a worker waits for a commit before each new one.
	waveHosts *waveHosts
	size      int
	records   [][]byte
	entries   []*apiv1.RolloutLogEntry
	// failures holds the first one of the host at each position.
	failures map[int]string

	syncs            []uint64
	calls            []*request
	acknowledgements []*workerv1.Acknowledgement
	drained          bool
}

// urgent reports whether anybody waits for the commit.
func (b *batch) urgent() bool { return len(b.syncs)+len(b.calls) > 0 }

func (b *batch) addRecord(record []byte) {
	b.records = append(b.records, record)
	b.size += len(record)
}

func (r *recorder) add(b *batch, item queued) {
	if item.call != nil {
		b.addRecord(item.record)
		b.calls = append(b.calls, item.call)
	}
	switch content := item.report.GetReport().(type) {
	case *workerv1.Report_Record:
		b.addRecord(content.Record)
	case *workerv1.Report_Sync:
		b.syncs = append(b.syncs, content.Sync)
	case *workerv1.Report_Acknowledgement:
		b.acknowledgements = append(b.acknowledgements, content.Acknowledgement)
	case *workerv1.Report_Drained:
		b.drained = true
	case *workerv1.Report_Event:
		r.driver.metrics.countEvent(content.Event)
		entry := content.Event.GetEntry()
		if size := len(entry.GetText()) + len(entry.GetJson()); size > 0 {
			b.entries = append(b.entries, entry)
			b.size += size
		}
		if failure := content.Event.GetFailure(); failure != "" {
			if position, ours := b.waveHosts.positions[entry.GetHost()]; ours && b.failures[position] == "" {
				b.failures[position] = failure
			}
		}
	}
}

func (r *recorder) commit(ctx context.Context, b *batch) error {
	if len(b.records)+len(b.entries) == 0 {
		return nil
	}
	d := r.driver
	err := d.persist(ctx, func(again bool) error {
		return d.write(ctx, func(tx *sql.Tx) error { return r.insert(ctx, tx, b, again) })
	})
	if err != nil {
		return err
	}
	if len(b.records) > 0 {
		r.pages++
	}
	d.logged.raise()
	return nil
}

// follow does what has been waiting for a commit.
func (r *recorder) follow(ctx context.Context, b *batch) {
	d := r.driver
	if len(b.syncs) > 0 {
		go r.confirm(ctx, b.syncs) // The worker may be slow to read, and must not keep this from taking its reports.
	}
	for _, done := range b.acknowledgements {
		if client := d.fleet.Reach(done.GetNode()); client != nil && ownsCall(d.id, done.GetCallId()) {
			client.Acknowledge(done.GetCallId())
		}
	}
}

// confirm also releases the calls that the worker makes itself, over SSH, where no executor would refuse a late one.
func (r *recorder) confirm(ctx context.Context, syncs []uint64) {
	if r.driver.awaitFirm(ctx) != nil {
		return
	}
	for _, number := range syncs {
		r.orders.Put(&workerv1.Order{Order: &workerv1.Order_Synced{Synced: number}})
	}
}

func (r *recorder) insert(ctx context.Context, tx *sql.Tx, b *batch, again bool) error {
	d := r.driver
	if again && len(b.records) > 0 {
		stored, err := store.ScanValue[int](tx.QueryRowContext(ctx,
			`SELECT count(*) FROM rollout_journal WHERE rollout_id = $1 AND wave = $2 AND sequence = $3`, d.id,
			wholeRun, r.pages))
		if err != nil || stored > 0 {
			return err
		}
	}
	if len(b.records) > 0 {
		sealed, err := d.sealed(pageName(d.id, wholeRun, r.pages), &journalv1.Page{Records: b.records})
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx,
			`INSERT INTO rollout_journal (rollout_id, wave, sequence, sealed_page) VALUES ($1, $2, $3, $4)`, d.id,
			wholeRun, r.pages, sealed)
		if err != nil {
			return err
		}
	}
	failed := slices.Collect(maps.Keys(b.failures))
	// The first cause stays. What fails after it, in a rescue or the rollback, is added once, while there is room.
	const set = `message = CASE
		WHEN rollout_hosts.message = '' THEN excluded.message
		WHEN length(rollout_hosts.message) > 2000
		OR replace(rollout_hosts.message, excluded.message, '') <> rollout_hosts.message
			THEN rollout_hosts.message
		ELSE rollout_hosts.message || '; then ' || excluded.message END`
	err := d.updateHosts(ctx, tx, d.id, `state, message`, set, len(failed), func(i int) []any {
		return []any{failed[i], 0, "", clip(b.failures[failed[i]], longestName)}
	})
	if err != nil {
		return err
	}
	return d.appendLog(ctx, tx, d.id, b.waveHosts.wave, b.entries...)
}
