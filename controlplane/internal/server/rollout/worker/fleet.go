package worker

import (
	"context"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/server/teams/nodepattern"
	"github.com/musterfleet/muster/proto/mask"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
	"github.com/musterfleet/muster/proto/value"
)

// fleet is what a run knows of the enrolled nodes.
type fleet struct {
	server  *server
	secrets *mask.Set
	// listed does not change once the run has begun.
	listed map[string]bool
}

func newFleet(server *server, secrets *mask.Set) *fleet {
	return &fleet{server: server, secrets: secrets, listed: map[string]bool{}}
}

func (f *fleet) addNodes(into *inventory.Inventory, nodes []*journalv1.RosterNode, warn func(string)) error {
	// A node chooses its own name, and must not pass for a group or for the control plane.
	taken := map[string]bool{"localhost": true, "127.0.0.1": true, "::1": true}
	groups := make([][]string, len(nodes))
	for i, node := range nodes {
		groups[i] = append([]string{EnrolledSource}, node.GetGroups()...)
		for _, key := range slices.Sorted(maps.Keys(node.GetLabels())) {
			groups[i] = append(groups[i], nodepattern.LabelGroup(key, node.GetLabels()[key]))
		}
	}
	for _, group := range append(slices.Concat(groups...), into.Groups().Names()...) {
		taken[group] = true
	}
	for i, node := range nodes {
		if taken[node.GetName()] {
			warn(
				"the enrolled node " + node.GetName() +
					" is left out, because its name is that of a group or of the local host")
			continue
		}
		labels := &value.Map{}
		for _, key := range slices.Sorted(maps.Keys(node.GetLabels())) {
			labels.Set(key, value.Text(node.GetLabels()[key]))
		}
		_, err := into.AddHost(node.GetName(), groups[i], value.NewMap(1).Set(engine.LabelsVariable, labels))
		if err != nil {
			return err
		}
		f.listed[node.GetName()] = true
	}
	return nil
}

// Enrolled implements [engine.Fleet].
func (f *fleet) Enrolled(host string) bool { return f.listed[host] }

// Facts implements [engine.Fleet].
func (f *fleet) Facts(host string) *value.Map {
	stored := must(f.server.client.ReadFacts(context.Background(), &workerv1.ReadFactsRequest{Node: host})).GetFacts()
	for _, secret := range stored.GetSecrets() {
		f.secrets.Adopt(string(secret))
	}
	return value.MapFromProto(stored.GetFacts())
}

// save comes last, when every secret that the facts might hold is known.
func (f *fleet) save(byNode map[string]*value.Map) {
	const nodesInRequest = 200
	for names := range slices.Chunk(slices.Sorted(maps.Keys(byNode)), nodesInRequest) {
		request := &workerv1.SaveFactsRequest{}
		for _, name := range names {
			request.Nodes = append(request.Nodes, f.describe(name, byNode[name]))
		}
		must(f.server.client.SaveFacts(context.Background(), request))
	}
}

func (f *fleet) describe(node string, facts *value.Map) *workerv1.NodeFacts {
	described := &workerv1.NodeFacts{Node: node, Real: &journalv1.Facts{Facts: value.MapToProto(facts)}}
	shown, _ := f.secrets.Value(facts).Get().(*value.Map)
	if value.Equal(shown, facts) {
		return described
	}
	described.Shown = value.MapToProto(shown)
	described.Real.Secrets = SecretsIn(f.secrets, facts)
	return described
}

// SecretsIn returns those that occur in facts.
func SecretsIn(known *mask.Set, facts *value.Map) (secrets [][]byte) {
	if known.Len() == 0 {
		return nil
	}
	// The spelling of the whole has the keys too.
	found := known.In(value.Repr(facts))
	value.EachScalar(facts, func(text string) { found = append(found, known.In(text)...) })
	slices.Sort(found)
	for _, secret := range slices.Compact(found) {
		secrets = append(secrets, []byte(secret))
	}
	return secrets
}
