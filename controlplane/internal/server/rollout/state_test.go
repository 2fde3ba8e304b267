package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// playOn describes a play with so many hosts.
func playOn(hosts int, whole bool) *workerv1.Play {
	play := &workerv1.Play{Whole: whole}
	for i := range hosts {
		play.Hosts = append(play.Hosts, &workerv1.Host{Name: fmt.Sprint("h", i)})
	}
	return play
}

// plannedPlays returns a rollout whose first play has begun.
func plannedPlays(t *testing.T, given *apiv1.RolloutPolicy, plays ...*workerv1.Play) progress {
	t.Helper()
	policy, err := completePolicy(given)
	if err != nil {
		t.Fatal(err)
	}
	p := progress{&apiv1.Rollout{Policy: policy}}
	hosts := newRoster(&journalv1.Roster{})
	if err := forecast(p, hosts, &workerv1.PlanRequest{Plays: plays, Rollback: plays}); err != nil {
		t.Fatal(err)
	}
	p.Hosts = uint32(len(hosts.GetHosts()))
	beginAsForecast(p, 0)
	return p
}

func planned(t *testing.T, given *apiv1.RolloutPolicy, hosts int) progress {
	t.Helper()
	return plannedPlays(t, given, playOn(hosts, false))
}

func beginAsForecast(p progress, play uint32) {
	from, to := p.wavesOf(play)
	p.beginPlay(play, p.Plays[play], slices.Clone(p.Waves[from:to]))
}

// runWave takes the current wave through its tasks, in which so many hosts fail.
func runWave(p progress, failed uint32) {
	p.beginWave(int(p.wave().GetHosts()), 0)
	p.wave().Failed = failed
	p.wave().Succeeded = p.wave().GetHosts() - failed
	p.waveTasksEnded("")
}

func wantState(t *testing.T, p progress, state string, wave uint32) {
	t.Helper()
	p.derive()
	if EnumName(p.State) != state || p.CurrentWave != wave {
		t.Fatalf("want %s in wave %d, got %v", state, wave, p.Rollout)
	}
}

func TestWavesAreSizedLikeSerial(t *testing.T) {
	for _, c := range []struct {
		waves string
		hosts int
		want  string
	}{
		{"1, 5%, 25%, 100%", 100, "[1 5 25 69]"}, {"1,5%,25%,100%", 3, "[1 1 1]"}, {"2", 5, "[2 2 1]"}, {"12.5%,100%", 16, "[2 14]"}, {"9", 2, "[2]"},
	} {
		var sizes []uint32
		for _, wave := range planned(t, &apiv1.RolloutPolicy{Waves: strings.Split(c.waves, ",")}, c.hosts).Waves {
			sizes = append(sizes, wave.GetHosts())
		}
		if fmt.Sprint(sizes) != c.want {
			t.Errorf("%s of %d: want %s, got %v", c.waves, c.hosts, c.want, sizes)
		}
	}
}

func TestWavesHoldEveryHostOnceOrAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.StringMatching(`-?([0-9]{1,3}(\.5)?|NaN|Inf|1e30|)%?`), 1, 4).Draw(t, "sizes")
		policy, err := completePolicy(&apiv1.RolloutPolicy{Waves: sizes})
		if err != nil {
			return
		}
		left := rapid.IntRange(1, placement.MostWaves).Draw(t, "hosts")
		waves, err := placement.Of(policy).Divide(make([]placement.Host, left), placement.Past{})
		for _, wave := range waves {
			left -= len(wave.Hosts)
			if len(wave.Hosts) == 0 {
				t.Fatal("a wave is empty")
			}
		}
		if err != nil || left != 0 {
			t.Fatalf("%d hosts are left: %v", left, err)
		}
	})
}

func gated(failures uint32) *apiv1.RolloutPolicy {
	return &apiv1.RolloutPolicy{
		Waves: []string{
			"1",
		},
		Gates:            []*apiv1.Gate{{Query: "up", Comparison: "==", Threshold: 1}},
		GateFailureLimit: failures,
		Soak:             durationpb.New(5 * time.Minute),
		GateDelay:        durationpb.New(2 * time.Minute),
		GateInterval:     durationpb.New(time.Minute),
	}
}

// feed takes a letter for each sample: passed, failed or error.
func feed(p progress, samples string) {
	for _, letter := range samples {
		sample := &apiv1.GateSample{Time: timestamppb.Now(), Passed: letter == 'p'}
		if letter == 'e' {
			sample.Error = "connection refused"
		}
		p.sampled([]*apiv1.GateSample{sample})
	}
}

func TestErrorsNeitherPassNorFailAGate(t *testing.T) {
	policy := gated(1)
	policy.RollbackPlaybook = "undo.yml"
	p := planned(t, policy, 2)
	runWave(p, 0)
	feed(p, "eeepeeefeee")
	wantState(t, p, "soaking", 0)
	feed(p, "e")
	wantState(t, p, "paused", 0)
	p.resume()
	feed(p, "eeep")
	if !p.lacksSamples(0) {
		t.Error("three answers of four have ended the soak")
	}
	feed(p, "f")
	p.react(true)
	wantState(t, p, "rolling_back", 2)
}

func TestAGateThatCouldNeverFailIsRefused(t *testing.T) {
	if _, err := completePolicy(gated(4)); err == nil || !strings.Contains(err.Error(), "4 samples") {
		t.Errorf("got %v", err)
	}
}

