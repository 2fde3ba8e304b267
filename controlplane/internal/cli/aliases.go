package cli

import (
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
)

// linkedCommands gives the command that muster runs when it is called by one of Ansible's names.
var linkedCommands = map[string]string{
	"ansible-playbook":  "run",
	"ansible":           "exec",
	"ansible-inventory": "inventory",
	"ansible-vault":     "vault",
	"ansible-galaxy":    "galaxy",
	"ansible-pull":      "pull",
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
		return nil, printAnsibleVersion(app, name)
	case meant != "":
		return append([]string{meant}, args[1:]...), nil
	}
	return args[1:], nil
}
