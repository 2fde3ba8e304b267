package console

import (
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

var errMovedOn = status.Error(codes.FailedPrecondition,
	"the rollout has moved on since that page was shown, so nothing was approved; look at it again")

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

// approve keeps a page that is out of date from answering a question that it never showed.
func (v *visit) approve() error {
	id := v.r.PathValue("id")
	r, err := v.rollout(id)
	if err != nil {
		return err
	}
	if shown := v.query.Get("for"); shown != "" && shown != awaited(r) {
		return errMovedOn
	}
	place := rolloutview.Arrange(r).Place(r.GetCurrentWave())
	_, err = v.rollouts.ApproveRollout(v.ctx, &apiv1.ApproveRolloutRequest{
		Id:     id,
		Rest:   v.form().flag("rest"),
		Play:   uint32(place.Play),
		Wave:   uint32(place.Wave),
		Prompt: rolloutview.OpenPrompt(r).GetId(),
	})
	return v.steered(err)
}