func TestResumingForgivesOnlyTheFailuresSoFar(t *testing.T) {
	p := planned(t,
		&apiv1.RolloutPolicy{Waves: []string{"5"}, MaxFailures: "2", OnFailure: apiv1.Reaction_REACTION_PAUSE}, 20)
	fail := func(hosts uint32) { runWave(p, hosts) }
	fail(2)
	wantState(t, p, "running", 1)
	fail(1)
	wantState(t, p, "paused", 1)
	p.resume()
	fail(2)
	wantState(t, p, "running", 3)
	fail(1)
	wantState(t, p, "paused", 3)
	p.Cancelled = true
	p.react(true)
	wantState(t, p, "cancelled", 3)
}

func TestARollbackThatFailsIsNotCalledRolledBack(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{RollbackPlaybook: "undo.yml"}, 2)
	runWave(p, 1)
	p.react(true)
	p.rolledBack("", []string{"h1"})
	wantState(t, p, "failed", 1)
	if !strings.HasPrefix(p.Reason, "1 of 2 hosts failed") || !strings.HasSuffix(p.Reason, "on the new release: h1") {
		t.Errorf("the reason is %q", p.Reason)
	}
}

func TestTheLogDoesNotCallAFaultTheReasonForAWait(t *testing.T) {
	queued := func() progress { return progress{&apiv1.Rollout{State: apiv1.RolloutState_ROLLOUT_STATE_QUEUED}} }
	after := queued()
	after.halt("the playbook has a fault")
	if isNews(queued(), after) {
		t.Errorf("the log says %q", stateEntry(after))
	}
}

func TestWhatStopsARunStopsARolloutWhateverItsBudget(t *testing.T) {
	p := planned(t,
		&apiv1.RolloutPolicy{Waves: []string{"1"}, MaxFailures: "100%", OnFailure: apiv1.Reaction_REACTION_PAUSE}, 3)
	p.beginWave(1, 0)
	p.waveTasksEnded("a host failed under any_errors_fatal")
	p.runEnded("", false)
	wantState(t, p, "paused", 0)
	p.resume()
	p.react(true)
	wantState(t, p, "failed", 0)
	if p.Reason != "a host failed under any_errors_fatal" {
		t.Errorf("the reason is %q", p.Reason)
	}
}

func TestAWholePlayHasNoSoakOrApprovalAndIsNoCanary(t *testing.T) {
	policy := &apiv1.RolloutPolicy{
		Waves:    []string{"1"},
		Approval: apiv1.Approval_APPROVAL_ANYONE,
		Soak:     durationpb.New(time.Hour),
	}
	p := plannedPlays(t, policy, playOn(3, true), playOn(2, false), playOn(3, true))
	runWave(p, 0)
	beginAsForecast(p, 1)
	wantState(t, p, "running", 1)
	runWave(p, 0)
	wantState(t, p, "soaking", 1)
	p.pass()
	wantState(t, p, "awaiting_approval", 2)
	p.approve("somebody", false)
	runWave(p, 0) // Nothing that follows can change a node, so it does not soak.
	beginAsForecast(p, 2)
	wantState(t, p, "running", 3)
}

func TestApprovingTheRestCoversOnePlayAndThePromptsAnsweredInIt(t *testing.T) {
	p := plannedPlays(t, &apiv1.RolloutPolicy{Waves: []string{"1"}, Approval: apiv1.Approval_APPROVAL_ANYONE},
		playOn(2, false), playOn(1, false))
	p.beginWave(1, 0)
	p.ask(&apiv1.Prompt{Id: "1", Task: "check"})
	p.approve("somebody", true)
	p.waveTasksEnded("")
	wantState(t, p, "running", 1)
	p.beginWave(1, 0)
	p.ask(&apiv1.Prompt{Id: "2", Task: "check"})
	wantState(t, p, "running", 1)
	p.ask(&apiv1.Prompt{Id: "3", Task: "drop the tables"})
	wantState(t, p, "awaiting_approval", 1)
	p.approve("somebody", false)
	p.waveTasksEnded("")
	beginAsForecast(p, 1)
	wantState(t, p, "awaiting_approval", 2)
}

func TestAPlayThatBeginsReplacesItsForecast(t *testing.T) {
	p := plannedPlays(t, &apiv1.RolloutPolicy{Waves: []string{"1"}}, playOn(1, false), playOn(0, false),
		playOn(2, false))
	runWave(p, 0)
	waves := pendingWaves(1, make([]placement.Wave, 3))
	p.beginPlay(1, &apiv1.Play{}, waves)
	var plays []uint32
	for _, wave := range p.Waves {
		plays = append(plays, wave.GetPlay())
	}
	if fmt.Sprint(plays) != "[0 1 1 1 2 2]" || p.CurrentWave != 1 {
		t.Errorf("wave %d of those of the plays %v", p.CurrentWave, plays)
	}
}

func FuzzNextRun(f *testing.F) {
	for _, seed := range []string{"0 3 * * *", "@every 1h", "CRON_TZ=UTC 0 3 * * 1", "TZ=", "0 0 30 2 *", "", "TZ=UTC ", "@every -1s", "*/0 * * * *"} {
		f.Add(seed)
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, expression string) {
		if next, err := NextRun(expression, now); err == nil && !next.After(now) {
			t.Errorf("%q is next due at %s", expression, next)
		}
	})
}
