package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// mostPlays bounds the size of a rollout's row.
const mostPlays = 1000

var errNoHost = errors.New("the playbooks select no host; see `muster node list`, or name an inventory with -i")

func describePlay(play *workerv1.Play) *apiv1.Play {
	return &apiv1.Play{Name: clip(play.GetName(), 200), Whole: play.GetWhole(), Provisional: play.GetProvisional()}
}

// forecast fills in the plays and waves of a rollout as they are expected to be.
func forecast(r progress, hosts *roster, request *workerv1.PlanRequest) error {
	plays := request.GetPlays()
	if len(plays) > mostPlays {
		return fmt.Errorf("the playbooks have more than the limit of %d plays", mostPlays)
	}
	if err := cmp.Or(checkLabels(r.Policy, plays), checkRollback(request, r.Policy.GetRollbackPlaybook())); err != nil {
		return err
	}
	// Who is left out is decided for good only when each play begins.
	defer func() { hosts.LeftOut = nil }()
	hosts.takeAgain(plays)
	var described []*apiv1.Play
	var all []*apiv1.Wave
	provisional := false
	for i, play := range plays {
		admitted := hosts.admit(play)
		waves, err := hosts.expectWaves(r.Policy, uint32(i), play.GetWhole(), admitted)
		if err != nil {
			return err
		}
		hosts.Plays = append(hosts.Plays, &journalv1.RosterPlay{Hosts: admitted.GetHosts()})
		described = append(described, describePlay(play))
		all = append(all, waves...)
		provisional = provisional || play.GetProvisional()
	}
	if len(all) == 0 && !provisional {
		return errNoHost
	}
	r.Plays = described
	r.Waves = all
	return nil
}

// Plan implements the gRPC service.
func (s *session) Plan(ctx context.Context, request *workerv1.PlanRequest) (*workerv1.PlanResponse, error) {
	reply := &workerv1.PlanResponse{}
	return reply, s.schedule(ctx, func(r progress, _ <-chan struct{}) (done bool, err error) {
		reply.Stop = !r.goesOn()
		if reply.GetStop() || len(r.Plays) > 0 {
			return true, nil
		}
		warnings, refusal := s.driver.tryGates(ctx, r.Policy, request)
		return false, s.driver.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
			if refusal != nil {
				r.halt(refusal.Error())
				return nil
			}
			planned := newRoster(proto.CloneOf(hosts.Roster))
			if err := forecast(r, planned, request); err != nil {
				r.halt(err.Error())
				return nil
			}
			planned.noteUndoable(request.GetRollback())
			planned.Delegates = request.GetDelegates()
			planned.Ungated = request.GetUngated()
			*hosts = *planned
			if err := s.driver.warnOfGates(ctx, tx, r, warnings); err != nil {
				return err
			}
			if err := s.driver.reserve(ctx, tx, r, hosts.mayChange(r)); err != nil {
				return err
			}
			return s.driver.placeHosts(ctx, tx, r, hosts)
		})
	})
}

// BeginPlay implements the gRPC service.
func (s *session) BeginPlay(
	ctx context.Context, request *workerv1.BeginPlayRequest,
) (*workerv1.BeginPlayResponse, error) {
	d := s.driver
	play := request.GetPlay()
	index := play.GetIndex()
	reply := &workerv1.BeginPlayResponse{}
	return reply, s.schedule(ctx, func(r progress, changed <-chan struct{}) (done bool, err error) {
		if int(index) >= len(r.Plays) || index > 0 && !r.Plays[index-1].GetBegun() {
			return false, errOutOfTurn
		}
		from, to := r.wavesOf(index)
		admitted := d.roster.Load().Plays[index]
		// A worker that replays the journal gets the answer that it had.
		past := len(admitted.GetWaves()) > 0 || int(index)+1 < len(r.Plays) && r.Plays[index+1].GetBegun()
		switch {
		case past:
		case !r.goesOn():
			reply.Stop = true
			return true, nil
		case !r.Plays[index].GetBegun() && !r.passed():
			return false, errOutOfTurn
		case !r.Plays[index].GetBegun():
			return false, d.edit(ctx, func(tx *sql.Tx, r progress, hosts *roster) error {
				hosts.Ungated = request.GetUngated()
				return d.beginPlay(ctx, tx, r, hosts, play)
			})
		case len(admitted.GetGather()) == 0:
		case r.Paused || r.awaitsApproval(): // Facts would only go stale meanwhile.
			return false, await(ctx, changed, pollInterval)
		default:
			claimed, err := s.claimToGather(ctx, r, admitted.GetGather(), changed)
			if !claimed {
				return false, err
			}
		}
		reply.Waves = uint32(to - from)
		reply.Rounds = r.inRounds(index)
		reply.Gather = admitted.GetGather()
		reply.LeftOut = map[string]string{}
		for _, name := range admitted.GetLeftOut() {
			reply.LeftOut[name] = d.roster.Load().LeftOut[name]
		}
		return true, nil
	})
}

