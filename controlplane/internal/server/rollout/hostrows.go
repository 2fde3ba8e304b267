package rollout

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// This file keeps the table rollout_hosts, which has one row for each host, whatever plays it is in.

func hostState(word string) apiv1.HostState {
	return apiv1.HostState(apiv1.HostState_value["HOST_STATE_"+strings.ToUpper(word)])
}

// updateHosts is an UPDATE of many rows of rollout_hosts, written as an insert so that they travel together.
// Row gives a position and then the columns, and set finds those under the name excluded.
func (m *Manager) updateHosts(
	ctx context.Context, tx *sql.Tx, id, columns, set string, count int, row func(i int) []any,
) error {
	table := `rollout_hosts (rollout_id, name, position, wave, ` + columns + `)`
	return m.store.InsertEach(ctx, tx, table, `ON CONFLICT (rollout_id, position) DO UPDATE SET `+set, count,
		func(i int) []any { return append([]any{id, ""}, row(i)...) })
}

// placeHosts gives a row to each host that lacks one, and tells each that no wave has taken which will.
func (d *driver) placeHosts(ctx context.Context, tx *sql.Tx, r progress, hosts *roster) error {
	first := hosts.firstWaves(r)
	var unreached []int
	for position, host := range hosts.GetHosts() {
		if !host.GetReached() {
			unreached = append(unreached, position)
		}
	}
	r.Hosts = uint32(len(hosts.GetHosts()))
	return d.store.InsertEach(ctx, tx, `rollout_hosts (rollout_id, position, wave, name, state)`,
		`ON CONFLICT (rollout_id, position) DO UPDATE SET wave = excluded.wave`, len(unreached), func(i int) []any {
			host := hosts.Hosts[unreached[i]]
			wave, expected := first[host.GetName()]
			if !expected {
				wave = int(r.CurrentWave)
			}
			return []any{d.id, unreached[i], wave, host.GetShown(), "pending"}
		})
}

// countPending counts the hosts that were expected in a wave, and that it has not taken.
func (d *driver) countPending(ctx context.Context, tx *sql.Tx, wave uint32) (int, error) {
	return store.ScanValue[int](tx.QueryRowContext(ctx,
		`SELECT count(*) FROM rollout_hosts WHERE rollout_id = $1 AND wave = $2 AND state = 'pending'`, d.id, wave))
}

// moveHosts changes the state of those among the named hosts that are in the state from.
func (d *driver) moveHosts(ctx context.Context, tx *sql.Tx, hosts *roster, names []string, from, to string) error {
	return d.updateHosts(ctx, tx, d.id, `state`, `state = excluded.state WHERE rollout_hosts.state = '`+from+`'`,
		len(names), func(i int) []any { return []any{hosts.positions[names[i]], 0, to} })
}

// enterHosts moves hosts into the current wave. Message gives the reason for one that is held.
func (d *driver) enterHosts(
	ctx context.Context,
	tx *sql.Tx,
	r progress,
	hosts *roster,
	names []string,
	state string,
	message func(name string) string,
) error {
	const set = `wave = excluded.wave, state = excluded.state,
		message = CASE WHEN '' IN (rollout_hosts.message, excluded.message) THEN rollout_hosts.message || excluded.message
			ELSE rollout_hosts.message || '; then ' || excluded.message END`
	for _, name := range names {
		hosts.host(name).Reached = true
	}
	return d.updateHosts(ctx, tx, d.id, `state, message`, set, len(names),
		func(i int) []any { return []any{hosts.positions[names[i]], r.CurrentWave, state, message(names[i])} })
}

// unknownFates stands in for the report of a worker that was lost.
func unknownFates(wave *journalv1.RosterWave) []*workerv1.HostReport {
	fates := make([]*workerv1.HostReport, len(wave.GetHosts()))
	for i, name := range wave.GetHosts() {
		fates[i] = &workerv1.HostReport{Called: true, Touched: true, Owed: wave.GetOwed()[name].GetNames()}
	}
	return fates
}

