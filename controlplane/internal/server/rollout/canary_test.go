package rollout

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const finished = workerv1.HostFate_HOST_FATE_FINISHED

var (
	tried   = &workerv1.HostReport{Fate: finished, Called: true, Tried: true}
	untried = &workerv1.HostReport{Fate: finished, Called: true}
	away    = &workerv1.HostReport{Fate: finished, Lost: true}
)

// zoned is a rollout of one play, whose hosts are in zones of two.
type zoned struct {
	progress
	hosts *roster
}

func newZoned(t *testing.T, policy *apiv1.RolloutPolicy, count int) zoned {
	t.Helper()
	play := playOn(count, false)
	for i, host := range play.GetHosts() {
		host.Labels = map[string]string{"zone": fmt.Sprint(i / 2)}
	}
	hosts := newRoster(&journalv1.Roster{})
	hosts.Plays = []*journalv1.RosterPlay{hosts.admit(play)}
	return zoned{plannedPlays(t, policy, play), hosts}
}

// run takes the next wave through its tasks, in which all its hosts fare alike, and returns how many it has had.
func (z zoned) run(t *testing.T, fate *workerv1.HostReport) int {
	t.Helper()
	chosen, later, err := chooseHosts(z.progress, z.hosts, allReady)
	if err != nil {
		t.Fatal(err)
	}
	z.beginWave(len(chosen.GetHosts()), 0)
	z.hosts.addWave(z.wave(), chosen)
	z.expectAfter(later)
	var fates []*workerv1.HostReport
	for range chosen.GetHosts() {
		z.tally(fate, false)
		fates = append(fates, fate)
	}
	z.hosts.judgeWave(z.progress, fates)
	z.waveTasksEnded("")
	return len(fates)
}

func TestAZoneThatIsWhollyAwayDoesNotPass(t *testing.T) {
	z := newZoned(t, &apiv1.RolloutPolicy{Waves: []string{"1", "100%"}, By: "zone"}, 6)
	z.run(t, tried)
	z.run(t, away)
	if !z.goesOn() || z.Waves[1].GetExcused() != 1 {
		t.Fatalf("the last host of a zone may be away: %v", z.Rollout)
	}
	z.run(t, away)
	if z.goesOn() {
		t.Error("the run goes on")
	}
	wantReason(t, z.progress, "no host of wave 3 came through its tasks")
}

func TestAWaveWithoutACanarySoaksIfAHostMayHoldTheRelease(t *testing.T) {
	policy := &apiv1.RolloutPolicy{Waves: []string{"1", "100%"}}
	leftEarly := newZoned(t, policy, 2)
	leftEarly.run(t, &workerv1.HostReport{Fate: finished, Touched: true})
	retried := newZoned(t, policy, 2)
	retried.hosts.Earlier = &journalv1.EarlierAttempts{Touched: retried.hosts.GetHosts()}
	retried.run(t, &workerv1.HostReport{Fate: finished})
	for _, z := range []zoned{leftEarly, retried} {
		if first := z.Waves[0]; !first.GetNoCanary() || idle(first) {
			t.Errorf("got %v", first)
		}
	}
}

func TestACanaryThatNoGateJudgesPausesAPlayThatHasHostsWhichOneDoes(t *testing.T) {
	for ungated, pauses := range map[int]bool{0: false, 1: true, 2: false} {
		z := newZoned(t, &apiv1.RolloutPolicy{Waves: []string{"1", "100%"}}, 2)
		z.hosts.Ungated = z.hosts.Plays[0].GetHosts()[:ungated]
		z.run(t, tried)
		if z.Paused != pauses {
			t.Errorf("with %d hosts outside the gates: %v", ungated, z.Rollout)
		}
	}
}

func TestACanaryThatTriedNothingGivesItsPlaceToTheNext(t *testing.T) {
	z := newZoned(t, &apiv1.RolloutPolicy{
		Waves:    []string{"1", "100%"},
		Soak:     durationpb.New(time.Hour),
		Approval: apiv1.Approval_APPROVAL_ANYONE,
	}, 5)
	z.run(t, untried)
	wantState(t, z.progress, "running", 1)
	if size := z.run(t, tried); size != 1 {
		t.Errorf("the second canary had %d hosts", size)
	}
	wantState(t, z.progress, "soaking", 1)
	z.pass()
	wantState(t, z.progress, "awaiting_approval", 2)
}

func TestAPlayThatSkipsEveryHostHasFewWaves(t *testing.T) {
	z := newZoned(t, &apiv1.RolloutPolicy{Waves: []string{"1", "100%"}}, 1200)
	for left := 1200; left > 0; {
		left -= z.run(t, untried)
	}
	if len(z.Waves) != 110 {
		t.Errorf("it had %d", len(z.Waves))
	}
}
