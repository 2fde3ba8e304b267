package rollout

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// waitingFor begins the reason of a rollout whose hosts are taken.
const waitingFor = "waiting for hosts that are in rollout "

// lineup holds the hosts of a wave, as positions in the roster.
type lineup struct {
	running []int
	// held gives the reason for each host that is left out.
	held map[int]string
	// fence is what the calls to the running hosts carry.
	fence int64
}

func (d *driver) hostsAt(positions []int) []*apiv1.RosterHost {
	hosts := make([]*apiv1.RosterHost, len(positions))
	for i, position := range positions {
		hosts[i] = d.roster.GetHosts()[position]
	}
	return hosts
}

// lineUp chooses the hosts of a new wave. One that is resumed keeps those it had.
func (d *driver) lineUp(ctx context.Context, r progress) (l *lineup, err error) {
	l = &lineup{held: map[int]string{}}
	if r.wave().GetState() == apiv1.WaveState_WAVE_STATE_RUNNING {
		l.running, err = store.Select(ctx, d.store.Reader, scanValue[int], `SELECT position FROM rollout_hosts WHERE rollout_id = $1 AND state = 'running' ORDER BY position`, d.id)
		return l, err
	}
	nodes, err := d.fleet.Held(ctx)
	holds := map[string]string{}
	for _, node := range nodes {
		holds[node.Name] = fmt.Sprintf("held by %s: %s", node.Hold.By, node.Hold.Reason)
	}
	for position, end := r.span(); position < end; position++ {
		switch host := d.roster.GetHosts()[position]; {
		case r.wave().GetRollback() && !host.GetTouched():
		case holds[host.GetName()] != "":
			l.held[position] = holds[host.GetName()]
		default:
			l.running = append(l.running, position)
		}
	}
	return l, err
}

// converge claims the hosts of the current wave, and has a worker take them through the playbooks.
func (d *driver) converge(ctx context.Context, r progress, changed <-chan struct{}) error {
	l, err := d.lineUp(ctx, r)
	if err != nil {
		return err
	}
	hosts := d.hostsAt(l.running)
	if rival, err := d.rival(ctx, d.store.Reader, names(hosts)); err != nil {
		return err
	} else if rival != "" {
		return d.waitFor(ctx, r, rival, changed)
	}
	if err := d.advance(ctx, func(tx *sql.Tx, r progress) error { return d.begin(ctx, tx, r, l) }); err != nil {
		return err
	}
	ending := &apiv1.WorkerReport_Ending{}
	if len(hosts) > 0 {
		if ending, err = d.work(ctx, r, &apiv1.WorkerOrder_Assignment{
			RunId: fmt.Sprintf("%s.%d", d.id, r.CurrentWave), Rollback: r.wave().GetRollback(), Roster: &apiv1.Roster{Hosts: hosts, Nodes: d.roster.GetNodes()},
		}, l); err != nil {
			return err
		}
	}
	return d.advance(ctx, func(tx *sql.Tx, r progress) error { return d.conclude(ctx, tx, r, l, ending) })
}

func (d *driver) waitFor(ctx context.Context, r progress, rival string, changed <-chan struct{}) error {
	// A rollback keeps the reason for which it is wanted.
	if r.Reason == waitingFor+rival || r.wave().GetRollback() {
		return await(ctx, changed, pollInterval)
	}
	return d.advance(ctx, func(_ *sql.Tx, r progress) error {
		if r.Paused || r.Cancelled {
			return errContended
		}
		r.Reason = waitingFor + rival
		return nil
	})
}

func (d *driver) begin(ctx context.Context, tx *sql.Tx, r progress, l *lineup) (err error) {
	wave := r.wave()
	resumed := wave.GetState() == apiv1.WaveState_WAVE_STATE_RUNNING
	if !resumed && (r.Paused || r.Cancelled) {
		return errContended
	}
	if l.fence, err = d.claim(ctx, tx, names(d.hostsAt(l.running))); err != nil {
		return err
	} else if resumed {
		return d.appendLog(ctx, tx, d.id, r.CurrentWave, messageEntry("the wave resumes from its journal"))
	}
	if strings.HasPrefix(r.Reason, waitingFor) {
		r.Reason = ""
	}
	wave.State, wave.Started = apiv1.WaveState_WAVE_STATE_RUNNING, timestamppb.Now()
	wave.Hosts, wave.Held = uint32(len(l.running)+len(l.held)), uint32(len(l.held))
	for position, reason := range l.held {
		if _, err := tx.ExecContext(ctx, `UPDATE rollout_hosts SET state = 'held', message = $3 WHERE rollout_id = $1 AND position = $2`, d.id, position, reason); err != nil {
			return err
		}
	}
	return d.updateHosts(ctx, tx, d.id, `state`, `state = excluded.state`, len(l.running), func(i int) []any { return []any{l.running[i], "running"} })
}

// conclude stores how each host fared, and lets go of the hosts and of the wave's journal.
func (d *driver) conclude(ctx context.Context, tx *sql.Tx, r progress, l *lineup, ending *apiv1.WorkerReport_Ending) error {
	wave, hosts, results := r.wave(), d.hostsAt(l.running), ending.GetResults()
	if len(results) != len(hosts) || len(ending.GetRoster().GetHosts()) != len(hosts) {
		// The worker could not say, so any host may have been touched.
		results = slices.Repeat([]*apiv1.RolloutHost{{State: apiv1.HostState_HOST_STATE_MISSED}}, len(hosts))
		for _, host := range hosts {
			host.Touched = true
		}
	} else {
		for i, reported := range ending.GetRoster().GetHosts() {
			hosts[i].Touched, hosts[i].Owed = reported.GetTouched() || hosts[i].GetTouched(), reported.GetOwed()
		}
	}
	for _, result := range results {
		tally(wave, result, r.Cancelled)
	}
	// The message of a failure that was rescued goes, and that of one which was rolled back stays.
	if err := d.updateHosts(ctx, tx, d.id, `state, updated, owed`, `state = excluded.state, updated = excluded.updated, owed = excluded.owed,
		message = CASE WHEN excluded.state = 'succeeded' THEN '' ELSE rollout_hosts.message END`, len(results), func(i int) []any {
		return []any{l.running[i], Word(results[i].GetState()), results[i].GetUpdated(), store.JSON(&results[i].OwedHandlers)}
	}); err != nil {
		return err
	}
	_, journalErr := tx.ExecContext(ctx, `DELETE FROM rollout_journal WHERE rollout_id = $1 AND wave = $2`, d.id, r.CurrentWave)
	_, claimsErr := tx.ExecContext(ctx, `DELETE FROM claims WHERE rollout_id = $1`, d.id)
	r.converged(ending.GetError())
	return errors.Join(journalErr, claimsErr, d.saveRoster(ctx, tx, d.id, d.roster))
}

func tally(wave *apiv1.Wave, result *apiv1.RolloutHost, cancelled bool) {
	if result.GetUpdated() > 0 {
		wave.Changed++
	}
	switch result.GetState() {
	case apiv1.HostState_HOST_STATE_SUCCEEDED:
		if wave.Succeeded++; wave.GetRollback() {
			result.State = apiv1.HostState_HOST_STATE_ROLLED_BACK
		}
	case apiv1.HostState_HOST_STATE_MISSED:
		// A rollback playbook need not select every host.
		if !cancelled && !wave.GetRollback() {
			wave.Failed++
		}
	case apiv1.HostState_HOST_STATE_UNREACHABLE:
		wave.Failed++
	default:
		result.State = apiv1.HostState_HOST_STATE_FAILED
		wave.Failed++
	}
}
