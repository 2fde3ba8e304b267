package worker

import (
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// ungated names the hosts that --gate-hosts leaves out. A host that a task adds later is not among them, and is judged.
func (w *worker) ungated(session *runner.Session) (names []string, err error) {
	pattern := w.assignment.GetPolicy().GetGateHosts()
	if pattern == "" {
		return nil, nil
	}
	matching, err := session.Inventory.Hosts(pattern)
	if err != nil {
		return nil, err
	}
	if len(matching) == 0 {
		return nil, fmt.Errorf("--gate-hosts %s matches no host", pattern)
	}
	gated := map[string]bool{}
	for _, host := range matching {
		gated[host.Name] = true
	}
	all, err := session.Inventory.Hosts("all")
	for _, host := range all {
		if !gated[host.Name] {
			names = append(names, host.Name)
		}
	}
	return names, err
}
