package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// movedOn says what has become of the wave or the prompt that a page had shown.
func movedOn(r *apiv1.Rollout, shown string) error {
	news := "the rollout has moved on since that page was shown"
	index, prompt, _ := strings.Cut(shown, ".")
	if wave, err := strconv.ParseUint(index, 10, 32); err == nil && int(wave) < len(r.GetWaves()) {
		what := rolloutview.Arrange(r).Place(uint32(wave)).Label()
		by := r.GetWaves()[wave].GetApprovedBy()
		if prompt != "" {
			what, by = "that question", answerer(r.GetWaves()[wave], prompt)
		}
		if by != "" {
			news = what + " was already approved by " + person(by)
		}
	}
	return status.Error(codes.FailedPrecondition, news+", so nothing more was approved")
}

func answerer(wave *apiv1.Wave, id string) string {
	for _, prompt := range wave.GetPrompts() {
		if prompt.GetId() == id {
			return prompt.GetApprovedBy()
		}
	}
	return ""
}

// needsOther reports whether the visitor started this rollout, or an attempt before it, and so may not approve it.
func (v *visit) needsOther(r watched) bool {
	started := r.GetStartedBy() == v.caller.Name || slices.Contains(r.GetEarlierStarters(), v.caller.Name)
	return started && r.GetPolicy().GetApproval() == apiv1.Approval_APPROVAL_OTHER
}

// awaited names the wave, and the prompt in it, that an approval would go to.
func awaited(r *apiv1.Rollout) string {
	return fmt.Sprintf("%d.%s", r.GetCurrentWave(), rolloutview.OpenPrompt(r).GetId())
}

func (r watched) approvalPath() string { return link(r.path("approve"), "for", awaited(r.Rollout)) }

func (r watched) approvalLabel() string {
	if rolloutview.OpenPrompt(r.Rollout) != nil {
		return "Approve and go on"
	}
	return "Approve " + r.layout.Place(r.GetCurrentWave()).Label()
}

// isApproved reports whether the current wave has its approval, and asks nothing else.
func isApproved(r *apiv1.Rollout) bool {
	waves := r.GetWaves()
	return len(waves) > 0 && waves[r.GetCurrentWave()].GetApprovedBy() != "" && rolloutview.OpenPrompt(r) == nil
}

// approve keeps a page that is out of date from answering a question that it never showed.
func (v *visit) approve() error {
	id := v.r.PathValue("id")
	r, err := v.rollout(id)
	if err != nil {
		return err
	}
	if shown := v.query.Get("for"); shown != "" && (shown != awaited(r) || isApproved(r)) {
		return v.steered(movedOn(r, shown), nil)
	}
	place := rolloutview.Arrange(r).Place(r.GetCurrentWave())
	_, err = v.rollouts.ApproveRollout(v.ctx, &apiv1.ApproveRolloutRequest{
		Id:     id,
		Rest:   v.form().flag("rest"),
		Play:   uint32(place.Play),
		Wave:   uint32(place.Wave),
		Prompt: rolloutview.OpenPrompt(r).GetId(),
	})
	return v.steered(err, nil)
}