// passed reports whether every wave of the plays that have begun has passed.
func (p progress) passed() bool {
	return !slices.ContainsFunc(p.Waves, func(wave *apiv1.Wave) bool {
		return p.playOf(wave).GetBegun() && wave.GetState() != apiv1.WaveState_WAVE_STATE_PASSED
	})
}

// ranBefore reports whether a play before this one has had hosts that it could change.
func (p progress) ranBefore(play uint32) bool {
	from, _ := p.wavesOf(play)
	return slices.ContainsFunc(p.Waves[:from], func(wave *apiv1.Wave) bool {
		return p.isGuarded(wave) && !wave.GetRecheck()
	})
}

// beginPlay divides the hosts that a play has turned out to have.
func (d *driver) beginPlay(ctx context.Context, tx *sql.Tx, r progress, hosts *roster, play *workerv1.Play) error {
	if !r.goesOn() {
		return errContended
	}
	index := play.GetIndex()
	expected := hosts.Plays[index].GetHosts()
	// The forecast could not know the hosts of a group that a task has made.
	if r.RetryOf != "" && hosts.closes(play) && r.ranBefore(index) {
		hosts.reopen(slices.DeleteFunc(slices.Clone(play.GetHosts()),
			func(host *workerv1.Host) bool { return hosts.LeftOut[host.GetName()] != "" }))
	}
	admitted := hosts.admit(play)
	waves, err := hosts.expectWaves(r.Policy, index, play.GetWhole(), admitted)
	if err != nil {
		r.halt(err.Error())
		return d.placeHosts(ctx, tx, r, hosts)
	}
	// In a single pass over all its hosts, the play gathers them by itself.
	if play.GetGathers() &&
		(len(waves) > 1 || play.GetSerial() || r.inRounds(index) || len(admitted.GetLeftOut()) > 0) {
		holds, err := d.holds(ctx, d.team)
		if err != nil {
			return err
		}
		all := slices.Concat(admitted.GetHosts(), admitted.GetLeftOut())
		admitted.Gather = slices.DeleteFunc(all, func(name string) bool { return holds[name] != "" })
	}
	hosts.Plays[index] = admitted
	r.beginPlay(index, describePlay(play), waves)
	r.askAfterFailedGate(hosts.GetEarlier())
	r.askForUnapproved(hosts, index)
	if hosts.allHeld(admitted) {
		r.halt(allHeld(r.Plays[index]))
	}
	if err := d.releaseClaims(ctx, tx); err != nil || slices.Equal(expected, admitted.GetHosts()) {
		return err
	}
	if err := d.reserve(ctx, tx, r, hosts.mayChange(r)); err != nil {
		return err
	}
	if err := d.placeHosts(ctx, tx, r, hosts); err != nil {
		return err
	}
	return d.moveHosts(ctx, tx, hosts, admitted.GetHosts(), "succeeded", "pending")
}

// allHeld is why a run stops: later plays may build on this one.
func allHeld(play *apiv1.Play) string {
	return fmt.Sprintf("every host of the play %q is held", play.GetName())
}

// claimToGather takes the hosts for as long as their facts are read, so that no other rollout is changing them.
func (s *session) claimToGather(
	ctx context.Context, r progress, names []string, changed <-chan struct{},
) (claimed bool, err error) {
	d := s.driver
	if due, err := d.awaitTurn(ctx, r, changed); !due {
		return false, err
	}
	if free, err := d.awaitFree(ctx, r, names, changed); !free {
		return false, err
	}
	var fence int64
	err = d.advance(ctx, func(tx *sql.Tx, r progress) (err error) {
		if r.Paused || !r.goesOn() {
			return errContended
		}
		fence, err = d.claim(ctx, tx, names)
		r.stopWaiting()
		if wave := r.wave(); wave.GetState() == apiv1.WaveState_WAVE_STATE_PENDING {
			wave.Started = timestamppb.Now()
		}
		return err
	})
	if err == nil {
		s.setWaveHosts(r.CurrentWave, names, fence)
	}
	return err == nil, err
}
