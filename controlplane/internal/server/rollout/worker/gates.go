package worker

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// gateHosts is the pattern of --gate-hosts. It is matched again and again, since tasks may add hosts and groups.
type gateHosts struct {
	pattern   string
	inventory *inventory.Inventory
}

func (w *worker) gateHosts(session *runner.Session) gateHosts {
	return gateHosts{pattern: w.assignment.GetPolicy().GetGateHosts(), inventory: session.Inventory}
}

// leftOut names the hosts that the pattern does not match now.
func (g gateHosts) leftOut(mustMatch bool) (names []string, err error) {
	if g.pattern == "" {
		return nil, nil
	}
	matching, err := g.inventory.Hosts(g.pattern)
	if err != nil {
		return nil, err
	}
	if len(matching) == 0 && mustMatch {
		return nil, fmt.Errorf("--gate-hosts %s matches no host", g.pattern)
	}
	gated := map[string]bool{}
	for _, host := range matching {
		gated[host.Name] = true
	}
	all, err := g.inventory.Hosts("all")
	for _, host := range all {
		if !gated[host.Name] {
			names = append(names, host.Name)
		}
	}
	return names, err
}
