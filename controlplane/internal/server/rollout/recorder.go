package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// everyWave stands in the journal for the wave of records that all waves need.
	everyWave = -1
	// The limits of one commit.
	mostReports = 4096
	mostBytes   = 16 << 20
	// linger is how long reports that nobody waits for are held, to share a commit with later ones.
	linger = 20 * time.Millisecond
)

// recorder commits a worker's reports in groups, in the order in which they came.
type recorder struct {
	*session
	reports chan *apiv1.WorkerReport
	wave    int
	// pages counts the pages of the journal, for this wave and for everyWave.
	pages map[int]int
	// positions finds a host of the wave by the name that events give it, and converging by its real one.
	positions  map[string]int
	converging map[string]bool
}

func newRecorder(s *session, hosts *lineup) *recorder {
	r := &recorder{
		session: s, reports: make(chan *apiv1.WorkerReport, mostReports), wave: int(s.rollout.CurrentWave),
		pages: map[int]int{}, positions: map[string]int{}, converging: map[string]bool{},
	}
	if hosts != nil {
		for i, host := range s.hostsAt(hosts.running) {
			r.positions[host.GetShown()], r.converging[host.GetName()] = hosts.running[i], true
		}
	}
	return r
}

func (r *recorder) pageName(wave, sequence int) string {
	return fmt.Sprintf("page %d.%d of the journal of rollout %s", wave, sequence, r.id)
}

// replay sends the worker what its predecessors recorded.
func (r *recorder) replay(ctx context.Context) error {
	for _, wave := range []int{everyWave, r.wave} {
		for ; ; r.pages[wave]++ {
			sealed, err := scanValue[[]byte](r.store.Reader.QueryRowContext(ctx,
				`SELECT sealed_page FROM rollout_journal WHERE rollout_id = $1 AND wave = $2 AND sequence = $3`, r.id, wave, r.pages[wave]))
			if errors.Is(err, sql.ErrNoRows) {
				break
			} else if err != nil {
				return err
			}
			page := &apiv1.JournalPage{}
			if err := r.unseal(r.pageName(wave, r.pages[wave]), sealed, page); err != nil {
				return workerLost{err} // Trying again would not mend it, so it ends the rollout.
			}
			r.send(&apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Journal{Journal: page}})
		}
	}
	return nil
}

func (r *recorder) run(ctx context.Context, relay *relay) error {
	for report := range r.reports {
		b := batch{records: map[int][][]byte{}, failures: map[int]string{}, facts: map[string]mask.Value{}}
		r.add(&b, report)
		r.fill(&b)
		if err := r.commit(ctx, &b); err != nil {
			return err
		}
		relay.release(b.calls)
	}
	return nil
}

func (r *recorder) fill(b *batch) {
	due := time.After(linger)
	for count := 1; count < mostReports && b.size < mostBytes && (len(r.reports) > 0 || len(b.waiting)+len(b.calls) == 0); count++ {
		select {
		case report, open := <-r.reports:
			if !open {
				return
			}
			r.add(b, report)
		case <-due:
			return
		}
	}
}

// batch is what one transaction stores, and what may happen once it has.
type batch struct {
	size    int
	records map[int][][]byte
	entries []*apiv1.RolloutLogEntry
	// failures holds the last one of the host at each position.
	failures map[int]string
	facts    map[string]mask.Value

	waiting          []uint64
	calls            []*apiv1.WorkerReport
	acknowledgements []*apiv1.WorkerReport_Acknowledgement
}

