package engine

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/proto/value"
)

// inclusion is one file or role, with the hosts that resolved to it.
type inclusion struct {
	segment string
	item    int
	outcome *Outcome
	members []*member
}

// resolveInclude is the evaluation of an include for one host and item.
func (t *turn) resolveInclude(args *value.Map) error {
	if _, err := t.load(args); err != nil {
		return err
	}
	t.outcome.Include, t.outcome.Params = args, t.locals
	t.outcome.Result = value.NewMap(3).Set("changed", value.Bool(false)).Set("include_args", args)
	if file, ok := args.Get("file"); ok {
		t.outcome.Result.Set("include", file).Set("include_args", &value.Map{})
	}
	return nil
}

func (t *turn) load(args *value.Map) (*playbook.Fragment, error) {
	if t.job.frame.depth >= playbook.MaxNesting {
		return nil, fmt.Errorf("includes and custom resources nest deeper than the limit of %d; one of them probably includes itself", playbook.MaxNesting)
	}
	return t.Compiler.Load(t.task, args)
}

// include takes each group of hosts through what it resolved to.
func (b *batch) include(j *job, members []*member, endings []ending) {
	var inclusions []*inclusion
	bySegment := map[string]*inclusion{}
	for i, e := range endings {
		for _, o := range e {
			if o.Include == nil || e.whole().failed() {
				continue
			}
			digest := sha256.Sum256([]byte(value.Repr(o.Include) + value.Repr(o.Params)))
			segment := fmt.Sprintf("%d-%x", o.ID.Item, digest[:6])
			if bySegment[segment] == nil {
				bySegment[segment] = &inclusion{segment: segment, item: o.ID.Item, outcome: o}
				inclusions = append(inclusions, bySegment[segment])
			}
			bySegment[segment].members = append(bySegment[segment].members, members[i])
		}
	}
	// Every host must meet its own items in their order.
	slices.SortStableFunc(inclusions, func(a, b *inclusion) int { return a.item - b.item })

	fragments := make([]*playbook.Fragment, len(inclusions))
	for i, in := range inclusions {
		var err error
		if fragments[i], err = b.Compiler.Load(j.task, in.outcome.Include); err != nil {
			b.abort(err)
			return
		}
		b.reportInclusion(j, in, fragments[i])
	}
	for i, in := range inclusions {
		fr := j.frame.below(in.segment)
		fr.params, fr.depth = b.Compiler.Rule.Combine(fr.params, j.task.OwnVars, in.outcome.Params), fr.depth+1
		if j.task.Kind == playbook.IncludeRole {
			fr.includer, fr.roleItem = j.task.Role, ""
			if j.task.Loop != nil {
				fr.roleItem = value.Repr(in.outcome.Params)
			}
		}
		b.share(fragments[i].Public)
		b.addHandlers(fragments[i].Handlers, fr)
		b.steps(fragments[i].Steps, in.members, fr)
	}
}

// identity is equal for uses of a role that count as one. Each item of a loop
// is a use of its own for the included role, but not for its dependencies.
func (fr frame) identity(role *playbook.Role) string {
	if role.Parent == fr.includer {
		return role.Identity + fr.roleItem
	}
	return role.Identity
}

func (b *batch) reportInclusion(j *job, in *inclusion, fragment *playbook.Fragment) {
	if in.members[0].within != nil || j.frame.probing {
		return
	}
	included := event.Included{Name: b.Secrets.Text(fragment.Name)}
	for _, m := range in.members {
		included.Hosts = append(included.Hosts, b.Secrets.Text(m.name))
	}
	if j.task.Loop != nil {
		t := b.newTurn(j, in.members[0])
		t.setLocals(in.outcome.Params)
		t.noLog = t.hidden()
		included.Label = t.label()
	}
	b.emit(included)
}
