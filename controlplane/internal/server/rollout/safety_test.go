package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

func wantReason(t *testing.T, p progress, part string) {
	t.Helper()
	if !strings.Contains(p.Reason, part) {
		t.Errorf("the reason is %q, and lacks %q", p.Reason, part)
	}
}

func TestAWaveInWhichEveryHostFailedNeverPasses(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"1", "100%"}, MaxFailures: "50"}, 100)
	runWave(p, 1)
	if p.goesOn() {
		t.Error("the run goes on")
	}
	wantReason(t, p, "every host of wave 1 failed")
}

func TestAPercentageHoldsForTheHostsReachedSoFar(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"10"}, MaxFailures: "10%"}, 100)
	runWave(p, 1)
	wantState(t, p, "running", 1)
	runWave(p, 2)
	wantReason(t, p, "3 of 20 hosts reached so far failed, and the budget is 2")
}

func TestAWhyRunHearsEveryHostAndFailsIfOneDid(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"1"}, MaxFailures: "100%"}, 2)
	p.Predicted = true
	runWave(p, 1)
	runWave(p, 0)
	p.runEnded("", true)
	wantState(t, p, "failed", 1)
}

func TestARolloutThatReachedNoHostFails(t *testing.T) {
	p := planned(t, nil, 1)
	p.beginWave(0, 1)
	p.waveTasksEnded("")
	p.runEnded("", true)
	wantState(t, p, "failed", 0)
}

func TestNothingIsRolledBackWhereNothingChanged(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{RollbackPlaybook: "undo.yml"}, 2)
	runWave(p, 2)
	p.react(false)
	wantState(t, p, "failed", 0)
	wantReason(t, p, "2 of 2 hosts failed, and the budget is 0; nothing had changed")
}

func TestAWavesClockStopsForAPauseAndAPrompt(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{WaveTimeout: durationpb.New(10 * time.Minute)}, 1)
	start := time.Now()
	at := func(minutes int) time.Time { return start.Add(time.Duration(minutes) * time.Minute) }
	p.beginWave(1, 0)
	p.keepClock(at(0))
	p.Paused = true
	p.keepClock(at(4))
	p.ask(&apiv1.Prompt{Id: "1"})
	p.Paused = false
	p.keepClock(at(50))
	if p.overdue(at(99)) {
		t.Error("it is overdue while a person is waited for")
	}
	p.approve("somebody", false)
	p.keepClock(at(100))
	if p.overdue(at(105)) || !p.overdue(at(107)) {
		t.Errorf("it is due at %s, want 6 minutes after the approval", p.wave().GetDeadline().AsTime().Sub(start))
	}
}

func TestAPauseAfterTheWaveWaitsForItsSoak(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"1"}, Soak: durationpb.New(time.Hour)}, 2)
	p.PauseAfterWaveBy = "somebody"
	runWave(p, 0)
	wantState(t, p, "soaking", 0)
	p.pass()
	wantState(t, p, "paused", 1)
}

func TestALateApprovalIsRefused(t *testing.T) {
	p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"1"}, Approval: apiv1.Approval_APPROVAL_ANYONE}, 3)
	late := func(request *apiv1.ApproveRolloutRequest) bool { return p.lateApproval(request) != "" }
	runWave(p, 0)
	second := &apiv1.ApproveRolloutRequest{Wave: 2}
	if late(second) || !late(&apiv1.ApproveRolloutRequest{Wave: 3}) ||
		!late(&apiv1.ApproveRolloutRequest{Play: 2, Wave: 2}) {
		t.Error("only the second wave waits")
	}
	p.approve("somebody", false)
	p.beginWave(1, 0)
	p.ask(&apiv1.Prompt{Id: "abcd"})
	if !late(second) || late(&apiv1.ApproveRolloutRequest{Prompt: "ab"}) ||
		!late(&apiv1.ApproveRolloutRequest{Prompt: "cd"}) {
		t.Error("only the prompt waits")
	}
}

