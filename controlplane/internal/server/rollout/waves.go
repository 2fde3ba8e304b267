package rollout

import (
	"context"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// waveAt returns the index of a wave of a play that has begun.
func (p progress) waveAt(play, number uint32) (uint32, error) {
	if int(play) >= len(p.Plays) || !p.Plays[play].GetBegun() {
		return 0, errOutOfTurn
	}
	from, to := p.wavesOf(play)
	if int(number) >= to-from {
		return 0, errOutOfTurn
	}
	return uint32(from) + number, nil
}

// BeginWave implements the gRPC service.
func (s *session) BeginWave(
	ctx context.Context, request *workerv1.BeginWaveRequest,
) (*workerv1.BeginWaveResponse, error) {
	d := s.driver
	reply := &workerv1.BeginWaveResponse{}
	if err := s.dropClaimsToGather(ctx); err != nil {
		return nil, err
	}
	return reply, s.schedule(ctx, func(r progress, changed <-chan struct{}) (done bool, err error) {
		index, err := r.waveAt(request.GetPlay(), request.GetNumber())
		if err != nil {
			return false, err
		}
		state := r.Waves[index].GetState()
		switch {
		case state == apiv1.WaveState_WAVE_STATE_PENDING && !r.goesOn():
			reply.Stop = true
			return true, nil
		case state == apiv1.WaveState_WAVE_STATE_PENDING && index != r.CurrentWave:
			return false, errOutOfTurn
		case state == apiv1.WaveState_WAVE_STATE_PENDING && (r.Paused || r.awaitsApproval()):
			return false, await(ctx, changed, pollInterval)
		case state == apiv1.WaveState_WAVE_STATE_PENDING || state == apiv1.WaveState_WAVE_STATE_RUNNING:
			begun, fence, err := d.beginWave(ctx, r, changed)
			if begun == nil {
				return false, err
			}
			s.setWaveHosts(index, begun.GetHosts(), fence)
			// Beginning it may have changed how many follow.
			r, err = load(ctx, d.store.Reader, d.id)
			if err != nil {
				return false, err
			}
		}
		reply.Wave = d.roster.Load().Plays[request.GetPlay()].GetWaves()[request.GetNumber()]
		from, to := r.wavesOf(request.GetPlay())
		reply.Waves = uint32(to - from)
		return true, nil
	})
}

// dropClaimsToGather lets go of the play's other hosts before a wave waits for anything.
func (s *session) dropClaimsToGather(ctx context.Context) error {
	if s.waveHosts.Load().empty() {
		return nil
	}
	d := s.driver
	s.setWaveHosts(s.waveHosts.Load().wave, nil, 0)
	return s.schedule(ctx, func(progress, <-chan struct{}) (bool, error) {
		return true, d.advance(ctx, func(tx *sql.Tx, _ progress) error { return d.releaseClaims(ctx, tx) })
	})
}

// holds gives the reason for each of a team's nodes that is held.
func (m *Manager) holds(ctx context.Context, team string) (map[string]string, error) {
	nodes, err := m.fleet.Held(ctx, team)
	reasons := map[string]string{}
	for _, node := range nodes {
		reasons[node.Name] = fmt.Sprintf("held by %s: %s", node.Hold.By, node.Hold.Reason)
	}
	return reasons, err
}

// beginWave claims the hosts of the current wave: new ones, or those that it has if it is resumed.
// It returns nil if they are not to be had yet. Calls to them must carry the fence.
func (d *driver) beginWave(
	ctx context.Context, r progress, changed <-chan struct{},
) (chosen *journalv1.RosterWave, fence int64, err error) {
	if r.wave().GetState() == apiv1.WaveState_WAVE_STATE_RUNNING {
		chosen = d.roster.Load().currentWave(r)
		err = d.advance(ctx, func(tx *sql.Tx, r progress) (err error) {
			fence, err = d.claim(ctx, tx, chosen.GetHosts())
			if err != nil {
				return err
			}
			r.startClock() // Nobody could work on it while the server was down.
			return d.appendLog(ctx, tx, d.id, r.CurrentWave, messageEntry("the wave resumes from its journal"))
		})
	} else {
		chosen, fence, err = d.beginNewWave(ctx, r, changed)
	}
	if err != nil {
		return nil, 0, err
	}
	return chosen, fence, nil
}

func (d *driver) beginNewWave(
	ctx context.Context, r progress, changed <-chan struct{},
) (chosen *journalv1.RosterWave, fence int64, err error) {
	if due, err := d.awaitTurn(ctx, r, changed); !due {
		return nil, 0, err
	}
	holds, err := d.holds(ctx, d.team)
	if err != nil {
		return nil, 0, err
	}
	chosen, later, err := chooseHosts(r, d.roster.Load(), d.availability(d.roster.Load(), holds))
	if err != nil {
		return nil, 0, workerLost{err}
	}
	if owed := r.owedApproval(d.roster.Load().GetEarlier(), chosen); owed != "" {
		return nil, 0, d.advance(ctx, func(_ *sql.Tx, r progress) error {
			r.oweApproval(owed)
			return nil
		})
	}
	if free, err := d.awaitFree(ctx, r, chosen.GetHosts(), changed); !free {
		return nil, 0, err
	}
	err = d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) (err error) {
		if r.Paused || r.Cancelled {
			return errContended
		}
		fence, err = d.claim(ctx, tx, chosen.GetHosts())
		if err != nil {
			return err
		}
		chosen.Owed, err = d.loadOwed(ctx, tx, d.teamsKey, chosen.GetHosts())
		if err != nil {
			return err
		}
		r.beginWave(len(chosen.GetHosts()), len(chosen.GetHeld()))
		hosts.addWave(r.wave(), chosen)
		if len(chosen.GetRounds()) > 0 {
			chosen.MostFailures = uint32(r.failuresLeft())
		}
		if r.wave().GetRecheck() { // Gates look at how its hosts were before the change.
			r.wave().Started = hosts.GetEarlier().GetUnprovenSince()
		}
		if err := d.enterHosts(ctx, tx, r, hosts, chosen.GetHeld(), "held",
			func(name string) string { return holds[name] }); err != nil {
			return err
		}
		if err := d.enterHosts(ctx, tx, r, hosts, chosen.GetHosts(), "running",
			func(string) string { return "" }); err != nil {
			return err
		}
		return d.updateForecast(ctx, tx, r, hosts, later)
	})
	return chosen, fence, err
}

