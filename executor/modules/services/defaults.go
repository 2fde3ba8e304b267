package services

import (
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// managerDefaults lets service take the module_defaults of the module that Ansible would hand the task to.
type managerDefaults struct {
	Defaults *value.Map `arg:"_defaults" doc:"The module_defaults of systemd_service and of sysvinit."`
}

// under returns the task's arguments over the defaults for a manager, or nil if that has none.
func (d managerDefaults) under(node *module.Node, manager string) *value.Map {
	if manager == "systemd" {
		manager = "systemd_service"
	}
	defaults := d.Defaults.Map(manager)
	if defaults.Len() == 0 {
		return nil
	}
	merged := defaults.Clone().Update(module.Given(node))
	merged.Delete("_defaults")
	merged.Delete("daemonize") // It has no effect, and only sysvinit knows it.
	return merged
}
