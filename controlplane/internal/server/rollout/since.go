package rollout

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// HostChanges says how the hosts that a run with these options may select differ from those that a why-run tried.
func (m *Manager) HostChanges(ctx context.Context, whyRun *apiv1.Rollout, options *apiv1.RunOptions) ([]string, error) {
	untried, err := store.Select(ctx, m.store.Reader, func(row store.Row) (string, error) {
		var name, state string
		err := row.Scan(&name, &state)
		return "host " + name + ": it was " + state + ", and so was not tried", err
	}, `SELECT name, state FROM rollout_hosts WHERE rollout_id = $1 AND state IN ('unreachable', 'missed')
		ORDER BY position`, whyRun.GetId())
	if err != nil {
		return nil, err
	}
	changes, err := m.nodeChanges(ctx, whyRun, options)
	return append(changes, untried...), err
}

func (m *Manager) nodeChanges(ctx context.Context, whyRun *apiv1.Rollout, options *apiv1.RunOptions) ([]string, error) {
	sources := options.GetInventories()
	if len(sources) > 0 && !slices.Contains(sources, worker.EnrolledSource) {
		return nil, nil
	}
	tried, err := m.loadRoster(ctx, m.store.Reader, whyRun.GetId())
	if err != nil {
		return nil, err
	}
	if len(tried.GetNodes()) == 0 && whyRun.GetFinished() == nil {
		return nil, nil // It has not read the nodes yet.
	}
	nodes, err := m.fleet.Nodes(ctx, whyRun.GetTeam())
	if err != nil {
		return nil, err
	}
	return tried.nodeChanges(nodes, withinLimit(options)), nil
}

// withinLimit rules a node out only where no inventory file or glob could put it back in.
func withinLimit(options *apiv1.RunOptions) func(fleet.Node) bool {
	pattern, err := nodepattern.Parse(options.GetLimit())
	if err != nil || len(options.GetInventories()) > 1 || strings.ContainsAny(options.GetLimit(), "*?[") {
		return func(fleet.Node) bool { return true }
	}
	return func(n fleet.Node) bool {
		return pattern.Matches(nodepattern.Node{Name: n.Name, Groups: n.Groups, Labels: n.Labels})
	}
}

func (r *roster) nodeChanges(nodes []fleet.Node, maySelect func(fleet.Node) bool) (changes []string) {
	earlier := map[string]*journalv1.RosterNode{}
	for _, node := range r.GetNodes() {
		earlier[node.GetName()] = node
	}
	for _, node := range nodes {
		before := earlier[node.Name]
		delete(earlier, node.Name)
		wasHeld := r.LeftOut[node.Name] == worker.ReasonHeld
		wasTried := r.host(node.Name) != nil && !wasHeld
		var change string
		switch {
		case !wasTried && !maySelect(node):
		case before == nil:
			change = "is new, and was not tried"
		case !slices.Equal(before.GetGroups(), node.Groups) || !maps.Equal(before.GetLabels(), node.Labels):
			change = "has other groups or labels"
		case wasHeld && node.Hold == nil:
			change = "is no longer held, and was not tried"
		case wasTried && node.Hold != nil:
			change = "is held now"
		}
		if change != "" {
			changes = append(changes, "node "+node.Name+": it "+change)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if r.host(name) != nil {
			changes = append(changes, "node "+name+": it is gone")
		}
	}
	return changes
}
