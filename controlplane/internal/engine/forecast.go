package engine

import (
	"context"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Hosts lists the hosts that a play would select at the start of a run, and its name.
func (e Engine) Hosts(ctx context.Context, play *playbook.Play) (name string, hosts []string, err error) {
	if err := e.Project.ReadPlaybookVars(play.Dir); err != nil {
		return "", nil, err
	}
	return e.newRun().forecastPlay(ctx, play)
}

// forecastPlay does not read the variables beside the play's playbook, which earlier plays must not see.
func (r *run) forecastPlay(ctx context.Context, play *playbook.Play) (name string, hosts []string, err error) {
	p := r.newPlayRun(0, play)
	render := p.renderer(ctx)
	hosts, err = p.selectHosts(render)
	return p.renderName(render), hosts, err
}

// Forecast describes every play as far as it is known before any task has run.
func (e Engine) Forecast(ctx context.Context, plan *playbook.Plan) ([]Play, error) {
	r := e.newRun()
	var plays []Play
	// hasRun is set once an earlier play has hosts, and regroups once it may change the inventory.
	var hasRun, regroups bool
	for i, play := range plan.Plays {
		name, hosts, err := r.forecastPlay(ctx, play)
		// An earlier play, or a prompt, may yet define what the pattern lacks.
		if err != nil && !hasRun && len(play.Prompts) == 0 {
			return nil, source.At(play.Pos, err)
		}
		templated := play.Hosts.Value.Kind() == value.KindOpaque
		plays = append(plays, Play{
			Index: i, Name: name, Hosts: hosts, Whole: runsWhole(play, hosts),
			Provisional: err != nil || regroups || hasRun && templated,
			Labels:      r.newPlayRun(i, play).labels(ctx, hosts),
		})
		if len(hosts) > 0 || err != nil {
			hasRun = true
			regroups = regroups || anyTask(play, mayChangeInventory)
		}
	}
	return plays, nil
}

// unreached lists the hosts that plays would select now, and that are not through the first of them.
func (r *run) unreached(ctx context.Context, plays []*playbook.Play) (names []string) {
	listed := map[string]bool{}
	for i, play := range plays {
		_, hosts, _ := r.forecastPlay(ctx, play) // A pattern that cannot be rendered names nobody.
		for _, name := range hosts {
			h := r.hosts.get(name)
			if listed[name] || i == 0 && h.lastPlay == play {
				continue
			}
			listed[name] = true
			names = append(names, name)
		}
	}
	return names
}

// runsWhole reports whether a play needs no waves: it is on localhost alone, or cannot change a node.
func runsWhole(play *playbook.Play, hosts []string) bool {
	remote := func(name string) bool { return !inventory.IsLocal(name) }
	if len(hosts) > 0 && !slices.ContainsFunc(hosts, remote) {
		return true
	}
	return !anyTask(play, mayChangeNode)
}

func anyTask(play *playbook.Play, holds func(*playbook.Task) bool) (found bool) {
	play.Walk(func(t *playbook.Task) { found = found || holds(t) })
	return found
}

// unknownInclude reports whether a task brings in others that only the run can tell.
func unknownInclude(t *playbook.Task) bool { return t.IsInclude() && t.Preloaded == nil }

func mayChangeNode(t *playbook.Task) bool { return t.IsResource() || unknownInclude(t) }

func mayChangeInventory(t *playbook.Task) bool {
	if t.Kind == playbook.Meta {
		return t.Args.Text("verb") == "refresh_inventory"
	}
	return unknownInclude(t) || t.Entry != nil && (t.Entry.JoinsGroup || t.Entry.AddsHost)
}
