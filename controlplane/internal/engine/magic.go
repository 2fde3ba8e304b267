package engine

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// remainingHosts lists the hosts of the play and of the batch that have not failed, whichever waves they are in.
type remainingHosts struct {
	play, batch value.List
	// failures is the run's count of them when the lists were made.
	failures int64
}

func (ps *pass) stillStanding() *remainingHosts {
	failures := ps.run.hosts.failures.Load()
	if cached := ps.standing.Load(); cached != nil && cached.failures == failures {
		return cached
	}
	s := &remainingHosts{play: value.List{}, batch: value.List{}, failures: failures}
	for _, name := range ps.playRun.names {
		if !ps.run.hosts.get(value.String(name)).out() {
			s.play = append(s.play, name)
		}
	}
	for _, h := range ps.batch.hosts {
		if !h.out() {
			s.batch = append(s.batch, value.Text(h.name))
		}
	}
	ps.standing.Store(s)
	return s
}

// hostMagic holds the variables that muster defines for a host.
type hostMagic struct {
	hosts *hosts
	host  *host
	store *vars.Store
}

func (m hostMagic) Get(name string) (value.Value, bool) {
	options := &m.hosts.run.engine.Options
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
		return value.Text(m.hosts.playDir), true
	case "hostvars":
		return m.hosts.hostvars, true
	case "groups":
		return m.hosts.groups(), true
	case "ansible_facts":
		return m.store.Facts(), true
	case "ansible_check_mode":
		return value.Bool(options.Check), true
	case "ansible_diff_mode":
		return value.Bool(options.Diff), true
	case "ansible_verbosity":
		return value.Int(options.Verbosity), true
	case "ansible_forks":
		return value.Int(options.Forks), true
	}
	return options.Magic.Get(name)
}

// Names leaves out hostvars, which would hold itself.
func (m hostMagic) Names() []string {
	return defined(m, append(m.hosts.run.engine.Options.Magic.Names(),
		"inventory_hostname", "inventory_hostname_short", "group_names", "groups", "playbook_dir",
		"ansible_facts", "ansible_check_mode", "ansible_diff_mode", "ansible_verbosity", "ansible_forks"))
}

func defined(layer vars.Layer, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { _, ok := layer.Get(name); return !ok })
}

// taskMagic adds those that it defines for a task.
type taskMagic struct {
	visit *visit
	scope *vars.Scope
	host  hostMagic
}

func (m taskMagic) Get(name string) (value.Value, bool) {
	ps, t := m.visit.pass, m.visit.job.task
	p := ps.playRun
	switch name {
	case "vars":
		return jinja.Scoped{Scope: m.scope}, true
	case "ansible_search_path":
		return value.Texts(t.Search), true
	case "ansible_play_name":
		return value.Text(p.settings.name), true
	case "ansible_play_hosts_all":
		return p.names, p.names != nil
	case "ansible_play_hosts":
		return ps.batch.departures.remaining(ps.stillStanding().play, m.visit.job.frame.position), p.names != nil
	case "ansible_play_batch", "play_hosts":
		return ps.batch.departures.remaining(ps.stillStanding().batch, m.visit.job.frame.position), p.names != nil
	case "role_names", "ansible_role_names", "ansible_play_role_names", "ansible_dependent_role_names":
		return roleNames(slices.Concat(p.play.Listed, ps.roles.Load().roles), name), true
	case "role_name",
		"ansible_role_name",
		"role_path",
		"ansible_collection_name",
		"ansible_parent_role_names",
		"ansible_parent_role_paths":
		return t.Role.Variable(name)
	}
	return m.host.Get(name)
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

// Names leaves out `vars`, which would hold itself.
func (m taskMagic) Names() []string {
	return defined(m, append(m.host.Names(), "hostvars", "ansible_search_path", "ansible_play_name",
		"ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts", "role_names",
		"ansible_role_names", "ansible_play_role_names", "ansible_dependent_role_names", "role_name",
		"ansible_role_name", "role_path", "ansible_collection_name", "ansible_parent_role_names",
		"ansible_parent_role_paths"))
}
