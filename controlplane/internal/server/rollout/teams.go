package rollout

import (
	"context"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// A worker runs the project's code, so nothing that it says of hosts is believed. This file keeps a team's rollout
// to the team's nodes, whatever names its worker asks for.

// errNotTeams is the same for a node of another team and for a name that no node has.
var errNotTeams = errors.New("the node is not one of the team's")

// ownedNodes spares a query before each call. A node that is not in it is looked up.
type ownedNodes struct {
	names map[string]bool
	// losses is the team's count when the names were read.
	losses int64
}

// knownToOwn reports whether the rollout's team had a node a moment ago.
func (d *driver) knownToOwn(node string) bool {
	return d.team == "" || d.owned.Load().names[node] && d.roster.Load().isEnrolled(node)
}

// checkOwned refuses a node that the team has lost, or did not have when the rollout began.
func (d *driver) checkOwned(ctx context.Context, node string) error {
	if d.team == "" {
		return nil
	}
	owns, err := d.fleet.Owns(ctx, d.team, node)
	if err == nil && (!owns || !d.roster.Load().isEnrolled(node)) {
		return unreachable{errNotTeams}
	}
	return err
}

// refreshOwned reads the team's nodes again if it has lost one. It comes between the record of a call and its sending.
func (d *driver) refreshOwned(ctx context.Context) error {
	if d.team == "" {
		return nil
	}
	losses, err := d.fleet.Losses(ctx, d.team)
	if known := d.owned.Load(); err != nil || known != nil && known.losses == losses {
		return err
	}
	nodes, err := d.fleet.Roster(ctx, d.team)
	if err != nil {
		return err
	}
	owned := &ownedNodes{names: make(map[string]bool, len(nodes)), losses: losses}
	for _, node := range nodes {
		owned.names[node.GetName()] = true
	}
	d.owned.Store(owned)
	return nil
}

// teamsSampler keeps a team's gates from the series of other nodes, which the server's Prometheus has too.
func (d *driver) teamsSampler(ctx context.Context) (*gate.Sampler, error) {
	if d.sampler == nil {
		return nil, errNoPrometheus
	}
	if d.team == "" {
		return d.sampler, nil
	}
	others, err := d.fleet.OutsideOf(ctx, d.team)
	if err != nil {
		return nil, errors.New("the team's nodes could not be read from the database")
	}
	return d.sampler.Hiding(others), nil
}

// hostKey stands for a host in claims and reservations. A team's inventory may give its own hosts any names, so those
// have keys apart: else it could hold up another team by naming that one's nodes.
func (d *driver) hostKey(name string) string {
	if d.team == "" || d.roster.Load().isEnrolled(name) {
		return d.sharedKey(name)
	}
	return d.teamsKey(name)
}

// teamsKey stands for a host in owed handlers. Those go by their names, which mean something else to each team.
func (d *driver) teamsKey(name string) string {
	if d.team == "" {
		return d.sharedKey(name)
	}
	return d.key.Digest([]byte("\x00" + d.team + "\x00" + name))
}

func (m *Manager) sharedKey(name string) string { return m.key.Digest([]byte(name)) }

// outsider stands for the id of a rollout that a team may not read.
const outsider = "outside"

func maySee(team string, other *apiv1.Rollout) bool { return team == "" || other.GetTeam() == team }

// nameRollout names another rollout for those who may read the rollouts of a team.
func nameRollout(other *apiv1.Rollout, team string) string {
	if !maySee(team, other) {
		return "a rollout from outside the team"
	}
	return "rollout " + other.GetId()
}
