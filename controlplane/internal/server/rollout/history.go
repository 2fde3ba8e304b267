package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// failedHostsNoted is how many of its failed hosts a rollout has beside it in a list.
	failedHostsNoted = 5
	longestHostName  = 253
)

// hostFailed repeats the condition of an index. A host that failed keeps its message when it is rolled back.
const hostFailed = `h.state IN ('failed', 'unreachable', 'rolled_back') AND (h.state <> 'rolled_back' OR h.message <> '')`

// outcomes are conditions on a row h of rollout_hosts.
var outcomes = map[string]string{
	"failed":      hostFailed,
	"unreachable": hostFailed + ` AND h.state = 'unreachable'`,
	"changed":     `h.updated > 0`,
	"unchanged":   `h.state = 'succeeded' AND h.updated = 0`,
	"held":        `h.state = 'held'`,
	"missed":      `h.state = 'missed'`,
	"rolled_back": `h.state = 'rolled_back'`,
}

// hostCalled uses the index of names.
func hostCalled(parameter string) string {
	return `lower(substr(h.name, 1, 253)) = lower(` + parameter + `)`
}

// historyFilter turns a request into conditions on the table rollouts.
func historyFilter(team string, request *apiv1.ListRolloutsRequest) (*store.Filter, error) {
	filter := &store.Filter{}
	inTeam := filter.Parameter(team) + ` IN ('', team)`
	filter.Add(inTeam)
	if id := request.GetBefore(); id != "" {
		filter.Add(`(created_at, id) < (SELECT created_at, id FROM rollouts WHERE id = ` + filter.Parameter(id) +
			` AND ` + inTeam + `)`)
	}
	if template := request.GetTemplate(); template != "" {
		filter.Add(`template = ` + filter.Parameter(template))
		filter.Add(`team = ` + filter.Parameter(team))
	}
	if state := request.GetState(); state != apiv1.RolloutState_ROLLOUT_STATE_UNSPECIFIED {
		filter.Add(`state = ` + filter.Parameter(EnumName(state)))
	}
	if err := filter.Period("created_at", request.GetSince(), request.GetUntil()); err != nil {
		return nil, err
	}
	return filter, filterByHosts(filter, strings.TrimSpace(request.GetHost()), request.GetOutcome())
}

func filterByHosts(filter *store.Filter, host, outcome string) error {
	outcome = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(outcome)), " ", "_")
	fared, known := outcomes[outcome]
	switch {
	case outcome != "" && !known:
		return fmt.Errorf("an outcome is one of %s, and not %.40q",
			strings.Join(slices.Sorted(maps.Keys(outcomes)), ", "), outcome)
	case clip(host, longestHostName) != host:
		return errors.New("a host's name is text of at most 253 bytes")
	case host != "":
		filter.Add(`id IN (SELECT h.rollout_id FROM rollout_hosts h WHERE ` + hostCalled(filter.Parameter(host)) +
			` AND ` + cmp.Or(fared, `TRUE`) + `)`)
	case known:
		someHost := `EXISTS (SELECT 1 FROM rollout_hosts h WHERE h.rollout_id = rollouts.id AND ` + fared + `)`
		if outcome == "failed" {
			someHost = `state = 'failed' OR ` + someHost
		}
		filter.Add(someHost)
	}
	return nil
}

// ListRollouts implements the gRPC service.
func (s Service) ListRollouts(
	ctx context.Context, request *apiv1.ListRolloutsRequest,
) (*apiv1.ListRolloutsResponse, error) {
	filter, err := historyFilter(authz.TeamOf(ctx), request)
	if err != nil {
		return nil, invalid(err)
	}
	limit := filter.Parameter(store.PageSize(cmp.Or(request.GetLimit(), 50)))
	rollouts, err := store.Select(ctx, s.store.Reader, scanRollout,
		`SELECT document FROM rollouts `+filter.Where()+` ORDER BY created_at DESC, id DESC LIMIT `+limit,
		filter.Arguments()...)
	if err != nil {
		return nil, err
	}
	s.noteFullDisk(rollouts...)
	response := &apiv1.ListRolloutsResponse{Rollouts: rollouts}
	for _, r := range rollouts {
		noted, err := s.notedHosts(ctx, r.GetId(), strings.TrimSpace(request.GetHost()))
		if err != nil {
			return nil, err
		}
		response.Hosts = append(response.Hosts, noted...)
	}
	return response, nil
}

// notedHosts returns a rollout's host of that name or, given none, the first that failed.
func (m *Manager) notedHosts(ctx context.Context, id, host string) ([]*apiv1.NotedHost, error) {
	filter := &store.Filter{}
	filter.Add(`h.rollout_id = ` + filter.Parameter(id))
	order := `h.position`
	if host == "" {
		filter.Add(hostFailed)
	} else {
		filter.Add(hostCalled(filter.Parameter(host)))
		order = `h.name` // By position, it would read all the rollout's hosts.
	}
	limit := filter.Parameter(failedHostsNoted)
	return store.Select(ctx, m.store.Reader, func(row store.Row) (*apiv1.NotedHost, error) {
		var h apiv1.RolloutHost
		var state string
		err := row.Scan(&h.Name, &h.Wave, &state, &h.Message, &h.Updated)
		h.State = hostState(state)
		return &apiv1.NotedHost{RolloutId: id, Host: &h}, err
	}, `SELECT name, wave, state, substr(message, 1, 200), updated FROM rollout_hosts h `+filter.Where()+
		` ORDER BY `+order+` LIMIT `+limit, filter.Arguments()...)
}
