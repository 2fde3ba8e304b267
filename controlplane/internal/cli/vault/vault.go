// Package vault has the commands that handle secrets, which are vault and mask.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
)

// vaultTool is one use of `muster vault`.
type vaultTool struct {
	*command.App
	flags, newFlags   command.VaultFlags
	output, encryptID string
	names             []string
	stdinName         string
	prompt            bool
	salt              []byte
	keyring           *vault.Keyring
}

func (t *vaultTool) unlock(ctx context.Context, fresh bool) error {
	settings, err := config.Load()
	if err != nil {
		return err
	}
	t.encryptID = cmp.Or(t.encryptID, settings.VaultEncryptWith)
	settings.VaultEncryptWith = t.encryptID
	t.salt = []byte(settings.VaultSalt)
	t.flags.Prompt = t.flags.Prompt || len(t.flags.Specs(settings)) == 0
	t.keyring, err = t.Keyring(ctx, &t.flags, settings, fresh)
	return err
}

func (t *vaultTool) identity(keyring *vault.Keyring) (vault.Identity, error) {
	var labels []string
	for _, identity := range keyring.Identities {
		labels = append(labels, identity.Label)
	}
	if i := slices.Index(labels, t.encryptID); i >= 0 && t.encryptID != "" {
		return keyring.Identities[i], nil
	} else if len(labels) == 1 && t.encryptID == "" {
		return keyring.Identities[0], nil
	}
	return vault.Identity{}, fmt.Errorf("choose the password to encrypt with, by --encrypt-vault-id and one of: %s",
		strings.Join(labels, ", "))
}

// transform changes files all or none: it writes only when each of them has been converted.
func (t *vaultTool) transform(paths []string, convert func([]byte) ([]byte, error)) (err error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	if len(paths) > 1 && t.output != "" && t.output != "-" {
		return errors.New("--output takes one input file")
	}
	converted := make([][]byte, len(paths))
	for i, path := range paths {
		if path == "-" {
			converted[i], err = source.ReadAll("standard input", t.Stdin)
		} else {
			converted[i], err = source.ReadBytes(path)
		}
		if err != nil {
			return err
		}
		converted[i], err = convert(converted[i])
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	for i, path := range paths {
		if err := t.write(path, converted[i]); err != nil {
			return err
		}
	}
	return nil
}

func (t *vaultTool) write(path string, data []byte) error {
	if t.output != "" {
		path = t.output
	}
	if path == "-" {
		_, err := t.Stdout.Write(data)
		return err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o600)
	}
	return project.Replace(path, data)
}

func (t *vaultTool) open(data []byte) ([]byte, error) {
	if !vault.IsEncrypted(data) {
		return nil, errors.New("it is not encrypted")
	}
	plaintext, _, err := t.keyring.Decrypt(data)
	return plaintext, err
}

func (t *vaultTool) encrypt(_ context.Context, paths []string) error {
	identity, err := t.identity(t.keyring)
	if err != nil {
		return err
	}
	return t.transform(paths, func(data []byte) ([]byte, error) {
		if vault.IsEncrypted(data) {
			return nil, errors.New("it is already encrypted; use rekey to change its password")
		}
		return vault.EncryptWithSalt(data, identity, t.salt)
	})
}

func (t *vaultTool) decrypt(_ context.Context, paths []string) error {
	return t.transform(paths, t.open)
}

func (t *vaultTool) view(_ context.Context, paths []string) error {
	t.output = "-"
	return t.transform(paths, t.open)
}

func (t *vaultTool) rekey(ctx context.Context, paths []string) error {
	t.newFlags.Prompt = len(t.newFlags.IDs)+len(t.newFlags.Files) == 0
	keyring, err := t.Keyring(ctx, &t.newFlags, &config.Settings{}, true)
	if err != nil {
		return err
	}
	identity, err := t.identity(keyring)
	if err != nil {
		return err
	}
	return t.transform(paths, func(data []byte) ([]byte, error) {
		plaintext, err := t.open(data)
		if err != nil {
			return nil, err
		}
		return vault.EncryptWithSalt(plaintext, identity, t.salt)
	})
}

func (t *vaultTool) encryptStrings(ctx context.Context, texts []string) error {
	identity, err := t.identity(t.keyring)
	if err != nil {
		return err
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return text == "-" })
	if len(texts) == 0 {
		text, err := t.readString(ctx)
		if err != nil {
			return err
		}
		texts = []string{text}
		if t.stdinName != "" {
			t.names = []string{t.stdinName}
		}
	}
	var out strings.Builder
	for i, text := range texts {
		if text == "" {
			return errors.New("there is nothing to encrypt")
		}
		encrypted, err := vault.EncryptWithSalt([]byte(text), identity, t.salt)
		if err != nil {
			return err
		}
		if i < len(t.names) {
			out.WriteString(t.names[i] + ": ")
		}
		out.WriteString("!vault |\n")
		for line := range strings.Lines(string(encrypted)) {
			out.WriteString("          " + line)
		}
	}
	return t.write("-", []byte(out.String()))
}

func (t *vaultTool) readString(ctx context.Context) (string, error) {
	if t.prompt {
		return t.AskPassword(ctx, "String to encrypt (hidden): ")
	}
	data, err := source.ReadAll("standard input", t.Stdin)
	return string(data), err
}
