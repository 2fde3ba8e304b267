package rollout

import (
	"context"
	"database/sql"

	"github.com/musterfleet/muster/controlplane/internal/inventory"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// touched lists the hosts that a rollback is for. Its own plays on localhost run in any case.
func (r *roster) touched() (names []string) {
	for _, host := range r.GetHosts() {
		if host.GetTouched() && !inventory.IsLocal(host.GetName()) {
			names = append(names, host.GetName())
		}
	}
	return names
}

// rollBack has a worker take the touched hosts through the rollback playbook, as a run of its own and in one wave.
func (d *driver) rollBack(ctx context.Context, r progress, changed <-chan struct{}) error {
	chosen, fence, err := d.beginWave(ctx, r, changed)
	if chosen == nil {
		return err
	}
	ending, err := d.work(ctx, workerv1.Job_JOB_ROLLBACK, newLineup(d.roster.Load(), r.CurrentWave, chosen.GetHosts(), fence))
	if err != nil {
		return err
	}
	return d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
		wave, fates := hosts.GetRollback(), ending.GetHosts()
		if len(fates) != len(wave.GetHosts()) {
			fates = unknownFates(wave)
		}
		r.withdrawPrompt()
		if err := d.storeFates(ctx, tx, r, hosts, wave, fates); err != nil {
			return err
		}
		fault := ending.GetError()
		if fault == "" && !ending.GetComplete() && r.wave().GetFailed() == 0 {
			fault = "it stopped before the end of its last play"
		}
		r.rolledBack(fault)
		return nil
	})
}
