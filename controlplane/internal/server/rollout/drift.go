package rollout

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// This file keeps the table drift. It has a row for each host and each thing that a why-run has checked it against:
// a template, a schedule, or some playbooks. Only another run of the same thing changes that row.

// These conditions compare a row of drift with a rollout r.
const (
	sameTemplate = `r.team = drift.team AND r.template = drift.template`
	// covers holds if r has run all the tasks that the row is about. A row from schema 5 knows only its template.
	covers = sameTemplate + ` AND (drift.template <> '' AND drift.playbooks = ''
		OR r.playbooks = drift.playbooks AND r.part IN ('', drift.part))`
	// sameCheck holds for a template even if it has been edited, since nothing would check its old tasks again.
	sameCheck = sameTemplate + ` AND (r.template <> '' OR r.playbooks = drift.playbooks AND r.part = drift.part)`
	// owns holds if r is a why-run of just what the row is about.
	owns = `r.schedule_id = drift.schedule_id AND (r.schedule_id <> '' OR ` + sameCheck + `)`
	// outdates leaves the rows of a schedule to that schedule.
	outdates = owns + ` OR drift.schedule_id = '' AND ` + covers
)

// liveDrift leaves out the rows of a schedule or a template that has been deleted.
const liveDrift = `(drift.schedule_id = '' OR drift.schedule_id IN (SELECT id FROM schedules))
	AND (drift.template = '' OR EXISTS (
		SELECT 1 FROM definitions d WHERE d.team = drift.team AND d.kind = 'template' AND d.name = drift.template))`

// hostsWhere begins a subquery for some hosts of the rollout $1.
const hostsWhere = `SELECT substr(name, 1, 253) FROM rollout_hosts WHERE rollout_id = $1 AND `

const longestSource = 500

// whenRollout makes a condition on r into one on the rollout $1.
func whenRollout(condition string) string {
	return `EXISTS (SELECT 1 FROM rollouts r WHERE r.id = $1 AND (` + condition + `))`
}

// driftSource says what a rollout runs.
func driftSource(options *apiv1.RunOptions) (playbooks, part string) {
	var flags []string
	if tags := options.GetTags(); len(tags) > 0 && !slices.Equal(tags, []string{"all"}) {
		flags = append(flags, "--tags "+strings.Join(slices.Sorted(slices.Values(tags)), ","))
	}
	if tags := options.GetSkipTags(); len(tags) > 0 {
		flags = append(flags, "--skip-tags "+strings.Join(slices.Sorted(slices.Values(tags)), ","))
	}
	if task := options.GetStartAtTask(); task != "" {
		flags = append(flags, "--start-at-task "+task)
	}
	return abridge(strings.Join(options.GetPlaybooks(), " ")), abridge(strings.Join(flags, " "))
}

// abridge keeps long texts apart that begin alike.
func abridge(text string) string {
	short := clip(text, longestSource)
	if short == text {
		return text
	}
	return fmt.Sprintf("%s… %.4x", short, sha256.Sum256([]byte(text)))
}

// recordDrift notes what a why-run that has ended found, or what a real run has repaired.
func recordDrift(ctx context.Context, tx *sql.Tx, r progress) error {
	if !r.Predicted {
		return repairDrift(ctx, tx, r.Id, "")
	}
	if r.Hosts == 0 || r.ScheduleId != "" && r.State == apiv1.RolloutState_ROLLOUT_STATE_CANCELLED {
		return nil
	}
	tried := `state NOT IN ('missed', 'held')`
	if r.ScheduleId != "" { // It accounts for every host.
		tried = `TRUE`
	}
	// A check that failed before it found anything does not clear the drift that is known.
	statements := []string{
		`DELETE FROM drift WHERE host IN (` + hostsWhere + `(state = 'succeeded' OR updated > 0) AND ` + tried + `)
			AND ` + whenRollout(outdates),
		`DELETE FROM drift WHERE resources = 0 AND host IN (` + hostsWhere + tried + `) AND ` + whenRollout(owns),
		`INSERT INTO drift (host, team, template, playbooks, part, schedule_id, rollout_id, checked_at, state, resources)
		SELECT substr(h.name, 1, 253), r.team, r.template, r.playbooks, r.part, r.schedule_id, r.id, r.finished_at,
			h.state, h.updated
		FROM rollouts r, (SELECT name, state, updated FROM rollout_hosts WHERE rollout_id = $1 AND ` + tried + `) h
		WHERE r.id = $1 AND r.template || r.playbooks || r.schedule_id <> ''
			AND (r.template = '' OR EXISTS (
				SELECT 1 FROM definitions d WHERE d.team = r.team AND d.kind = 'template' AND d.name = r.template))
			AND NOT EXISTS (SELECT 1 FROM drift WHERE host = substr(h.name, 1, 253) AND ` + owns + `)`,
	}
	if r.listsAllHosts() {
		statements = append(statements,
			`DELETE FROM drift WHERE host NOT IN (`+hostsWhere+`TRUE) AND `+whenRollout(owns))
	}
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement, r.Id); err != nil {
			return err
		}
	}
	return repeatRepairs(ctx, tx, r)
}

