// Package ansiblename reads the names under which Ansible knows its own modules and plugins.
package ansiblename

import "strings"

// Short strips ansible.builtin. or ansible.legacy. from a name.
func Short(name string) string {
	if short, ok := strings.CutPrefix(name, "ansible.builtin."); ok {
		return short
	}
	return strings.TrimPrefix(name, "ansible.legacy.")
}
