package rollout

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/window"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

// This file decides what a wave waits for before it takes its hosts.

// reserve has every later rollout that shares one of these hosts wait for the end of this one.
func (d *driver) reserve(ctx context.Context, tx *sql.Tx, r progress, hosts []string) error {
	if r.Predicted {
		return nil
	}
	if _, err := tx.ExecContext(ctx, `UPDATE rollouts SET planned = 1 WHERE id = $1`, d.id); err != nil {
		return err
	}
	// Each rollout has a localhost of its own.
	hosts = slices.DeleteFunc(hosts, inventory.IsLocal)
	row := func(i int) []any {
		var teamsNode string
		if d.team != "" && d.roster.Load().isEnrolled(hosts[i]) {
			teamsNode = hosts[i]
		}
		return []any{d.id, d.hostKey(hosts[i]), teamsNode}
	}
	return d.store.InsertEach(ctx, tx, `reservations (rollout_id, host, node)`,
		`ON CONFLICT (rollout_id, host) DO NOTHING`, len(hosts), row)
}

// stillReserved is the condition that a reservation is not of a node which its rollout's team has lost.
func stillReserved(reservation, team string) string {
	return fmt.Sprintf(`(%[1]s.node = '' OR EXISTS (SELECT 1 FROM team_nodes t WHERE t.team = %[2]s AND t.node = %[1]s.node))`,
		reservation, team)
}

// olderRollout is an unfinished rollout that was started before this one.
type olderRollout struct {
	id string
	// planned is unset while it is being compiled, so that its hosts are not known.
	planned bool
}

// olderRollouts lists those that share hosts with this rollout or may, the youngest first.
// One that is being compiled may have any host, but a team's has none of another team's unless they share nodes.
func (d *driver) olderRollouts(ctx context.Context) ([]olderRollout, error) {
	scan := func(row store.Row) (e olderRollout, err error) {
		var planned int
		err = row.Scan(&e.id, &planned)
		e.planned = planned == 1
		return e, err
	}
	return store.Select(ctx, d.store.Reader, scan, `
		SELECT older.id, older.planned FROM rollouts older
		WHERE older.finished_at IS NULL AND older.turn > 0 AND older.turn < (SELECT turn FROM rollouts WHERE id = $1)
			AND EXISTS (SELECT 1 FROM reservations own WHERE own.rollout_id = $1 AND `+stillReserved("own", "$2")+` AND (
				older.planned = 0 AND ($2 = '' OR older.team IN ('', $2) OR EXISTS (
					SELECT 1 FROM team_nodes a JOIN team_nodes b ON a.node = b.node WHERE a.team = $2 AND b.team = older.team))
				OR EXISTS (SELECT 1 FROM reservations theirs WHERE theirs.rollout_id = older.id AND theirs.host = own.host
					AND `+stillReserved("theirs", "older.team")+`)))
		ORDER BY older.turn DESC`, d.id, d.team)
}

// supersede cancels elders, the youngest first so that none of them begins meanwhile. A rollback is left to end,
// and a team's rollout waits for those from outside the team.
func (d *driver) supersede(ctx context.Context, r progress, elders []olderRollout) error {
	ctx = authz.WithCaller(ctx, authz.Caller{Name: r.StartedBy, Role: authz.Operator})
	cancellable := func(older progress) bool {
		own := d.team == "" || older.Team == d.team
		return own && !older.ended() && !older.Cancelled && !older.wave().GetRollback()
	}
	for _, e := range elders {
		older, err := load(ctx, d.store.Reader, e.id)
		if err != nil {
			return err
		}
		// Its hosts will be known in a moment, unless a restore has paused it before that.
		if !e.planned && !older.Restored {
			return nil
		}
		if !cancellable(older) {
			continue
		}
		_, err = d.control(ctx, e.id, "supersede", func(_ *sql.Tx, older progress, _ string) error {
			if !cancellable(older) {
				return errContended
			}
			older.SupersededBy = d.id
			if !maySee(older.Team, r.Rollout) {
				older.SupersededBy = outsider
			}
			older.askCancel("superseded by "+nameRollout(r.Rollout, older.Team), false)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// blockedReason says what keeps any wave from beginning now, if anything does.
func (d *driver) blockedReason(ctx context.Context, r progress) (reason string, err error) {
	freeze, err := d.freeze(ctx)
	if err != nil {
		return "", err
	}
	if freeze != nil {
		return "waiting for the end of " + rolloutview.Freeze(freeze), nil
	}
	windows, err := parseWindows(r.Policy)
	now := time.Now()
	if opens := window.Next(windows, now); opens.After(now) {
		return "waiting for its window, which opens on " + opens.Format("Monday 2006-01-02 at 15:04 MST"), nil
	}
	return "", err
}

// awaitTurn reports whether the current wave may choose its hosts. If not, it says why and waits a while.
func (d *driver) awaitTurn(ctx context.Context, r progress, changed <-chan struct{}) (due bool, err error) {
	// A rollback is never held up, and a why-run changes nothing.
	if r.wave().GetRollback() || r.Predicted {
		return true, nil
	}
	reason, err := d.blockedReason(ctx, r)
	if err != nil {
		return false, err
	}
	if reason != "" {
		return false, d.queue(ctx, r, reason, changed)
	}
	elders, err := d.olderRollouts(ctx)
	if err != nil || len(elders) == 0 {
		return err == nil, err
	}
	if r.Policy.GetSupersede() {
		if err := d.supersede(ctx, r, elders); err != nil {
			return false, err
		}
	}
	return false, d.queueBehind(ctx, r, elders[0].id, changed)
}

// awaitFree reports whether no other rollout is working on the hosts. If one is, it says so and waits a while.
func (d *driver) awaitFree(
	ctx context.Context, r progress, hosts []string, changed <-chan struct{},
) (free bool, err error) {
	rival, err := d.otherClaimant(ctx, d.store.Reader, hosts)
	if err != nil || rival == "" {
		return err == nil, err
	}
	return false, d.queueBehind(ctx, r, rival, changed)
}

func (d *driver) queueBehind(ctx context.Context, r progress, id string, changed <-chan struct{}) error {
	other, err := load(ctx, d.store.Reader, id)
	if err != nil {
		return err
	}
	return d.queue(ctx, r, "waiting for hosts that are in "+nameRollout(other.Rollout, d.team), changed)
}

// queue shows why the rollout waits, or else waits a while.
func (d *driver) queue(ctx context.Context, r progress, reason string, changed <-chan struct{}) error {
	// A rollback keeps the reason for which it is wanted.
	if r.Reason == reason || r.wave().GetRollback() {
		return await(ctx, changed, pollInterval)
	}
	return d.advance(ctx, func(_ *sql.Tx, r progress) error {
		if r.Paused || r.Cancelled {
			return errContended
		}
		r.Queued = true
		r.Reason = reason
		return nil
	})
}

func (p progress) stopWaiting() {
	if p.Queued {
		p.Queued = false
		p.Reason = ""
	}
}
