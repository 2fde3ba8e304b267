package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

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

// otherFlagNames are the further names that Ansible has for flags.
var otherFlagNames = map[string]string{
	"inventory-file":     "inventory",
	"key-file":           "private-key",
	"conn-pass-file":     "connection-password-file",
	"become-pass-file":   "become-password-file",
	"vault-pass-file":    "vault-password-file",
	"ask-vault-password": "ask-vault-pass",
	"format":             "output",
}

func otherSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(otherFlagNames[name], name))
}

// allowAbbreviations lets the start of a flag's name stand for it, as Ansible does: scripts say --extra-var and --tag.
func allowAbbreviations(flags *pflag.FlagSet) {
	names := maps.Clone(otherFlagNames)
	flags.VisitAll(func(f *pflag.Flag) { names[f.Name] = f.Name })
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, written string) pflag.NormalizedName {
		meant := names[written]
		if meant != "" {
			return pflag.NormalizedName(meant)
		}
		for name, flag := range names {
			if strings.HasPrefix(name, written) && flag != meant {
				if meant != "" {
					return pflag.NormalizedName(written)
				}
				meant = flag
			}
		}
		return pflag.NormalizedName(cmp.Or(meant, written))
	})
}

// asLinked returns the arguments for muster itself. It answers --version in the form that tools parse, and then
// returns none.
func (a *app) asLinked(args []string) (rest []string, err error) {
	name := filepath.Base(args[0])
	command, linked := linkedCommands[name]
	if !linked && len(args) > 1 && args[1] == "run" {
		name, linked = "ansible-playbook", true
	}
	switch {
	case linked && slices.Contains(args, "--version"):
		settings, err := config.Load()
		if err != nil {
			return nil, err
		}
		return nil, a.print(fmt.Sprintf(
			"%s [core %d.%d.%d]\n  config file = %s\n  executable location = %s\n  muster version = %s\n", name,
			release.AnsibleMajor, release.AnsibleMinor, release.AnsibleRevision, cmp.Or(settings.File, "None"),
			a.linked.Self, release.Version))
	case command != "":
		return append([]string{command}, args[1:]...), nil
	}
	return args[1:], nil
}
