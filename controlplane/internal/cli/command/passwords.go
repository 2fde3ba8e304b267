package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/secretsfile"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
)

// VaultFlags name vault passwords.
type VaultFlags struct {
	IDs, Files []string
	Prompt     bool
}

// Bind defines the flags.
func (f *VaultFlags) Bind(flags *pflag.FlagSet) {
	GroupFlags(flags, SecretsGroup, func(flags *pflag.FlagSet) {
		flags.StringArrayVar(&f.IDs, "vault-id", nil,
			"a vault password, as `LABEL@SOURCE`, where the source is a file, a script or prompt")
		flags.StringArrayVar(&f.Files, "vault-password-file", nil, "a `FILE` or script that gives a vault password")
		flags.BoolVarP(&f.Prompt, "ask-vault-pass", "J", false, "ask for a vault password")
	})
}

// Specs lists the passwords that the settings and the flags name, each as LABEL@SOURCE.
func (f *VaultFlags) Specs(settings *config.Settings) []string {
	specs := slices.Concat(settings.VaultIdentities, f.IDs)
	for _, file := range append(slices.Clone(f.Files), settings.VaultPasswordFile) {
		if file != "" && !slices.Contains(specs, settings.VaultIdentity+"@"+file) {
			specs = append(specs, settings.VaultIdentity+"@"+file)
		}
	}
	if f.Prompt || settings.AskVaultPass {
		specs = append(specs, settings.VaultIdentity+"@prompt")
	}
	return specs
}

// Keyring reads the vault passwords, which become secrets. A fresh one, that is
// about to encrypt something, is asked for twice.
func (app *App) Keyring(
	ctx context.Context, f *VaultFlags, settings *config.Settings, fresh bool,
) (*vault.Keyring, error) {
	keyring := &vault.Keyring{MatchLabels: settings.MatchVaultName}
	var unread []error
	for _, spec := range f.Specs(settings) {
		identity, err := vault.ReadIdentity(ctx, spec,
			func(label string) ([]byte, error) { return app.askVaultPassword(ctx, label, fresh) })
		if err == nil {
			identity, err = keyring.Add(identity)
		}
		if err != nil && (ctx.Err() != nil || strings.HasSuffix(spec, "prompt")) {
			return nil, err
		}
		if err != nil {
			unread = append(unread, err)
			continue
		}
		app.Secrets.Add(string(identity.Password))
	}
	// A shared list may name passwords that only colleagues have. But the one that is left must not encrypt by default.
	if len(unread) > 0 && (len(keyring.Identities) == 0 || fresh && settings.VaultEncryptWith == "") {
		return nil, unread[0]
	}
	for _, err := range unread {
		fmt.Fprintf(app.Stderr, "[WARNING]: going on without a vault password: %s\n", app.Secrets.Text(err.Error()))
	}
	return keyring, nil
}

func (app *App) askVaultPassword(ctx context.Context, label string, fresh bool) ([]byte, error) {
	what := "Vault password"
	if fresh {
		what = "New Vault password"
	}
	if label != "" && label != "default" {
		what += fmt.Sprintf(" (%s)", label)
	}
	password, err := app.AskPassword(ctx, what+": ")
	if err != nil || !fresh {
		return []byte(password), err
	}
	again, err := app.AskPassword(ctx, "Confirm "+what+": ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return []byte(password), err
}

// ReadSecrets masks the values in the flagged files, and in those that the environment names.
func (app *App) ReadSecrets(ctx context.Context, flagged []string) error {
	for _, path := range secretsfile.Named(flagged) {
		secrets, err := secretsfile.Read(ctx, path, app.Stdin)
		if err != nil {
			return err
		}
		app.Secrets.AddAll(secrets)
	}
	return nil
}
