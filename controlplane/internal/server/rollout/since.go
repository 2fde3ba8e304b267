package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// HostChange is one way in which a launch would differ from its why-run.
type HostChange struct {
	Text string
	// State differs after each further change of the same node.
	State string
}

// HostChanges says what a why-run has not tried, of the hosts that a run with these options may select.
func (m *Manager) HostChanges(
	ctx context.Context, whyRun *apiv1.Rollout, options *apiv1.RunOptions,
) ([]HostChange, error) {
	changes, err := m.nodeChanges(ctx, whyRun, options)
	if err != nil {
		return nil, err
	}
	untried, err := m.untried(ctx, whyRun)
	for _, text := range untried {
		changes = append(changes, HostChange{Text: text})
	}
	return changes, err
}

// untried says where a why-run did not get through its tasks.
func (m *Manager) untried(ctx context.Context, whyRun *apiv1.Rollout) ([]string, error) {
	switch {
	case whyRun.GetFinished() == nil:
		return []string{"the why-run has not ended"}, nil
	case whyRun.GetState() == apiv1.RolloutState_ROLLOUT_STATE_CANCELLED:
		return []string{"the why-run was cancelled before its end"}, nil
	}
	hosts, err := store.Select(ctx, m.store.Reader, func(row store.Row) (string, error) {
		var name, state string
		err := row.Scan(&name, &state)
		if state == "failed" {
			return "host " + name + ": a task failed on it, so the later ones were not tried", err
		}
		return "host " + name + ": it was " + state + ", and so was not tried", err
	}, `SELECT name, state FROM rollout_hosts WHERE rollout_id = $1 AND state IN ('failed', 'unreachable', 'missed')
		ORDER BY position`, whyRun.GetId())
	if len(hosts) == 0 && whyRun.GetState() != apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED {
		return []string{"the why-run failed before its end"}, err
	}
	return hosts, err
}

func (m *Manager) nodeChanges(
	ctx context.Context, whyRun *apiv1.Rollout, options *apiv1.RunOptions,
) ([]HostChange, error) {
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
	return tried.nodeChanges(nodes, whyRun.GetCreated().AsTime(), withinLimit(options)), nil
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

func (r *roster) nodeChanges(
	nodes []fleet.Node, began time.Time, maySelect func(fleet.Node) bool,
) (changes []HostChange) {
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
		case node.Enrolled().After(began):
			change = "has enrolled anew, and may be another machine"
		case !slices.Equal(before.GetGroups(), node.Groups) || !maps.Equal(before.GetLabels(), node.Labels):
			change = fmt.Sprintf("has other groups or labels: %.200s", regrouping(before, node))
		case wasHeld && node.Hold == nil:
			change = "is no longer held, and was not tried"
		case wasTried && node.Hold != nil:
			change = "is held now"
		}
		if change != "" {
			changes = append(changes, HostChange{
				Text:  "node " + node.Name + ": it " + change,
				State: fmt.Sprintf("%q %d %t", marksOf(node.Groups, node.Labels), node.Enrolled().UnixNano(), node.Hold != nil),
			})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if r.host(name) != nil {
			changes = append(changes, HostChange{Text: "node " + name + ": it is gone"})
		}
	}
	return changes
}

// marksOf lists a node's groups, and its labels as NAME=VALUE.
func marksOf(groups []string, labels map[string]string) []string {
	marks := slices.Clone(groups)
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		marks = append(marks, name+"="+labels[name])
	}
	return marks
}

// regrouping says which groups and labels a node has lost, and which it has gained.
func regrouping(before *journalv1.RosterNode, node fleet.Node) string {
	had := marksOf(before.GetGroups(), before.GetLabels())
	has := marksOf(node.Groups, node.Labels)
	without := func(these, those []string) string {
		rest := slices.DeleteFunc(slices.Clone(these), func(mark string) bool { return slices.Contains(those, mark) })
		return cmp.Or(strings.Join(rest, ", "), "none")
	}
	return without(had, has) + " → " + without(has, had)
}