// storeFates stores how each host of the current wave has fared, and what it is owed.
func (d *driver) storeFates(
	ctx context.Context,
	tx *sql.Tx,
	r progress,
	hosts *roster,
	wave *journalv1.RosterWave,
	fates []*workerv1.HostReport,
) error {
	var later map[string]bool
	if !r.wave().GetRollback() {
		later = hosts.inPlaysAfter(r.wave().GetPlay())
	}
	states := make([]apiv1.HostState, len(fates))
	for i, name := range wave.GetHosts() {
		fate := fates[i]
		host := hosts.host(name)
		states[i] = r.tally(fate, later[name])
		host.Touched = host.GetTouched() || fate.GetTouched()
		hosts.touchDelegates(fate.GetTouchedDelegates())
		if fate.GetFate() != workerv1.HostFate_HOST_FATE_PASSED_OVER {
			host.Finished = fate.GetFate() == workerv1.HostFate_HOST_FATE_FINISHED
		}
		if fate.GetCalled() {
			wave.Called = append(wave.Called, name)
		}
	}
	// The message of a failure that was rescued goes, and that of one which was rolled back stays.
	const set = `state = excluded.state, owed = excluded.owed, updated = rollout_hosts.updated + excluded.updated,
		message = CASE WHEN excluded.state IN ('succeeded', 'pending') THEN '' ELSE rollout_hosts.message END`
	err := d.updateHosts(ctx, tx, d.id, `state, updated, owed`, set, len(fates), func(i int) []any {
		shown := fates[i].GetShownOwed()
		return []any{
			hosts.positions[wave.GetHosts()[i]], 0, EnumName(states[i]), fates[i].GetUpdated(), store.JSON(&shown),
		}
	})
	if err != nil || r.Predicted {
		return err
	}
	for i, name := range wave.GetHosts() {
		if owed := fates[i].GetOwed(); !slices.Equal(owed, wave.GetOwed()[name].GetNames()) {
			if err := d.saveOwed(ctx, tx, d.teamsKey(name), owed); err != nil {
				return err
			}
		}
	}
	return nil
}

// tally counts a host in the current wave, and returns its state. Expected says whether a later play is to have it.
func (p progress) tally(fate *workerv1.HostReport, expected bool) apiv1.HostState {
	wave := p.wave()
	if fate.GetUpdated() > 0 {
		wave.Changed++
	}
	switch fate.GetFate() {
	case workerv1.HostFate_HOST_FATE_FINISHED:
		p.countFinished(fate)
		if fate.GetLost() {
			return apiv1.HostState_HOST_STATE_UNREACHABLE
		}
		if wave.GetRollback() {
			return apiv1.HostState_HOST_STATE_ROLLED_BACK
		}
		if expected {
			return apiv1.HostState_HOST_STATE_PENDING
		}
		return apiv1.HostState_HOST_STATE_SUCCEEDED
	case workerv1.HostFate_HOST_FATE_FAILED:
		wave.Failed++
		return apiv1.HostState_HOST_STATE_FAILED
	case workerv1.HostFate_HOST_FATE_UNREACHABLE:
		wave.Failed++
		return apiv1.HostState_HOST_STATE_UNREACHABLE
	case workerv1.HostFate_HOST_FATE_PASSED_OVER:
		if !wave.GetRollback() {
			return apiv1.HostState_HOST_STATE_PENDING
		}
	}
	if !p.Cancelled && !wave.GetTimedOut() {
		wave.Failed++
	}
	return apiv1.HostState_HOST_STATE_MISSED
}

// settleHosts corrects the rows that were set by a forecast of the later plays.
func (d *driver) settleHosts(
	ctx context.Context, tx *sql.Tx, r progress, hosts *roster, ending *workerv1.EndRequest,
) error {
	if ending.GetComplete() {
		var through []string
		for _, host := range hosts.GetHosts() {
			if host.GetFinished() {
				through = append(through, host.GetName())
			}
		}
		// With one play, only a host that was passed over is pending.
		if len(r.Plays) == 1 {
			return nil
		}
		return d.moveHosts(ctx, tx, hosts, through, "pending", "succeeded")
	}
	var unreached []string
	for _, host := range ending.GetUnreached() {
		if hosts.host(host.GetName()) != nil || !hosts.isDone(host.GetName()) {
			hosts.addHost(host)
			unreached = append(unreached, host.GetName())
		}
	}
	if err := d.placeHosts(ctx, tx, r, hosts); err != nil {
		return err
	}
	return d.moveHosts(ctx, tx, hosts, unreached, "succeeded", "missed")
}