// listsAllHosts reports whether a host that the why-run lacks no longer belongs to its schedule or template.
func (p progress) listsAllHosts() bool {
	whole := p.RetryOf == "" && p.State == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED
	return p.ScheduleId != "" || p.Launch != nil && whole
}

// repairDrift clears the drift of the hosts that a real run got through. FoundBy, if set, keeps it to one why-run's.
// A run that has changed nothing on a host has only found it converged.
func repairDrift(ctx context.Context, tx *sql.Tx, id, foundBy string) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE drift SET repaired = CASE WHEN resources > 0 AND host IN (`+hostsWhere+`updated > 0) THEN 1 ELSE 0 END,
			resources = 0, state = 'succeeded', rollout_id = $1, checked_at = (SELECT finished_at FROM rollouts WHERE id = $1)
		WHERE (resources > 0 OR state <> 'succeeded') AND $2 IN ('', rollout_id)
			AND host IN (`+hostsWhere+`state = 'succeeded') AND `+whenRollout(covers), id, foundBy)
	return err
}

// repeatRepairs keeps a slow why-run from bringing back the drift that a real run has repaired meanwhile.
func repeatRepairs(ctx context.Context, tx *sql.Tx, r progress) error {
	if len(r.Waves) == 0 || r.Waves[0].GetStarted() == nil {
		return nil
	}
	// Only a real run has a turn.
	meanwhile, err := store.Select(ctx, tx, store.ScanValue[string],
		`SELECT id FROM rollouts WHERE finished_at > $1 AND turn > 0 AND team = $2 AND template = $3`,
		store.At(r.Waves[0].GetStarted().AsTime()), r.Team, r.Launch.GetTemplate())
	if err != nil {
		return err
	}
	for _, id := range meanwhile {
		if err := repairDrift(ctx, tx, id, r.Id); err != nil {
			return err
		}
	}
	return nil
}

// DropDrift deletes that of a template, so that a later one of the same name does not inherit it.
func DropDrift(ctx context.Context, tx *sql.Tx, team, template string) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM drift WHERE team = $1 AND template = $2`, team, template)
	return err
}

// pruneDrift lets what was found by hand go with its rollout, since nothing may ever check it again.
func (m *Manager) pruneDrift(ctx context.Context, before time.Time) error {
	_, err := m.store.DB.ExecContext(ctx,
		`DELETE FROM drift WHERE NOT (`+liveDrift+`) OR schedule_id = '' AND template = '' AND checked_at < $1`,
		store.At(before))
	return err
}

// selectDrift takes the caller's team as $1.
const selectDrift = `
	SELECT host, team, template, CASE WHEN template = '' THEN trim(playbooks || ' ' || part) ELSE '' END,
		schedule_id, rollout_id, checked_at, state, resources, repaired = 1
	FROM drift WHERE $1 IN ('', team) AND ` + liveDrift

const driftOrder = ` ORDER BY host, team, template, playbooks, part, schedule_id`

func scanDrift(row store.Row) (*apiv1.Drift, error) {
	var d apiv1.Drift
	var checked store.Time
	var state string
	err := row.Scan(&d.Host, &d.Team, &d.Template, &d.Playbooks, &d.ScheduleId, &d.RolloutId, &checked, &state,
		&d.Resources, &d.Repaired)
	d.Checked = checked.Proto()
	d.State = hostState(state)
	return &d, err
}

// ListDrift implements the gRPC service.
func (s Service) ListDrift(ctx context.Context, request *apiv1.ListDriftRequest) (*apiv1.ListDriftResponse, error) {
	drift, err := store.Select(ctx, s.store.Reader, scanDrift, selectDrift+driftOrder+` LIMIT $2 OFFSET $3`,
		authz.TeamOf(ctx), PageRows, request.GetOffset())
	return &apiv1.ListDriftResponse{Drift: drift}, err
}
