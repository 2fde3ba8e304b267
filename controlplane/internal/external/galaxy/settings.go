package galaxy

import (
	"time"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
)

// Configured returns an installer with the paths and the servers of ansible.cfg.
func Configured(settings *config.Settings) Installer {
	g := settings.Galaxy
	in := Installer{
		RolesPath:       settings.RolesPath,
		CollectionsPath: settings.CollectionsPath,
		Unsupported:     g.Unsupported,
		Insecure:        g.Insecure,
		Timeout:         time.Duration(g.Seconds) * time.Second,
	}
	for _, server := range g.Servers {
		in.Servers = append(in.Servers, Server(*server))
	}
	if in.Servers == nil {
		in.Servers = []Server{{URL: g.URL}}
	}
	return in
}
