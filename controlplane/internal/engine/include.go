package engine

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// inclusion is one file or role, with the hosts that resolved to it.
type inclusion struct {
	segment  string
	outcome  *task.Outcome
	members  []*playHost
	fragment *playbook.Fragment
}

func newInclusion(o *task.Outcome) *inclusion {
	digest := sha256.Sum256([]byte(value.Repr(o.Include) + value.Repr(o.Params)))
	return &inclusion{segment: fmt.Sprintf("%d-%x", o.ID.Item, digest[:6]), outcome: o}
}

// include takes each group of hosts through what it resolved to.
func (ps *pass) include(j *taskRun, members []*playHost, all []taskOutcomes) {
	var inclusions []*inclusion
	bySegment := map[string]*inclusion{}
	for i, outcomes := range all {
		for _, o := range outcomes {
			if o.Include == nil || outcomes.whole().Failed() {
				continue
			}
			in := newInclusion(o)
			if known := bySegment[in.segment]; known != nil {
				in = known
			} else {
				bySegment[in.segment] = in
				inclusions = append(inclusions, in)
			}
			in.members = append(in.members, members[i])
		}
	}
	// Every host must meet its own items in their order.
	slices.SortStableFunc(inclusions, func(a, b *inclusion) int { return a.outcome.ID.Item - b.outcome.ID.Item })

	for _, in := range inclusions {
		if !ps.load(j, in) {
			return
		}
		ps.reportInclusion(j, in)
	}
	for _, in := range inclusions {
		ps.steps(in.fragment.Steps, in.members, ps.enter(j, in))
	}
}

// adoptIncluded gives a later wave the roles and handlers of an include that has run once.
func (ps *pass) adoptIncluded(j *taskRun, outcomes taskOutcomes) {
	for _, o := range outcomes {
		if o.Include == nil {
			continue
		}
		if in := newInclusion(o); ps.load(j, in) {
			ps.enter(j, in)
		}
	}
}

func (ps *pass) load(j *taskRun, in *inclusion) bool {
	fragment, err := ps.run.engine.Project.LoadInclude(j.task, in.outcome.Include, in.outcome.Sources)
	if err != nil {
		ps.run.abort(err)
		return false
	}
	in.fragment = fragment
	return true
}

// enter shows the play what an inclusion brings, and returns the frame of its steps.
func (ps *pass) enter(j *taskRun, in *inclusion) frame {
	fr := j.frame.below(in.segment).at(in.outcome.ID.Item)
	fr.params = ps.run.engine.Rule.Combine(fr.params, j.task.OwnVars, in.outcome.Params)
	fr.depth++
	if j.task.Kind == playbook.IncludeRole {
		fr.includer = j.task.Role
		fr.roleItem = ""
		if j.task.Loop != nil {
			fr.roleItem = value.Repr(in.outcome.Params)
		}
	}
	ps.shareRoles(in.fragment.Public)
	ps.addHandlers(in.fragment.Handlers, fr)
	return fr
}

// identity is equal for uses of a role that count as one. Each item of a loop
// is a use of its own for the included role, but not for its dependencies.
func (fr frame) identity(role *playbook.Role) string {
	if role.Parent == fr.includer {
		return role.Identity + fr.roleItem
	}
	return role.Identity
}

func (ps *pass) reportInclusion(j *taskRun, in *inclusion) {
	if in.members[0].caller != nil || j.frame.probing || !j.shown() {
		return
	}
	env := ps.run.env
	included := event.Included{Name: env.Secrets.Name(in.fragment.Name)}
	for _, m := range in.members {
		included.Hosts = append(included.Hosts, env.Secrets.Host(m.host.name))
	}
	if j.task.Loop != nil {
		included.Label = ps.renderer(j, in.members[0], in.outcome.Params).Label()
	}
	env.Sink.Emit(included)
}