func (p progress) beginWave(running, held int) {
	p.stopWaiting()
	p.startClock()
	wave := p.wave()
	wave.State = apiv1.WaveState_WAVE_STATE_RUNNING
	wave.Started = timestamppb.Now()
	wave.Hosts = uint32(running + held)
	wave.Held = uint32(held)
	if wave.GetApprovedBy() == "" && p.Policy.GetApproval() != apiv1.Approval_APPROVAL_UNSPECIFIED {
		wave.ApprovedBy = p.playOf(wave).GetRestApprovedBy()
	}
}

func (r *roster) addWave(wave *apiv1.Wave, chosen *journalv1.RosterWave) {
	if wave.GetRollback() {
		r.Rollback = chosen
		return
	}
	play := r.Plays[wave.GetPlay()]
	play.Waves = append(play.Waves, chosen)
	for _, name := range chosen.GetHeld() {
		r.leaveOut(name, worker.ReasonHeld)
	}
}

// EndWave implements the gRPC service.
func (s *session) EndWave(ctx context.Context, request *workerv1.EndWaveRequest) (*workerv1.EndWaveResponse, error) {
	d := s.driver
	reply := &workerv1.EndWaveResponse{}
	s.setWaveHosts(s.waveHosts.Load().wave, nil, 0)
	return reply, s.schedule(ctx, func(r progress, changed <-chan struct{}) (done bool, err error) {
		index, err := r.waveAt(request.GetPlay(), request.GetNumber())
		if err != nil {
			return false, err
		}
		state := r.Waves[index].GetState()
		switch {
		case state == apiv1.WaveState_WAVE_STATE_PENDING:
			return false, errOutOfTurn
		case state == apiv1.WaveState_WAVE_STATE_RUNNING:
			return false, d.edit(ctx,
				func(tx *sql.Tx, r progress, hosts *roster) error { return d.endWave(ctx, tx, r, hosts, request) })
		case state == apiv1.WaveState_WAVE_STATE_PASSED:
			return true, nil
		case !r.goesOn():
			reply.Stop = true
			return true, nil
		case r.Paused:
			return false, await(ctx, changed, pollInterval)
		}
		return false, d.soak(ctx, r, changed)
	})
}

// endWave stores how each host fared, and lets go of the hosts.
func (d *driver) endWave(
	ctx context.Context, tx *sql.Tx, r progress, hosts *roster, report *workerv1.EndWaveRequest,
) error {
	wave := hosts.currentWave(r)
	if len(report.GetHosts()) != len(wave.GetHosts()) {
		return errOutOfTurn
	}
	r.withdrawPrompt()
	if err := d.storeFates(ctx, tx, r, hosts, wave, report.GetHosts()); err != nil {
		return err
	}
	hosts.Ungated = report.GetUngated()
	proto.Merge(hosts.Roster, &journalv1.Roster{RanOnce: report.GetRanOnce()})
	hosts.judgeWave(r, report.GetHosts())
	if r.wave().GetNoCanary() && r.wave().GetSucceeded() > 0 {
		if err := d.replaceCanary(ctx, tx, r, hosts); err != nil {
			return err
		}
	}
	if report.GetLast() {
		r.dropRestOfPlay()
		if err := d.placeHosts(ctx, tx, r, hosts); err != nil {
			return err
		}
	}
	halt := clip(report.GetHalt(), longestReason)
	if halt == "" && hosts.allHeld(hosts.Plays[r.wave().GetPlay()]) {
		halt = allHeld(r.playOf(r.wave()))
	}
	r.waveTasksEnded(halt)
	return d.releaseClaims(ctx, tx)
}