func (r *recorder) add(b *batch, report *apiv1.WorkerReport) {
	switch content := report.GetReport().(type) {
	case *apiv1.WorkerReport_Record:
		b.records[r.wave], b.size = append(b.records[r.wave], content.Record), b.size+len(content.Record)
		if report.GetRequest() != 0 {
			b.waiting = append(b.waiting, report.GetRequest())
		}
	case *apiv1.WorkerReport_Call:
		if record := content.Call.GetRecord(); len(record) > 0 {
			b.records[r.wave], b.size = append(b.records[r.wave], record), b.size+len(record)
		}
		b.calls = append(b.calls, report)
	case *apiv1.WorkerReport_SharedRecord:
		b.records[everyWave], b.size = append(b.records[everyWave], content.SharedRecord), b.size+len(content.SharedRecord)
	case *apiv1.WorkerReport_Acknowledgement_:
		b.acknowledgements = append(b.acknowledgements, content.Acknowledgement)
	case *apiv1.WorkerReport_Facts:
		var facts valuev1.Map
		if node := content.Facts.GetNode(); r.converging[node] && proto.Unmarshal(content.Facts.GetFacts(), &facts) == nil {
			b.facts[node], b.size = r.metrics.masked.Value(value.MapFromProto(&facts)), b.size+len(content.Facts.GetFacts())
		}
	case *apiv1.WorkerReport_Event_:
		r.metrics.countEvent(content.Event)
		entry := content.Event.GetEntry()
		if size := len(entry.GetText()) + len(entry.GetJson()); size > 0 {
			b.entries, b.size = append(b.entries, entry), b.size+size
		}
		if position, ours := r.positions[entry.GetHost()]; ours && content.Event.GetFailure() != "" {
			b.failures[position] = content.Event.GetFailure()
		}
	}
}

func (r *recorder) commit(ctx context.Context, b *batch) error {
	if len(b.records)+len(b.entries)+len(b.facts) > 0 {
		if err := r.persist(ctx, func(again bool) error {
			return r.write(ctx, func(tx *sql.Tx) error { return r.insert(ctx, tx, b, again) })
		}); err != nil {
			return err
		}
		for wave := range b.records {
			r.pages[wave]++
		}
		r.logged.raise()
	}
	if len(b.waiting) > 0 {
		go r.confirm(ctx, b.waiting) // The worker may be slow to read, and must not keep this from taking its reports.
	}
	for _, done := range b.acknowledgements {
		if client := r.fleet.Reach(done.GetNode()); client != nil && ownsCall(r.id, done.GetCallId()) {
			client.Acknowledge(done.GetCallId())
		}
	}
	if len(b.facts) == 0 {
		return nil
	}
	return r.persist(ctx, func(bool) error { return r.fleet.SaveFacts(ctx, b.facts) })
}

// confirm releases calls that the worker makes itself, over SSH, where no executor would refuse a late one.
func (r *recorder) confirm(ctx context.Context, requests []uint64) {
	if r.awaitFirm(ctx) != nil {
		return
	}
	for _, request := range requests {
		r.send(&apiv1.WorkerOrder{Request: request, Order: &apiv1.WorkerOrder_Committed{Committed: true}})
	}
}

func (r *recorder) insert(ctx context.Context, tx *sql.Tx, b *batch, again bool) error {
	for wave, records := range b.records {
		if again {
			if stored, err := scanValue[int](tx.QueryRowContext(ctx,
				`SELECT count(*) FROM rollout_journal WHERE rollout_id = $1 AND wave = $2 AND sequence = $3`, r.id, wave, r.pages[wave])); err != nil || stored > 0 {
				return err
			}
		}
		sealed, err := r.sealed(r.pageName(wave, r.pages[wave]), &apiv1.JournalPage{Records: records})
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO rollout_journal (rollout_id, wave, sequence, sealed_page) VALUES ($1, $2, $3, $4)`, r.id, wave, r.pages[wave], sealed); err != nil {
			return err
		}
	}
	failed := slices.Collect(maps.Keys(b.failures))
	if err := r.updateHosts(ctx, tx, r.id, `state, message`, `message = excluded.message`, len(failed), func(i int) []any {
		return []any{failed[i], "", clip(b.failures[failed[i]], longestName)}
	}); err != nil {
		return err
	}
	return r.appendLog(ctx, tx, r.id, uint32(r.wave), b.entries...)
}
