// Package viewtest makes rollouts for the tests of what shows them.
package viewtest

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Question is that of the pause task in the second of ThreePlays.
const Question = "Is the error rate flat?"

const (
	pending = apiv1.WaveState_WAVE_STATE_PENDING
	running = apiv1.WaveState_WAVE_STATE_RUNNING
	passed  = apiv1.WaveState_WAVE_STATE_PASSED
)

// ThreePlays is a rollout that waits at a prompt in the second wave of its second play.
func ThreePlays() (*apiv1.Rollout, []*apiv1.RolloutHost) {
	r := &apiv1.Rollout{
		Id:          "r1",
		Name:        "site.yml",
		StartedBy:   "ada",
		Created:     timestamppb.New(time.Unix(1_800_000_000, 0)),
		State:       apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL,
		Reason:      "a task asks: " + Question,
		Hosts:       4,
		CurrentWave: 2,
		KeptFiles:   3,
		KeptBytes:   1536,
		Policy:      &apiv1.RolloutPolicy{Approval: apiv1.Approval_APPROVAL_ANYONE},
		Plays: []*apiv1.Play{
			{Name: "Check", Whole: true, Begun: true},
			{Name: "Upgrade", Begun: true},
			{Name: "Verify"},
		},
		Waves: []*apiv1.Wave{
			{Play: 0, State: passed, Hosts: 4, Succeeded: 4},
			{
				Play: 1, State: passed, Hosts: 1, Succeeded: 1, Changed: 1,
				Prompts: []*apiv1.Prompt{{Id: "p1", Text: Question, ApprovedBy: "olga"}},
			},
			{
				Play:       1,
				State:      running,
				Hosts:      2,
				ApprovedBy: "ben",
				Prompts:    []*apiv1.Prompt{{Id: "p2", Text: Question}},
			},
			{Play: 1, State: pending, Hosts: 1},
			{Play: 2, State: pending, Hosts: 1},
			{Play: 2, State: pending, Hosts: 3},
		},
	}
	return r, []*apiv1.RolloutHost{
		{Name: "web1", Wave: 1, State: apiv1.HostState_HOST_STATE_PENDING, Updated: 2},
		{Name: "web2", Wave: 2, State: apiv1.HostState_HOST_STATE_RUNNING},
		{Name: "web3", Wave: 2, State: apiv1.HostState_HOST_STATE_RUNNING},
		{Name: "web4", Wave: 0, State: apiv1.HostState_HOST_STATE_PENDING},
	}
}

// WithoutPlays is a rollout as it was stored before waves were divided by play. It is rolling back.
func WithoutPlays() (*apiv1.Rollout, []*apiv1.RolloutHost) {
	r := &apiv1.Rollout{
		Id: "r0", Name: "site.yml", StartedBy: "ada", Created: timestamppb.New(time.Unix(1_700_000_000, 0)),
		State: apiv1.RolloutState_ROLLOUT_STATE_ROLLING_BACK, Hosts: 2, CurrentWave: 2,
		Waves: []*apiv1.Wave{
			{State: apiv1.WaveState_WAVE_STATE_FAILED, Hosts: 1, Failed: 1},
			{State: pending, Hosts: 1},
			{State: running, Hosts: 1, Rollback: true},
		},
	}
	return r, []*apiv1.RolloutHost{
		{Name: "web1", Wave: 0, State: apiv1.HostState_HOST_STATE_FAILED, Message: "no space left"},
		{Name: "web2", Wave: 1, State: apiv1.HostState_HOST_STATE_PENDING},
	}
}
