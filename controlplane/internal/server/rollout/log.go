package rollout

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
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
func (m *Manager) appendLog(
	ctx context.Context, tx *sql.Tx, id string, wave uint32, entries ...*apiv1.RolloutLogEntry,
) error {
	if len(entries) == 0 {
		return nil
	}
	last, err := lastEntry(ctx, tx, id)
	if err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	return m.store.InsertEach(
		ctx,
		tx,
		`rollout_log (rollout_id, sequence, at, wave, host, task, as_text, as_json, packed_json)`,
		"",
		len(entries),
		func(i int) []any {
			e := entries[i]
			text := clip(e.GetText(), longestEntry)
			plain, packed := packJSON(text, clip(e.GetJson(), longestEntry))
			return []any{
				id,
				last + int64(i) + 1,
				now,
				int64(wave),
				clip(e.GetHost(), longestName),
				clip(e.GetTask(), longestName),
				text,
				plain,
				packed,
			}
		},
	)
}

func lastEntry(ctx context.Context, db store.Querier, id string) (int64, error) {
	return store.ScanValue[int64](
		db.QueryRowContext(ctx, `SELECT coalesce(max(sequence), 0) FROM rollout_log WHERE rollout_id = $1`, id))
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
	text := "\nROLLOUT " + strings.ReplaceAll(EnumName(r.State), "_", " ")
	if wave := r.wave(); wave != nil && !r.ended() && !wave.GetRollback() {
		text += ", " + rolloutview.Arrange(r.Rollout).Place(r.CurrentWave).String()
	}
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	event := ownEvent{Event: "rollout", State: EnumName(r.State), Wave: rolloutview.Reached(r.Rollout), Text: r.Reason}
	return event.entry(text)
}

func sampleEntry(policy *apiv1.RolloutPolicy, sample *apiv1.GateSample) *apiv1.RolloutLogEntry {
	condition := policy.GetGates()[sample.GetGate()]
	return gateEntry(condition, sample.GetWave(), string(gate.ResultOf(sample)), gate.DescribeSample(sample))
}

func gateEntry(condition *apiv1.Gate, wave uint32, state, text string) *apiv1.RolloutLogEntry {
	e := ownEvent{Event: "gate", State: state, Wave: wave + 1, Gate: gate.Describe(condition), Text: text}
	return e.entry(fmt.Sprintf("gate %s: [%s] => %s", e.State, e.Gate, e.Text))
}

// ReadRolloutLog implements the gRPC service. It reads from the database, and
// holds nothing while it sends, so a slow reader delays nobody.
func (s Service) ReadRolloutLog(
	request *apiv1.ReadRolloutLogRequest, stream apiv1.RolloutService_ReadRolloutLogServer,
) error {
	ctx := stream.Context()
	for after := int64(min(request.GetAfter(), lastSequence)); ; {
		logged := s.logged.watch()
		// In this order, the log is whole if the rollout has ended.
		r, err := load(ctx, s.store.Reader, request.GetId())
		if err != nil {
			return err
		}
		last, err := lastEntry(ctx, s.store.Reader, request.GetId())
		for err == nil && after < last {
			page := &apiv1.ListRolloutLogResponse{After: uint64(after), Before: uint64(last) + 1}
			if err = s.fillPage(ctx, page, request, logPageRows, false); err == nil && len(page.GetEntries()) > 0 {
				err = stream.Send(&apiv1.ReadRolloutLogResponse{Entries: page.GetEntries()})
			}
			after = int64(page.GetBefore()) - 1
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
