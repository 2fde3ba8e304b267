package console

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview/viewtest"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func TestTheLogCountsNoWaveForARollback(t *testing.T) {
	r, _ := viewtest.WithoutPlays()
	if got := rolloutview.Reached(r); got != 1 {
		t.Errorf("a rollback after wave 1 of 2 is at wave %d", got)
	}
}

func TestOnlyAFailedGateMakesARetryAskFirst(t *testing.T) {
	api := serving(viewtest.ThreePlays())
	api.rollout.State = apiv1.RolloutState_ROLLOUT_STATE_FAILED
	api.rollout.Finished = timestamppb.Now()
	api.rollout.Policy.Gates = []*apiv1.Gate{{}}
	api.rollout.Waves[2].State = apiv1.WaveState_WAVE_STATE_FAILED
	wantNone(t, api.words(t, authz.Operator, (*visit).listHosts), "failed its gate")
	api.rollout.Waves[2].SoakUntil = timestamppb.Now()
	wantInOrder(t, api.words(t, authz.Operator, (*visit).listHosts), "Retry the rest…", "failed its gate")
}

func TestAPageOfChangesHasAllTheHostsOfEach(t *testing.T) {
	changes := newChangeList(40, 3)
	for host := range 30 {
		for item := range 45 {
			changes.add(&apiv1.RolloutLogEntry{
				Host: fmt.Sprint("web", host),
				Json: fmt.Sprintf(`{"task": "Write", "item": "%d"}`, item),
			})
		}
	}
	var got string
	for _, c := range changes.shown {
		got += fmt.Sprintf("%s:%d ", c.Item, len(c.hosts))
	}
	if got != "40:30 41:30 42:30 " || changes.total != 45 {
		t.Errorf("got %sof %d", got, changes.total)
	}
}
