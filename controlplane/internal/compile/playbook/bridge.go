package playbook

import (
	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// Bridge finds the modules that were written for Ansible.
type Bridge interface {
	// Add makes known what a playbook's or a role's directory ships.
	Add(dir string)
	// Module returns nil, and no error, for a name that it does not know.
	Module(name string, collections []string) (*catalog.Entry, error)
	// Hint says what to install for such a name, if anything.
	Hint(name string) string
	// OverridesAction reports whether the project has an action plugin of this name.
	OverridesAction(name string) bool
	// RefuseLookup explains why a lookup that is written in Python cannot run, and is nil for any other name.
	RefuseLookup(name string, pos source.Pos) *source.Error
}

// findEntry returns nil for a custom resource, and for an unknown name. Like the
// core actions and muster's own plugins, a resource comes before a bridged module.
func (u *unit) findEntry(name string, at place) (*catalog.Entry, error) {
	entry, err := u.Catalog.Find(name, at.Collections)
	if entry != nil && entry.Action != nil && entry.Plugin == "" && u.Bridge.OverridesAction(name) {
		return u.Bridge.Module(name, at.Collections)
	}
	if err != nil || entry != nil && (entry.Module == "" || entry.Plugin != "") {
		return entry, err
	}
	if entry == nil {
		if _, custom := u.findResource(name, at); custom {
			return nil, nil
		}
	}
	return u.Bridge.Module(name, at.Collections)
}
