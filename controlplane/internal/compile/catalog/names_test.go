package catalog

import (
	"context"
	"testing"

	"github.com/musterfleet/muster/proto/module"
)

func TestModulesAreFoundByTheirOtherNames(t *testing.T) {
	nothing := func(context.Context, *module.Node, struct{}) (module.Plan, error) { return module.Plan{}, nil }
	c := New([]module.Module{module.New("systemd_service", nothing), module.New("sysctl", nothing)}, nil, nil)
	for name, want := range map[string]string{
		"systemd": "systemd_service", "ansible.builtin.systemd": "systemd_service", "ansible.posix.sysctl": "sysctl", "community.general.sysctl": "",
	} {
		got := ""
		if entry, _ := c.Find(name, nil); entry != nil {
			got = entry.Module
		}
		if got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
