package command

import (
	"cmp"
	"maps"
	"strings"

	"github.com/spf13/pflag"
)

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

// OtherSpellings lets a set of flags answer to Ansible's further names for them.
func OtherSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(otherFlagNames[name], name))
}

// AllowAbbreviations lets the start of a flag's name stand for it, as Ansible does: scripts say --extra-var and --tag.
func AllowAbbreviations(flags *pflag.FlagSet) {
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
