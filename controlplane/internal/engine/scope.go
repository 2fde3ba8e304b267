package engine

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// scopeOf stacks the variables that the turn's task sees on h, strongest first.
func (t *turn) scopeOf(h *host, store *vars.Store) *vars.Scope {
	role, shared := t.task.Role, t.shared.Load()
	if role == nil {
		role = &playbook.Role{}
	}
	layers := make([]vars.Layer, 0, 16)
	add := func(maps ...*value.Map) {
		for _, m := range maps {
			if m.Len() > 0 {
				layers = append(layers, m)
			}
		}
	}
	add(t.locals)
	layers = append(layers, taskMagic{t, hostMagic{t.run, h, store}})
	add(t.Compiler.Extra, t.job.frame.params, role.Params)
	layers = append(layers, store.Layer(vars.Set), store.Layer(vars.Included))
	add(t.task.Vars, role.Vars, shared.vars)
	for i, file := range slices.Backward(t.play.VarsFiles) {
		if t.member.varsFiles != nil {
			file.Vars = t.member.varsFiles[i]
		}
		add(file.Vars)
	}
	add(t.answers, t.play.Vars)
	layers = append(layers, t.injected(store), h.inventory)
	add(role.Defaults, shared.defaults)
	return &vars.Scope{Layers: layers, Rule: t.Compiler.Rule}
}

// ownScope is a host's entry in hostvars: what it has outside any play.
func (r *run) ownScope(h *host) value.Value {
	return jinja.Scoped{Own: true, Scope: hostScope{run: r, Scope: &vars.Scope{Rule: r.Compiler.Rule, Layers: []vars.Layer{
		hostMagic{r, h, h.store}, r.Compiler.Extra, h.store.Layer(vars.Set), h.store.Layer(vars.Included), r.injected(h.store), h.inventory,
	}}}}
}

// nobody stands in for a host where a play has none yet.
func (r *run) nobody() *host {
	return &host{inventory: (*value.Map)(nil), store: &vars.Store{}, prediction: &prediction{}}
}

// hostsScope is the variable hostvars.
type hostsScope struct{ *run }

func (s hostsScope) Lookup(name string) (value.Value, bool) {
	if _, listed := s.Inventory.Host(name); !listed {
		return nil, false
	}
	return s.host(name).own(), true
}

func (s hostsScope) Names() (names []string) {
	all, _ := s.Inventory.Groups().Get("all")
	value.EachScalar(all, func(name string) { names = append(names, name) })
	return names
}

// sharedRoles flattens the variables of the roles that a whole play sees.
type sharedRoles struct {
	roles          []*playbook.Role
	defaults, vars *value.Map
}

func (b *batch) share(roles []*playbook.Role) {
	if len(roles) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	old := b.shared.Load()
	defaults, variables := []*value.Map{old.defaults}, []*value.Map{old.vars}
	for _, role := range roles {
		defaults, variables = append(defaults, role.OwnDefaults), append(variables, role.OwnVars)
	}
	b.shared.Store(&sharedRoles{slices.Concat(old.roles, roles), b.Compiler.Rule.Combine(defaults...), b.Compiler.Rule.Combine(variables...)})
}

// standing lists the hosts of the play and of the batch that have not failed.
type standing struct{ play, batch value.List }

