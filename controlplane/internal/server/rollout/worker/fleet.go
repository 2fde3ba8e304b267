package worker

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/inventory"
	"github.com/musterfleet/muster/proto/lazy"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

var notInGroupNames = lazy.Regexp(`\W`)

// fleet is what a run knows of the enrolled nodes.
type fleet struct {
	// listed and stored do not change once the run has begun. Facts stay encoded until a host needs them.
	listed map[string]bool
	stored map[string][]byte

	mu       sync.Mutex
	gathered map[string]*value.Map
}

func newFleet() *fleet {
	return &fleet{listed: map[string]bool{}, stored: map[string][]byte{}, gathered: map[string]*value.Map{}}
}

func (f *fleet) enlist(into *inventory.Inventory, nodes []*apiv1.RosterNode, warn func(string)) error {
	// A node chooses its own name, and must not pass for a group or for the control plane.
	taken := map[string]bool{"localhost": true, "127.0.0.1": true, "::1": true}
	groups := make([][]string, len(nodes))
	for i, node := range nodes {
		groups[i] = append([]string{EnrolledSource}, node.GetGroups()...)
		for _, key := range slices.Sorted(maps.Keys(node.GetLabels())) {
			groups[i] = append(groups[i], notInGroupNames().ReplaceAllString(key+"_"+node.GetLabels()[key], "_"))
		}
	}
	for _, group := range append(slices.Concat(groups...), into.Groups().Names()...) {
		taken[group] = true
	}
	for i, node := range nodes {
		if taken[node.GetName()] {
			warn("the enrolled node " + node.GetName() + " is left out, because its name is that of a group or of the local host")
			continue
		}
		labels := &value.Map{}
		for _, key := range slices.Sorted(maps.Keys(node.GetLabels())) {
			labels.Set(key, value.Text(node.GetLabels()[key]))
		}
		if _, err := into.AddHost(node.GetName(), groups[i], value.NewMap(1).Set("muster_labels", labels)); err != nil {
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
	var facts valuev1.Map
	if !f.listed[host] || proto.Unmarshal(f.stored[host], &facts) != nil {
		return nil
	}
	return value.MapFromProto(&facts)
}

func (f *fleet) learn(host string, facts *value.Map) {
	if facts.Len() == 0 || !f.listed[host] {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.gathered[host] != nil {
		facts = f.gathered[host].Clone().Update(facts)
	}
	f.gathered[host] = facts
}

// report comes last, when every secret that the facts might hold is known.
func (f *fleet) report(to *server, secrets *mask.Set) {
	for host, facts := range f.gathered {
		masked, _ := secrets.Value(f.Facts(host).Clone().Update(facts)).Get().(*value.Map)
		if encoded, err := proto.Marshal(value.MapToProto(masked)); err == nil {
			to.tell(&apiv1.WorkerReport{Report: &apiv1.WorkerReport_Facts{Facts: &apiv1.WorkerOrder_NodeFacts{Node: host, Facts: encoded}}})
		}
	}
}
