package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

// linkedCommands gives the command that muster runs when it is called by one of Ansible's names.
var linkedCommands = map[string]string{
	"ansible-playbook":  "run",
	"ansible":           "exec",
	"ansible-inventory": "inventory",
	"ansible-vault":     "vault",
	"ansible-galaxy":    "galaxy",
	"ansible-doc":       "doc",
}

// asLinked returns the arguments for muster itself. It answers --version in the form that tools parse, and then
// returns none.
func asLinked(app *command.App, args []string) (rest []string, err error) {
	name := filepath.Base(args[0])
	meant, linked := linkedCommands[name]
	if !linked && len(args) > 1 && args[1] == "run" {
		name, linked = "ansible-playbook", true
	}
	switch {
	case linked && slices.Contains(args, "--version"):
		settings, err := config.Load()
		if err != nil {
			return nil, err
		}
		return nil, app.Print(fmt.Sprintf(
			"%s [core %d.%d.%d]\n  config file = %s\n  executable location = %s\n  muster version = %s\n", name,
			release.AnsibleMajor, release.AnsibleMinor, release.AnsibleRevision, cmp.Or(settings.File, "None"),
			app.Linked.Self, release.Version))
	case meant != "":
		return append([]string{meant}, args[1:]...), nil
	}
	return args[1:], nil
}
