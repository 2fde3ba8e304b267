package rollout

import (
	"slices"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

func TestAWaveKeepsItsPlaysOrderWhileAHostIsAway(t *testing.T) {
	order := []string{"c", "b", "a"}
	hosts := &roster{Roster: &journalv1.Roster{Plays: []*journalv1.RosterPlay{{Hosts: order}}}}
	r := progress{Rollout: &apiv1.Rollout{
		Policy: &apiv1.RolloutPolicy{Waves: []string{"100%"}},
		Plays:  []*apiv1.Play{{}},
		Waves:  []*apiv1.Wave{{}},
	}}
	chosen, _, err := chooseHosts(r, hosts, func(name string) placement.Availability {
		if name == "c" {
			return placement.Absent
		}
		return placement.Ready
	})
	if err != nil || !slices.Equal(chosen.GetHosts(), order) {
		t.Errorf("the wave is %v: %v", chosen.GetHosts(), err)
	}
}
