package executor

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/proto/filestamp"
)

// loginSettings is the state of the files that decide whether a login is allowed, and with which groups, limits and
// environment. It holds those that exist, by path.
type loginSettings map[string]filestamp.Stamp

func readLoginSettings() loginSettings {
	settings := loginSettings{}
	for _, path := range []string{
		"/etc/passwd", "/etc/shadow", "/etc/group", "/etc/nsswitch.conf", "/etc/login.defs",
		"/etc/environment", "/etc/default/locale", "/etc/locale.conf",
		"/etc/sudoers", "/etc/sudo.conf", "/etc/doas.conf",
		"/etc/security/access.conf", "/etc/security/group.conf",
		"/etc/security/limits.conf", "/etc/security/pam_env.conf",
	} {
		settings.add(path)
	}
	for _, dir := range []string{"/etc/sudoers.d", "/etc/security/limits.d", "/etc/pam.d"} {
		settings.add(dir)
		entries, _ := os.ReadDir(dir) // Of one that this user may not read, only the directory's own time is known.
		for _, entry := range entries {
			settings.add(filepath.Join(dir, entry.Name()))
		}
	}
	return settings
}

func (s loginSettings) add(path string) {
	if stamp, err := filestamp.Of(path); err == nil {
		s[path] = stamp
	}
}

func (s loginSettings) equal(other loginSettings) bool { return maps.Equal(s, other) }
