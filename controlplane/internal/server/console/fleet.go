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
	run, whyRun *apiv1.NodeRun
	facts       *value.Map
}

func (n *node) connection() string { return either(n.GetConnected(), "connected", "disconnected") }

// drift is empty unless a why-run has looked since the node was last changed.
func (n *node) drift() string {
	switch {
	case n.whyRun == nil ||
		n.run.GetUpdated() > 0 && n.run.GetFinished().AsTime().After(n.whyRun.GetFinished().AsTime()):
		return ""
	case n.whyRun.GetUpdated() > 0:
		return "drifted"
	case n.whyRun.GetState() == apiv1.HostState_HOST_STATE_SUCCEEDED:
		return "converged"
	}
	return stateWords(n.whyRun.GetState())
}

func (n *node) is(word string) bool {
	switch word {
	case "held":
		return n.GetHold() != nil
	case "failed":
		return n.run.GetState() == apiv1.HostState_HOST_STATE_FAILED ||
			n.run.GetState() == apiv1.HostState_HOST_STATE_UNREACHABLE
	case "drifted":
		return n.drift() == word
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
			if n := byName[run.GetNode()]; run.GetPredicted() {
				n.whyRun = run
			} else {
				n.run = run
			}
		}
	}
	return nil
}

func (v *visit) node(name string) (*node, error) {
	reply, err := v.nodes.GetNode(v.ctx, &apiv1.GetNodeRequest{Name: name})
	return &node{Node: reply.GetNode(), facts: value.MapFromProto(reply.GetFacts())}, err
}

func (v *visit) listNodes() error {
	var all []*node
	for request, more := (&apiv1.ListNodesRequest{}), true; more; more = request.GetPageToken() != "" {
		page, err := v.nodes.ListNodes(v.ctx, request)
		if err != nil {
			return err
		}
		for _, n := range page.GetNodes() {
			all = append(all, &node{Node: n})
		}
		request.PageToken = page.GetNextPageToken()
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
	shown, w := paged(v, slices.DeleteFunc(all, func(n *node) bool {
		return !n.is(v.query.Get("show")) ||
			!holds(strings.Join(append(n.traits(), n.GetName(), n.GetAddress()), " "), v.query.Get("q"))
	}), nodeRows)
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
		Name:     v.r.PathValue("name"),
		Reason:   f.text("reason"),
		Lifetime: f.span("lifetime", "the hold"),
	}
	err := f.err()
	if err == nil {
		_, err = v.nodes.HoldNode(v.ctx, request)
	}
	if err != nil {
		v.note(err)
		return v.showNode()
	}
	return v.redirect(pathTo("fleet", request.GetName()))
}

func (v *visit) releaseNode() error {
	if _, err := v.nodes.ReleaseNode(v.ctx, &apiv1.ReleaseNodeRequest{Name: v.r.PathValue("name")}); err != nil {
		return err
	}
	return v.redirect(pathTo("fleet", v.r.PathValue("name")))
}
