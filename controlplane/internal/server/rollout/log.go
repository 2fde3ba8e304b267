package rollout

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	longestName  = 1 << 10
	longestEntry = 1 << 20
	logPageRows  = 1000
	logPageBytes = 1 << 20
	// followerRest keeps followers of a busy log from querying after every commit.
	followerRest = 50 * time.Millisecond
)

// clip makes text fit for a column.
func clip(text string, limit int) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), limit)], "\x00", " "), "\ufffd")
}

// appendLog needs the rollout's row to be locked, so that entries are numbered without gaps.
func appendLog(ctx context.Context, tx *sql.Tx, id string, wave uint32, entries ...*apiv1.RolloutLogEntry) error {
	if len(entries) == 0 {
		return nil
	}
	last, err := lastEntry(ctx, tx, id)
	if err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	return execEach(ctx, tx, `INSERT INTO rollout_log (rollout_id, sequence, at, wave, host, task, as_text, as_json) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
		len(entries), func(i int) []any {
			e := entries[i]
			return []any{id, last + int64(i) + 1, now, int64(wave), clip(e.GetHost(), longestName), clip(e.GetTask(), longestName), clip(e.GetText(), longestEntry), clip(e.GetJson(), longestEntry)}
		})
}

func lastEntry(ctx context.Context, db store.Querier, id string) (int64, error) {
	return scanValue[int64](db.QueryRowContext(ctx, `SELECT coalesce(max(sequence), 0) FROM rollout_log WHERE rollout_id = $1`, id))
}

// ownEvent is an entry that the server writes, in the form of a run's events.
type ownEvent struct {
	Event string `json:"event"`
	Time  string `json:"time"`
	Level string `json:"level,omitempty"`
	State string `json:"state,omitempty"`
	Wave  uint32 `json:"wave,omitempty"`
	Gate  string `json:"gate,omitempty"`
	Text  string `json:"text,omitempty"`
}

func (e ownEvent) entry(text string) *apiv1.RolloutLogEntry {
	e.Time = time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	encoded, _ := json.Marshal(e) // It holds only text and numbers.
	return &apiv1.RolloutLogEntry{Text: report.Neutralise(text) + "\n", Json: report.Neutralise(string(encoded))}
}

func messageEntry(text string) *apiv1.RolloutLogEntry {
	return ownEvent{Event: "message", Level: "notice", Text: text}.entry("\n" + text)
}

func stateEntry(r progress) *apiv1.RolloutLogEntry {
	text := "\nROLLOUT " + strings.ReplaceAll(Word(r.State), "_", " ")
	if wave := r.wave(); wave != nil && !r.ended() && !wave.GetRollback() {
		text += fmt.Sprintf(", wave %d of %d", r.CurrentWave+1, len(r.Waves))
	}
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	return ownEvent{Event: "rollout", State: Word(r.State), Wave: r.CurrentWave + 1, Text: r.Reason}.entry(text)
}

func sampleEntry(policy *apiv1.RolloutPolicy, sample *apiv1.GateSample) *apiv1.RolloutLogEntry {
	e := ownEvent{Event: "gate", State: verdictOf(sample), Wave: sample.GetWave() + 1, Gate: gate.Describe(policy.GetGates()[sample.GetGate()]), Text: gate.Seen(sample)}
	return e.entry(fmt.Sprintf("gate %s: [%s] => %s", e.State, e.Gate, e.Text))
}

func verdictOf(sample *apiv1.GateSample) string {
	switch {
	case sample.GetError() != "":
		return "error"
	case sample.GetPassed():
		return "passed"
	}
	return "failed"
}

// ReadRolloutLog implements the gRPC service. It reads from the database, and
// holds nothing while it sends, so a slow reader delays nobody.
func (s Service) ReadRolloutLog(request *apiv1.ReadRolloutLogRequest, stream apiv1.RolloutService_ReadRolloutLogServer) error {
	ctx := stream.Context()
	for after := int64(min(request.GetAfter(), 1<<62)); ; {
		logged := s.logged.watch()
		// In this order, the log is whole if the rollout has ended.
		r, err := load(ctx, s.store.Reader, request.GetId())
		if err != nil {
			return err
		}
		last, err := lastEntry(ctx, s.store.Reader, request.GetId())
		for err == nil && after < last {
			var entries []*apiv1.RolloutLogEntry
			if entries, after, err = s.logPage(ctx, request, after, min(last, after+logPageRows)); err == nil && len(entries) > 0 {
				err = stream.Send(&apiv1.ReadRolloutLogResponse{Entries: entries})
			}
		}
		if err != nil || r.ended() || !request.GetFollow() {
			return err
		}
		time.Sleep(followerRest)
		if err := await(ctx, logged, pollInterval); err != nil {
			return err
		}
	}
}

// logPage returns the wanted entries in a range, and how far it got.
func (s Service) logPage(ctx context.Context, request *apiv1.ReadRolloutLogRequest, after, until int64) (entries []*apiv1.RolloutLogEntry, reached int64, err error) {
	rows, err := s.store.Reader.QueryContext(ctx, `
		SELECT sequence, at, wave, host, task, as_text, as_json FROM rollout_log
		WHERE rollout_id = $1 AND sequence > $2 AND sequence <= $3 AND $4 IN ('', host) AND $5 IN ('', task) ORDER BY sequence`,
		request.GetId(), after, until, request.GetHost(), request.GetTask())
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		var e apiv1.RolloutLogEntry
		var at store.Time
		if err := rows.Scan(&e.Sequence, &at, &e.Wave, &e.Host, &e.Task, &e.Text, &e.Json); err != nil {
			return nil, 0, err
		}
		e.Time, entries = at.Proto(), append(entries, &e)
		if size += len(e.GetText()) + len(e.GetJson()) + len(e.GetHost()) + len(e.GetTask()); size > logPageBytes {
			return entries, int64(e.GetSequence()), nil
		}
	}
	return entries, until, rows.Err()
}
