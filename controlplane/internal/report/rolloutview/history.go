package rolloutview

import (
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// NotedHosts sorts the hosts of a list of rollouts by the rollouts' ids.
func NotedHosts(list *apiv1.ListRolloutsResponse) map[string][]*apiv1.RolloutHost {
	byRollout := map[string][]*apiv1.RolloutHost{}
	for _, noted := range list.GetHosts() {
		byRollout[noted.GetRolloutId()] = append(byRollout[noted.GetRolloutId()], noted.GetHost())
	}
	return byRollout
}

// Fared is the word for a host in a list of rollouts, which tells a change from none.
func Fared(r *apiv1.Rollout, host *apiv1.RolloutHost) string {
	switch {
	case host.GetState() != apiv1.HostState_HOST_STATE_SUCCEEDED:
		return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(host.GetState().String(), "HOST_STATE_")), "_", " ")
	case host.GetUpdated() == 0:
		return "unchanged"
	case r.GetPredicted():
		return "would change"
	}
	return "changed"
}
