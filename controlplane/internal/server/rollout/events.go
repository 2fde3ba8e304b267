package rollout

import (
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The changes of a rollout that a notification may ask for.
const (
	EventEnded    = "ended"
	EventApproval = "awaiting_approval"
	EventPaused   = "paused"
	EventStalled  = "stalled"
)

// eventOf returns the one that a change is, if any.
func eventOf(before, after progress) string {
	entered := func(state apiv1.RolloutState) bool { return after.State == state && before.State != state }
	switch {
	case after.ended() && !before.ended():
		return EventEnded
	case entered(apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL):
		return EventApproval
	case entered(apiv1.RolloutState_ROLLOUT_STATE_PAUSED):
		return EventPaused
	case rolloutview.Stall(after.Rollout) != nil && rolloutview.Stall(before.Rollout) == nil:
		return EventStalled
	}
	return ""
}
