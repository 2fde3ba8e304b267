// Package firewalls holds the modules for the programs that manage a node's packet filter.
package firewalls

import "github.com/musterfleet/muster/proto/module"

// All returns the modules of this family.
func All() []module.Module {
	return []module.Module{firewalld(), ufw()}
}
