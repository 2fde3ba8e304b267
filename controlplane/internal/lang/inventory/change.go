package inventory

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// AddHost does the work of add_host: it makes the host if need be, puts it in
// groups and sets vars. The name may end in a port.
func (inv *Inventory) AddHost(name string, groups []string, vars *value.Map) (changed bool, err error) {
	at, err := parseAddress(name)
	if err != nil {
		return false, err
	}
	if slices.Contains(groups, "") {
		return false, errNamelessGroup
	}
	vars = vars.Clone()
	if at.port != 0 {
		vars.Set("ansible_port", value.Int(at.port)).Set("ansible_ssh_port", value.Int(at.port))
	}

	inv.mu.Lock()
	defer inv.mu.Unlock()
	inv.changes = append(inv.changes, func(fresh *Inventory) error {
		_, err := fresh.AddHost(name, groups, vars)
		return err
	})
	changed = inv.hosts[at.name] == nil
	h, err := inv.host(at, originOf(value.Null{}, value.Null{}))
	if err != nil {
		return false, err
	}
	if changed {
		inv.all.addHost(h)
	}
	for name, v := range vars.All() {
		if old, ok := h.vars.Get(name); !ok || !value.Equal(old, v) {
			changed = true
		}
	}
	h.setVars(vars)
	touched := make([]*group, len(groups))
	for i, name := range groups {
		touched[i] = inv.group(name)
		changed = touched[i] != inv.all && touched[i].addHost(h) || changed
	}
	if !changed {
		return false, nil
	}
	return true, inv.complete(touched, []*Host{h})
}

// SplitPort reads the name that add_host is given. The port is 0 if there is none.
func SplitPort(name string) (host string, port int, err error) {
	at, err := parseAddress(name)
	return at.name, at.port, err
}

var errNamelessGroup = errors.New("the name of a group cannot be empty")

// AddToGroup does the work of group_by: it puts a host in a group, and that
// group under parents. Spaces in the names of groups become hyphens.
func (inv *Inventory) AddToGroup(host, group string, parents []string) (changed bool, err error) {
	names := append([]string{group}, parents...)
	if slices.Contains(names, "") {
		return false, errNamelessGroup
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	h := inv.find(host)
	if h == nil {
		return false, fmt.Errorf("the inventory has no host %q", host)
	}
	inv.changes = append(inv.changes, func(fresh *Inventory) (err error) {
		if _, listed := fresh.Host(host); listed {
			_, err = fresh.AddToGroup(host, group, parents)
		}
		return err
	})
	return inv.regroup(h, names)
}

// regroup puts h in the first of the named groups, and that under the others.
func (inv *Inventory) regroup(h *Host, names []string) (changed bool, err error) {
	count := len(inv.groups)
	groups := make([]*group, len(names))
	for i, name := range names {
		groups[i] = inv.group(strings.ReplaceAll(name, " ", "-"))
	}
	for _, parent := range groups[1:] {
		if parent == inv.all && groups[0] == inv.all {
			continue
		}
		var added bool
		added, err = parent.addChild(groups[0])
		if err != nil {
			break
		}
		changed = changed || added
	}
	if err == nil && groups[0] != inv.all && groups[0].addHost(h) || len(inv.groups) > count {
		changed = true
	}
	if !changed {
		return false, err
	}
	return true, errors.Join(err, inv.complete(groups, []*Host{h}))
}

// complete completes the inventory after groups and hosts have been added or changed.
func (inv *Inventory) complete(groups []*group, hosts []*Host) error {
	defer inv.invalidate()
	if err := inv.adopt(groups); err != nil {
		return err
	}
	inv.sortUngrouped(hosts)
	return inv.readVars(hosts)
}
