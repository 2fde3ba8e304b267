package rollout

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

var errNoRollout = status.Error(codes.NotFound, "there is no such rollout; see `muster rollout list`")

func newID() string { return strings.ToLower(rand.Text()[:10]) }

func scanRollout(row store.Row) (*apiv1.Rollout, error) { return scanMessage(row, &apiv1.Rollout{}) }

func scanMessage[M proto.Message](row store.Row, into M) (M, error) {
	var encoded []byte
	if err := row.Scan(&encoded); err != nil {
		return into, err
	}
	return into, proto.Unmarshal(encoded, into)
}

// load is the way to a rollout for every method of the API, and hides those of other teams.
func load(ctx context.Context, db store.Querier, id string) (progress, error) {
	const query = `SELECT document FROM rollouts WHERE id = $1 AND $2 IN ('', team)`
	r, err := scanRollout(db.QueryRowContext(ctx, query, id, authz.TeamOf(ctx)))
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoRollout
	}
	return progress{r}, err
}

// create stores a rollout and queues its start. Only a retry has a roster to begin with.
func (m *Manager) create(
	ctx context.Context, tx *sql.Tx, r *apiv1.Rollout, options *apiv1.RunOptions, roster *journalv1.Roster,
) error {
	// The team may have been deleted since the caller was admitted.
	if r.GetTeam() != "" {
		if err := authz.CheckTeam(ctx, tx, r.GetTeam()); err != nil {
			return err
		}
	}
	r.Id = newID()
	r.Created = timestamppb.Now()
	r.Predicted = options.GetCheck() || options.GetWhyRun()
	progress{r}.derive()
	document, documentErr := proto.Marshal(r)
	sealedOptions, optionsErr := m.sealed("the options of rollout "+r.GetId(), options)
	sealedRoster, rosterErr := m.sealed("the roster of rollout "+r.GetId(), roster)
	if err := errors.Join(documentErr, optionsErr, rosterErr); err != nil {
		return err
	}
	turn, err := nextTurn(ctx, tx, r)
	if err != nil {
		return err
	}
	playbooks, part := driftSource(options)
	_, err = tx.ExecContext(ctx, `
		INSERT INTO rollouts (
			id, project_id, schedule_id, state, created_at, document, template, format, turn, team, playbooks, part
		) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		r.GetId(), r.GetProjectId(), r.GetScheduleId(), EnumName(r.GetState()), store.At(r.GetCreated().AsTime()),
		document, r.GetLaunch().GetTemplate(), currentFormat, turn, r.GetTeam(), playbooks, part)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx,
		`INSERT INTO rollout_inputs (rollout_id, sealed_options, sealed_roster) VALUES ($1, $2, $3)`, r.GetId(),
		sealedOptions, sealedRoster); err != nil {
		return err
	}
	_, err = m.jobs.InsertTx(ctx, tx, startJob{Rollout: r.GetId()}, nil)
	return err
}

// nextTurn orders a new rollout after all others, whatever the clocks of replicas say. A why-run needs no turn.
func nextTurn(ctx context.Context, tx *sql.Tx, r *apiv1.Rollout) (int64, error) {
	if r.GetPredicted() {
		return 0, nil
	}
	return nextFence(ctx, tx)
}

func (m *Manager) sealed(place string, message proto.Message) ([]byte, error) {
	plain, err := proto.Marshal(message)
	return m.key.Seal(place, plain), err
}

func (m *Manager) unseal(place string, sealed []byte, into proto.Message) error {
	plain, err := m.key.Open(place, sealed)
	if err != nil {
		return err
	}
	return proto.Unmarshal(plain, into)
}

func (m *Manager) loadOptions(ctx context.Context, db store.Querier, id string) (*apiv1.RunOptions, error) {
	sealed, err := store.ScanValue[[]byte](
		db.QueryRowContext(ctx, `SELECT sealed_options FROM rollout_inputs WHERE rollout_id = $1`, id))
	if err != nil {
		return nil, err
	}
	options := &apiv1.RunOptions{}
	return options, m.unseal("the options of rollout "+id, sealed, options)
}

// change edits a rollout's row in one transaction. Lock must lock the row first.
func (m *Manager) change(
	ctx context.Context, id string, lock func(*sql.Tx) error, edit func(*sql.Tx, progress) error,
) (after progress, err error) {
	var before progress
	err = m.store.Tx(ctx, func(tx *sql.Tx) (err error) {
		if err := lock(tx); err != nil {
			return err
		}
		before, err = load(ctx, tx, id)
		if err != nil {
			return err
		}
		after = progress{proto.CloneOf(before.Rollout)}
		if err := edit(tx, after); err != nil {
			return err
		}
		if err := m.save(ctx, tx, before, after); err != nil {
			return err
		}
		if event := eventOf(before, after); event != "" && after.Launch != nil {
			return m.Templates.Announce(authz.InTeam(ctx, after.Team), tx, event, after.Rollout)
		}
		return nil
	})
	if err == nil {
		if after.Launch != nil && after.ended() && !before.ended() {
			m.scrubbed.Store(false)
		}
		m.metrics.observe(before, after)
		m.changed.raise()
		m.logged.raise()
		if before.State != after.State && after.State != apiv1.RolloutState_ROLLOUT_STATE_QUEUED {
			m.log.Info("a rollout changed state", "rollout", id, "state", EnumName(after.State))
		}
	}
	return after, err
}

func (m *Manager) save(ctx context.Context, tx *sql.Tx, before, r progress) error {
	r.derive()
	document, err := proto.Marshal(r.Rollout)
	if err != nil {
		return err
	}
	var finished store.Time
	if r.ended() {
		finished = store.At(r.Finished.AsTime())
	}
	stalled := 0
	if rolloutview.Stall(r.Rollout) != nil {
		stalled = 1
	}
	_, err = tx.ExecContext(ctx,
		`UPDATE rollouts SET document = $2, state = $3, finished_at = $4, stalled = $5 WHERE id = $1`, r.Id, document,
		EnumName(r.State), finished, stalled)
	if err != nil {
		return err
	}
	if r.ended() && !before.ended() {
		if err := closeOut(ctx, tx, r); err != nil {
			return err
		}
	}
	if eventOf(before, r) == EventStalled {
		text := "the rollout has stalled, waiting for " + rolloutview.Wait(rolloutview.Stall(r.Rollout), time.Now())
		return m.appendLog(ctx, tx, r.Id, r.CurrentWave, messageEntry(text))
	}
	if !isNews(before, r) {
		return nil
	}
	return m.appendLog(ctx, tx, r.Id, r.CurrentWave, stateEntry(r))
}

// isNews reports whether a change deserves a line in the log.
func isNews(before, after progress) bool {
	switch after.State {
	case apiv1.RolloutState_ROLLOUT_STATE_QUEUED:
		// One that has stopped waits for nothing, and its end gives the reason.
		return !after.Stopped && after.Reason != "" && after.Reason != before.Reason
	case apiv1.RolloutState_ROLLOUT_STATE_RUNNING:
		// Between two waves, and while a run winds up, it has nothing to say of a wave.
		running := apiv1.WaveState_WAVE_STATE_RUNNING
		return after.wave().GetState() == running &&
			(before.State != after.State || before.wave().GetState() != running)
	}
	return before.State != after.State || before.Reason != after.Reason || before.CurrentWave != after.CurrentWave
}

// closeOut drops what only a running rollout needs.
func closeOut(ctx context.Context, tx *sql.Tx, r progress) error {
	for _, statement := range []string{
		`UPDATE rollout_hosts SET state = 'missed' WHERE rollout_id = $1 AND state IN ('pending', 'running')`,
		`DELETE FROM rollout_journal WHERE rollout_id = $1`,
		`DELETE FROM claims WHERE rollout_id = $1`,
		`DELETE FROM reservations WHERE rollout_id = $1`,
		`DELETE FROM delegate_waits WHERE rollout_id = $1`,
	} {
		if _, err := tx.ExecContext(ctx, statement, r.Id); err != nil {
			return err
		}
	}
	if err := errors.Join(storedsecrets.Drop(ctx, tx, inputsOwner(r.Id)), recordNodeRuns(ctx, tx, r)); err != nil {
		return err
	}
	return recordDrift(ctx, tx, r)
}

// prune deletes the rollouts that ended before a time, and the projects that nothing uses any more.
func (m *Manager) prune(ctx context.Context, before time.Time) error {
	ids, err := store.Select(ctx, m.store.Reader, store.ScanValue[string],
		`SELECT id FROM rollouts WHERE finished_at < $1`, store.At(before))
	if err != nil {
		return err
	}
	// One at a time, so that running rollouts get their turn to write.
	for _, id := range ids {
		if _, err := m.store.DB.ExecContext(ctx, `DELETE FROM rollouts WHERE id = $1`, id); err != nil {
			return fmt.Errorf("rollout %s: %w", id, err)
		}
	}
	if err := m.pruneDrift(ctx, before); err != nil {
		return err
	}
	// A new upload has an hour to be put to use.
	_, err = m.store.DB.ExecContext(ctx, `
		DELETE FROM projects WHERE uploaded_at < $1 AND id NOT IN (
			SELECT project_id FROM rollouts UNION SELECT project_id FROM schedules UNION SELECT snapshot
			FROM definitions WHERE snapshot IS NOT NULL)`,
		store.At(m.trail.Now().Add(-time.Hour)))
	return err
}