func (b *batch) stillStanding() *standing {
	if cached := b.standing.Load(); cached != nil {
		return cached
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	s := &standing{value.List{}, value.List{}}
	for _, name := range b.playHosts {
		if h, started := b.hosts[value.String(name)]; !started || !h.out() {
			s.play = append(s.play, name)
		}
	}
	for _, m := range b.members {
		if !m.out() {
			s.batch = append(s.batch, value.Text(m.name))
		}
	}
	b.standing.Store(s)
	return s
}

// hostMagic holds the variables that muster defines for a host.
type hostMagic struct {
	run   *run
	host  *host
	store *vars.Store
}

func (m hostMagic) Get(name string) (value.Value, bool) {
	switch name {
	case "inventory_hostname":
		return value.Text(m.host.name), m.host.name != ""
	case "inventory_hostname_short":
		if short, _, _ := strings.Cut(m.host.name, "."); strings.Trim(m.host.name, "0123456789.") != "" {
			return value.Text(short), true
		}
		return value.Text(m.host.name), m.host.name != ""
	case "group_names":
		if m.host.listed == nil {
			return value.List{}, m.host.name != ""
		}
		return m.host.listed.GroupNames(), true
	case "playbook_dir":
		return value.Text(m.run.playDir), true
	case "hostvars":
		return m.run.hostvars, true
	case "groups":
		return m.run.Inventory.Groups(), true
	case "ansible_facts":
		return m.store.Facts(), true
	case "ansible_check_mode":
		return value.Bool(m.run.Check), true
	case "ansible_diff_mode":
		return value.Bool(m.run.Diff), true
	case "ansible_verbosity":
		return value.Int(m.run.Verbosity), true
	case "ansible_forks":
		return value.Int(m.run.Forks), true
	}
	return m.run.Magic.Get(name)
}

// Names leaves out hostvars, which would hold itself.
func (m hostMagic) Names() []string {
	return defined(m, append(m.run.Magic.Names(), "inventory_hostname", "inventory_hostname_short", "group_names", "groups", "playbook_dir",
		"ansible_facts", "ansible_check_mode", "ansible_diff_mode", "ansible_verbosity", "ansible_forks"))
}

func defined(layer vars.Layer, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { _, ok := layer.Get(name); return !ok })
}

// taskMagic adds those that it defines for a task.
type taskMagic struct {
	turn *turn
	hostMagic
}

func (m taskMagic) Get(name string) (value.Value, bool) {
	t := m.turn
	switch name {
	case "vars":
		return jinja.Scoped{Scope: t.scope}, true
	case "ansible_search_path":
		return value.Texts(t.task.Search), true
	case "ansible_play_name":
		return value.Text(t.name), true
	case "ansible_play_hosts_all":
		return t.playHosts, t.playHosts != nil
	case "ansible_play_hosts":
		return t.stillStanding().play, t.playHosts != nil
	case "ansible_play_batch", "play_hosts":
		return t.stillStanding().batch, t.playHosts != nil
	case "role_names", "ansible_role_names", "ansible_play_role_names", "ansible_dependent_role_names":
		return roleNames(slices.Concat(t.play.Listed, t.shared.Load().roles), name), true
	case "role_name", "ansible_role_name", "role_path", "ansible_collection_name", "ansible_parent_role_names", "ansible_parent_role_paths":
		return roleMagic(t.task.Role, name)
	}
	return m.hostMagic.Get(name)
}

func roleNames(own []*playbook.Role, variable string) value.List {
	var roles []*playbook.Role
	if variable != "ansible_dependent_role_names" {
		roles = slices.Clone(own)
	}
	for _, role := range own {
		if variable == "ansible_role_names" || variable == "ansible_dependent_role_names" {
			roles = append(roles, role.Dependencies()...)
		}
	}
	names := value.List{}
	for _, role := range roles {
		if name := value.Value(value.Text(role.FullName())); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func roleMagic(role *playbook.Role, name string) (value.Value, bool) {
	switch {
	case role == nil:
		return nil, false
	case name == "role_name":
		return value.Text(role.Name), true
	case name == "ansible_role_name":
		return value.Text(role.FullName()), true
	case name == "role_path":
		return value.Text(role.Path), true
	case name == "ansible_collection_name" && role.Collection == "":
		return value.Null{}, true
	case name == "ansible_collection_name":
		return value.Text(role.Collection), true
	}
	var parents value.List
	for parent := role.Parent; parent != nil; parent = parent.Parent {
		if name == "ansible_parent_role_paths" {
			parents = append(parents, value.Text(parent.Path))
		} else {
			parents = append(parents, value.Text(parent.FullName()))
		}
	}
	return parents, parents != nil
}

// Names leaves out `vars`, which would hold itself.
func (m taskMagic) Names() []string {
	return defined(m, append(m.hostMagic.Names(), "hostvars", "ansible_search_path", "ansible_play_name",
		"ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts", "role_names", "ansible_role_names",
		"ansible_play_role_names", "ansible_dependent_role_names", "role_name", "ansible_role_name", "role_path", "ansible_collection_name",
		"ansible_parent_role_names", "ansible_parent_role_paths"))
}
