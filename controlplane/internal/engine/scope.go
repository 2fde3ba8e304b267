package engine

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/proto/value"
)

// sharedRoles flattens the variables of the roles that a whole play sees.
type sharedRoles struct {
	roles          []*playbook.Role
	defaults, vars *value.Map
}

// noRole stands in for the role of a task that is in none.
var noRole playbook.Role

// scopeOf stacks the variables that the task sees on h, strongest first.
func (v *visit) scopeOf(h *host, store *vars.Store, locals *value.Map) *vars.Scope {
	r, p := v.pass.run, v.pass.playRun
	role := v.job.task.Role
	shared := v.pass.roles.Load()
	if role == nil {
		role = &noRole
	}
	scope := &vars.Scope{Layers: make([]vars.Layer, 0, 16), Rule: r.engine.Rule}
	add := func(maps ...*value.Map) {
		for _, m := range maps {
			if m.Len() > 0 {
				scope.Layers = append(scope.Layers, m)
			}
		}
	}
	add(locals)
	if l := p.lockstep; l != nil && l.delegates && h == v.member.host && v.site.Rehearsal == nil {
		scope.Layers = append(scope.Layers, ownReads{l, h.name})
	}
	scope.Layers = append(scope.Layers, taskMagic{v, scope, hostMagic{r.hosts, h, store}})
	add(r.engine.Extra, v.job.frame.params, role.Params)
	scope.Layers = append(scope.Layers, store.Layer(vars.Set), store.Layer(vars.Included))
	add(v.job.task.Vars, role.Vars, shared.vars)
	for i, file := range slices.Backward(p.play.VarsFiles) {
		if reread := p.literalVars[i].Load(); reread != nil {
			file.Vars = reread
		} else if v.member.varsFiles != nil {
			file.Vars = v.member.varsFiles[i]
		}
		add(file.Vars)
	}
	add(p.answers, p.play.Vars)
	scope.Layers = append(scope.Layers, r.injected(store), h.inventory)
	add(role.Defaults, shared.defaults)
	return scope
}

// hostvarsScope is the variable hostvars.
type hostvarsScope struct{ hosts *hosts }

func (s hostvarsScope) Lookup(name string) (value.Value, bool) {
	if _, listed := s.hosts.run.engine.Inventory.Host(name); !listed {
		return nil, false
	}
	return s.hosts.get(name).entry(), true
}

func (s hostvarsScope) Names() (names []string) {
	all, _ := s.hosts.groupsScope().Lookup("all")
	value.EachScalar(all, func(name string) { names = append(names, name) })
	return names
}

// hostEntry is a host's entry in hostvars: what it has outside any play, as it would be without waves.
type hostEntry struct {
	hosts     *hosts
	host      *host
	variables *vars.Scope
}

func (all *hosts) newEntry(h *host) hostEntry {
	r := all.run
	layers := []vars.Layer{
		hostMagic{all, h, h.store}, r.engine.Extra,
		h.store.Layer(vars.Set), h.store.Layer(vars.Included), r.injected(h.store), h.inventory,
	}
	return hostEntry{hosts: all, host: h, variables: &vars.Scope{Layers: layers, Rule: r.engine.Rule}}
}

// Lookup also registers the literal passwords that are read.
func (e hostEntry) Lookup(name string) (value.Value, bool) {
	v, ok := e.variables.Lookup(name)
	if !e.hosts.run.engine.Extra.Has(name) {
		v, ok = e.inLockstep(name, v, ok)
	}
	if ok && task.IsPasswordName(name) {
		value.EachScalar(v, e.hosts.run.env.Secrets.Add)
	}
	return v, ok
}

func (e hostEntry) Names() []string { return e.namesInLockstep(e.variables.Names(), "") }