func TestARetryOwesTheSoakOfAWaveThatFailedItsGate(t *testing.T) {
	p := planned(t, gated(0), 2)
	runWave(p, 0)
	feed(p, "f")
	first := &journalv1.RosterWave{Hosts: []string{"h0"}, Called: []string{"h0"}}
	hosts := newRoster(&journalv1.Roster{
		Hosts: []*journalv1.RosterHost{{Name: "h0", Touched: true}, {Name: "h1"}},
		Plays: []*journalv1.RosterPlay{{Waves: []*journalv1.RosterWave{first}}},
	})
	earlier := takeOver(p, hosts, setOf([]string{"h0"}))

	retry := progress{&apiv1.Rollout{Policy: p.Policy, RetryOf: "before"}}
	rest := newRoster(&journalv1.Roster{Done: []string{"h0"}, Earlier: earlier})
	if err := forecast(retry, rest, &workerv1.PlanRequest{Plays: []*workerv1.Play{playOn(2, false)}}); err != nil {
		t.Fatal(err)
	}
	beginAsForecast(retry, 0)
	retry.askAfterFailedGate(earlier)
	wantState(t, retry, "awaiting_approval", 0)
	retry.approve("somebody", false)
	chosen, later, err := chooseHosts(retry, rest, allReady)
	if err != nil || len(chosen.GetHosts()) > 0 || len(chosen.GetCalled()) != 1 || len(later) != 1 {
		t.Fatalf("the first wave is %v, and %d follow (%v)", chosen, len(later), err)
	}
	runWave(retry, 0)
	wantState(t, retry, "soaking", 0)
	if len(earlier.GetTouched()) != 1 {
		t.Errorf("a rollback would also cover %v, want h0", earlier.GetTouched())
	}
}

func TestAHeldHostIsAdmittedOnlyByAnApproval(t *testing.T) {
	for approvedBy, want := range map[string]string{"": "h0", "somebody": "h0 h1"} {
		p := planned(t, &apiv1.RolloutPolicy{Waves: []string{"1"}, Approval: apiv1.Approval_APPROVAL_ANYONE}, 2)
		p.wave().ApprovedBy = approvedBy
		runWave(p, 0)
		only := &journalv1.RosterWave{Hosts: []string{"h0"}, Held: []string{"h1"}}
		hosts := newRoster(&journalv1.Roster{Plays: []*journalv1.RosterPlay{{Waves: []*journalv1.RosterWave{only}}}})
		if got := strings.Join(takeOver(p, hosts, nil).GetAdmitted(), " "); got != want {
			t.Errorf("approved by %q, a retry may take %q unasked, want %q", approvedBy, got, want)
		}
	}
}

func TestOnlyTheYoungestOfARingYields(t *testing.T) {
	edges := []waitEdge{{"a", "b", 1}, {"b", "c", 3}, {"c", "a", 2}, {"d", "a", 4}}
	for id, want := range map[string]bool{"a": false, "b": true, "c": false, "d": false, "e": false} {
		if got := mustYield(edges, id); got != want {
			t.Errorf("%s yields: got %v", id, got)
		}
	}
}

func TestLongJSONIsStoredAsLittleMoreThanItsText(t *testing.T) {
	var lines []string
	for range 500 {
		lines = append(lines, newID()+newID()+newID()+newID()+newID()+newID())
	}
	text := strings.Join(lines, "\n")
	encoded := `{"event":"result","status":"changed","stdout":"` + strings.Join(lines,
		`\n`) + `","stdout_lines":["` + strings.Join(lines, `","`) + `"]}`
	plain, packed := packJSON(text, encoded)
	if plain != changedStatus || len(packed) > len(text)/4 {
		t.Errorf("%d bytes of text have left %q and %d bytes", len(text), plain, len(packed))
	}
	if got, err := unpackJSON(text, plain, packed); got != encoded || err != nil {
		t.Errorf("it came back changed (%v)", err)
	}
}

func TestARetryTakesTheHostsOfLaterPlaysAgain(t *testing.T) {
	for plays, want := range map[string]string{
		"lb|w1 w2|lb":    "[[lb] [w2] [lb]]",
		"db|w1 w2|lb":    "[[] [w2] [lb]]",
		"db|w1 w2|w1 w2": "[[] [w2] [w2]]",
	} {
		request := &workerv1.PlanRequest{}
		for names := range strings.SplitSeq(plays, "|") {
			play := &workerv1.Play{}
			for name := range strings.FieldsSeq(names) {
				play.Hosts = append(play.Hosts, &workerv1.Host{Name: name})
			}
			request.Plays = append(request.Plays, play)
		}
		hosts := newRoster(&journalv1.Roster{Done: []string{"db", "lb", "w1"}})
		if err := forecast(progress{&apiv1.Rollout{}}, hosts, request); err != nil {
			t.Fatal(err)
		}
		var got [][]string
		for _, play := range hosts.GetPlays() {
			got = append(got, play.GetHosts())
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: want %s, got %v", plays, want, got)
		}
	}
}
