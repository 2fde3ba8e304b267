package console

import (
	"cmp"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

const nodeRows = 50

// fleetFilters are the words by which nodes are counted and chosen.
var fleetFilters = []string{"connected", "disconnected", "held", "failed", "drifted"}

type node struct {
	*apiv1.Node
	run *apiv1.NodeRun
	// checks has one entry for each template, or playbooks, that a why-run has checked the node against.
	checks []*apiv1.Drift
	facts  *value.Map
}

func (n *node) connection() string { return either(n.GetConnected(), "connected", "disconnected") }

func (n *node) drifted() (found []*apiv1.Drift) {
	for _, check := range n.checks {
		if check.GetResources() > 0 {
			found = append(found, check)
		}
	}
	return found
}

// telling are the checks that stand for all: those that found drift, or else one that failed, or else the latest.
func (n *node) telling() []*apiv1.Drift {
	if drifted := n.drifted(); len(drifted) > 0 || len(n.checks) == 0 {
		return drifted
	}
	for _, check := range n.checks {
		if check.GetState() != apiv1.HostState_HOST_STATE_SUCCEEDED {
			return []*apiv1.Drift{check}
		}
	}
	latest := slices.MaxFunc(n.checks, func(a, b *apiv1.Drift) int {
		return a.GetChecked().AsTime().Compare(b.GetChecked().AsTime())
	})
	return []*apiv1.Drift{latest}
}

// checkLink leads to what a check would change, or has repaired, or else to its log.
func checkLink(check *apiv1.Drift) string {
	tab := either(check.GetResources() > 0 || check.GetRepaired(), "changes", "log")
	return link(pathTo("rollouts", check.GetRolloutId(), tab), "host", check.GetHost())
}

// joinCommands are what the empty page suggests.
func (v *visit) joinCommands() string {
	return "muster node token --group web --uses 100 >join.token\n" +
		"muster-executor join --server " + strings.TrimPrefix(v.URL, "https://") + " --token-file join.token"
}

func (n *node) is(word string) bool {
	switch word {
	case "held":
		return n.GetHold() != nil
	case "failed":
		return n.run.GetState() == apiv1.HostState_HOST_STATE_FAILED ||
			n.run.GetState() == apiv1.HostState_HOST_STATE_UNREACHABLE
	case "drifted":
		return len(n.drifted()) > 0
	}
	return word == "" || word == n.connection()
}

func (n *node) traits() []string { return slices.Concat(n.GetGroups(), pairs(n.GetLabels())) }

func (n *node) fact(name string) string {
	return cmp.Or(n.facts.Text("ansible_"+name), n.facts.Text(name))
}

func (n *node) system() string {
	return cmp.Or(strings.TrimSpace(n.fact("distribution")+" "+n.fact("distribution_version")), n.GetPlatform())
}

func (v *visit) addRuns(nodes []*node) error {
	for batch := range slices.Chunk(nodes, store.PageSize(0)) {
		request := &apiv1.ListNodeRunsRequest{}
		byName := map[string]*node{}
		for _, n := range batch {
			request.Nodes = append(request.Nodes, n.GetName())
			byName[n.GetName()] = n
		}
		reply, err := v.rollouts.ListNodeRuns(v.ctx, request)
		if err != nil {
			return err
		}
		for _, run := range reply.GetRuns() {
			if !run.GetPredicted() {
				byName[run.GetNode()].run = run
			}
		}
		for _, check := range reply.GetDrift() {
			if n := byName[check.GetHost()]; n != nil { // Its name may have been masked.
				n.checks = append(n.checks, check)
			}
		}
	}
	return nil
}

func (v *visit) node(name string) (*node, error) {
	reply, err := v.nodes.GetNode(v.ctx, &apiv1.GetNodeRequest{Name: name})
	return &node{Node: reply.GetNode(), facts: value.MapFromProto(reply.GetFacts())}, err
}

func (v *visit) findNodes() (all []*node, err error) {
	request := &apiv1.ListNodesRequest{Query: v.query.Get("q")}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := v.nodes.ListNodes(v.ctx, request)
		if err != nil {
			return nil, err
		}
		for _, n := range page.GetNodes() {
			all = append(all, &node{Node: n})
		}
		request.PageToken = page.GetNextPageToken()
	}
	return all, nil
}

func (v *visit) listNodes() error {
	all, err := v.findNodes()
	if err := v.noteBadFilter(err); err != nil {
		return err
	}
	if err := v.addRuns(all); err != nil {
		return err
	}
	counts := map[string]int{"": len(all)}
	for _, n := range all {
		for _, word := range fleetFilters {
			if n.is(word) {
				counts[word]++
			}
		}
	}
	all = slices.DeleteFunc(all, func(n *node) bool { return !n.is(v.query.Get("show")) })
	shown, w := paged(v, all, nodeRows)
	for _, n := range shown {
		if whole, err := v.node(n.GetName()); err == nil { // It may just have been revoked.
			n.facts = whole.facts
		}
	}
	return v.render(fleetPage(v, shown, counts, w))
}

func (v *visit) showNode() error {
	n, err := v.node(v.r.PathValue("name"))
	if err == nil {
		err = v.addRuns([]*node{n})
	}
	if err != nil {
		return err
	}
	var facts []choice
	for _, name := range slices.Sorted(slices.Values(n.facts.Names())) {
		fact, _ := n.facts.Get(name)
		text := value.String(fact)
		if fact.Kind() == value.KindMap || fact.Kind() == value.KindList {
			text = string(value.JSONFormat{Multiline: len(text) > 80, Indent: "  "}.Append(nil, fact))
		}
		if holds(name+" "+text, v.query.Get("q")) {
			facts = append(facts, choice{name, text})
		}
	}
	return v.render(nodePage(v, n, facts))
}

func (v *visit) holdNode() error {
	f := v.form()
	request := &apiv1.HoldNodeRequest{
		Name:        v.r.PathValue("name"),
		Reason:      f.text("reason"),
		Lifetime:    f.span("lifetime", "“For how long”"),
		HoldVersion: f.text("hold_version"),
	}
	err := f.err()
	if err == nil {
		_, err = v.nodes.HoldNode(v.ctx, request)
	}
	if err != nil {
		v.note(err)
		v.retype("reason", "lifetime")
		return v.showNode()
	}
	return v.redirect(pathTo("fleet", request.GetName()))
}

func (v *visit) releaseNode() error {
	request := &apiv1.ReleaseNodeRequest{Name: v.r.PathValue("name"), HoldVersion: v.form().text("hold_version")}
	if _, err := v.nodes.ReleaseNode(v.ctx, request); err != nil {
		v.note(err)
		return v.showNode()
	}
	return v.redirect(pathTo("fleet", v.r.PathValue("name")))
}
