package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
)

// vaultFlags name vault passwords.
type vaultFlags struct {
	ids, files []string
	ask        bool
}

func (f *vaultFlags) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.ids, "vault-id", nil,
		"a vault password, as `LABEL@SOURCE`, where the source is a file, a script or prompt")
	flags.StringArrayVar(&f.files, "vault-password-file", nil, "a `FILE` or script that gives a vault password")
	flags.BoolVarP(&f.ask, "ask-vault-pass", "J", false, "ask for a vault password")
}

func (f *vaultFlags) specs(settings *config.Settings) []string {
	specs := slices.Concat(settings.VaultIdentities, f.ids)
	for _, file := range append(slices.Clone(f.files), settings.VaultPasswordFile) {
		if file != "" && !slices.Contains(specs, settings.VaultIdentity+"@"+file) {
			specs = append(specs, settings.VaultIdentity+"@"+file)
		}
	}
	if f.ask || settings.AskVaultPass {
		specs = append(specs, settings.VaultIdentity+"@prompt")
	}
	return specs
}

// keyring reads the vault passwords, which become secrets. A fresh one, that is
// about to encrypt something, is asked for twice.
func (a *app) keyring(
	ctx context.Context, f *vaultFlags, settings *config.Settings, fresh bool,
) (*vault.Keyring, error) {
	keyring := &vault.Keyring{MatchLabels: settings.MatchVaultName}
	for _, spec := range f.specs(settings) {
		identity, err := vault.ReadIdentity(ctx, spec,
			func(label string) ([]byte, error) { return a.askVaultPassword(ctx, label, fresh) })
		if err != nil {
			return nil, err
		}
		a.secrets.Add(string(identity.Password))
		keyring.Identities = append(keyring.Identities, identity)
	}
	return keyring, nil
}

func (a *app) askVaultPassword(ctx context.Context, label string, fresh bool) ([]byte, error) {
	what := "Vault password"
	if fresh {
		what = "New Vault password"
	}
	if label != "" && label != "default" {
		what += fmt.Sprintf(" (%s)", label)
	}
	password, err := a.askPassword(ctx, what+": ")
	if err != nil || !fresh {
		return []byte(password), err
	}
	again, err := a.askPassword(ctx, "Confirm "+what+": ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return []byte(password), err
}
