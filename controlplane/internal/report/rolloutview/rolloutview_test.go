package rolloutview

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview/viewtest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func want(t *testing.T, what string, got any, wanted string) {
	t.Helper()
	if fmt.Sprint(got) != wanted {
		t.Errorf("%s: got %v, want %s", what, got, wanted)
	}
}

func TestWavesAreCountedWithinTheirPlay(t *testing.T) {
	r, _ := viewtest.ThreePlays()
	r.Plays = append(r.Plays, &apiv1.Play{})
	r.Waves = append(r.Waves, &apiv1.Wave{Rollback: true})
	layout := Arrange(r)
	var groups [][]int
	for _, group := range layout.Groups {
		groups = append(groups, group.Waves)
	}
	want(t, "the groups", groups, "[[0] [1 2 3] [4 5] [] [6]]")
	want(t, "a wave", layout.Place(1), "play 2 of 4, wave 1 of 3")
	want(t, "its cell", layout.Place(1).Cell(), "play 2, wave 1")
	want(t, "the rollback", layout.Place(6).Cell(), "rollback")
	want(t, "no wave", layout.Place(7).Cell(), "")
}

func TestOnePlayOrNoneGoesUnnamed(t *testing.T) {
	r, _ := viewtest.WithoutPlays()
	want(t, "without plays", Arrange(r).Place(1), "wave 2 of 3")
	want(t, "its rollback", Arrange(r).Place(2).Cell(), "3")
	r.Plays = []*apiv1.Play{{}}
	want(t, "with one", Arrange(r).Place(1), "wave 2 of 2")
	want(t, "its label", Arrange(r).Place(1).Label(), "wave 2")
}

func TestAPromptIsOpenOnlyWhileItCanBeAnswered(t *testing.T) {
	r, _ := viewtest.ThreePlays()
	want(t, "the prompt", OpenPrompt(r).GetId(), "p2")
	want(t, "the reason that repeats it", Reason(r), "")
	for name, change := range map[string]func(*apiv1.Rollout){
		"answered":  func(r *apiv1.Rollout) { r.Waves[2].Prompts[0].ApprovedBy = "ada" },
		"cancelled": func(r *apiv1.Rollout) { r.Cancelled = true },
		"ended":     func(r *apiv1.Rollout) { r.Finished = timestamppb.Now() },
		"failed":    func(r *apiv1.Rollout) { r.Waves[2].State = apiv1.WaveState_WAVE_STATE_FAILED },
		"no waves":  func(r *apiv1.Rollout) { r.Waves = nil },
	} {
		r, _ := viewtest.ThreePlays()
		change(r)
		want(t, name, OpenPrompt(r) == nil, "true")
		want(t, name, Reason(r), r.GetReason())
	}
}

func TestTheRestIsOfferedWhileAPlayHasFurtherWaves(t *testing.T) {
	r, _ := viewtest.ThreePlays()
	want(t, "in the middle", CanApproveRest(r), "true")
	r.CurrentWave = 3
	want(t, "in the last wave", CanApproveRest(r), "false")
	r.CurrentWave = 2
	r.Plays[1].RestApprovedBy = "ada"
	want(t, "once approved", CanApproveRest(r), "false")
	r.Plays = nil
	want(t, "without plays", CanApproveRest(r), "false")
}

func TestAHostThatTwoPlaysChangedIsNotCountedTwice(t *testing.T) {
	r, _ := viewtest.ThreePlays()
	r.Waves[2].Changed = 2
	want(t, "one play", fmt.Sprint(Changed(r)), "3 true")
	r.Waves[4].Changed = 1
	want(t, "two plays", fmt.Sprint(Changed(r)), "3 false")
	r.Waves[3].Changed = 1
	want(t, "every host", fmt.Sprint(Changed(r)), "4 true")
}

func TestPlayNotes(t *testing.T) {
	r := &apiv1.Rollout{
		Plays: []*apiv1.Play{{Whole: true, Begun: true}, {Begun: true}, {}, {}},
		Waves: []*apiv1.Wave{{Play: 0}, {Play: 2}},
	}
	notes := func() (all [][]string) {
		for _, group := range Arrange(r).Groups {
			all = append(all, PlayNotes(r, group))
		}
		return all
	}
	want(t, "going", notes(), "[[runs whole] [no hosts] [forecast] [no hosts yet]]")
	r.Stopped = true
	want(t, "stopped", notes(), "[[runs whole] [no hosts] [never began] [never began]]")
}

func TestSizes(t *testing.T) {
	for bytes, text := range map[uint64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 5 << 30: "5.0 GiB"} {
		want(t, text, Size(bytes), text)
	}
}
