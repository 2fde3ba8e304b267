package vault

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
)

func (t *vaultTool) create(_ context.Context, paths []string) error {
	path := paths[0]
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; use `muster vault edit`", path)
	}
	identity, err := t.identity(t.keyring)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o777)
	}
	if err != nil {
		return err
	}
	return t.editAs(identity, path, nil)
}

func (t *vaultTool) edit(_ context.Context, paths []string) error {
	for _, path := range paths {
		data, err := source.ReadBytes(path)
		if err != nil {
			return err
		}
		plaintext, identity, err := t.keyring.Decrypt(data)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		identity.Label = vault.Label(data)
		if t.encryptID != "" {
			identity, err = t.identity(t.keyring)
			if err != nil {
				return err
			}
		}
		if err := t.editAs(identity, path, append([]byte{}, plaintext...)); err != nil {
			return err
		}
	}
	return nil
}

// editAs gives an editor the plain text, which is nil for a new vault. An editor
// needs a file, so it gets one in a private directory, in memory where there is such a place.
func (t *vaultTool) editAs(identity vault.Identity, path string, before []byte) error {
	dir, err := os.MkdirTemp("/dev/shm", "muster-")
	if err != nil {
		dir, err = os.MkdirTemp("", "muster-")
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	draft := filepath.Join(dir, filepath.Base(path))
	if err := os.WriteFile(draft, before, 0o600); err != nil {
		return err
	}
	editor := exec.Command("/bin/sh", "-c", cmp.Or(os.Getenv("EDITOR"), "vi")+` "$1"`, "sh", draft)
	editor.Stdin = t.Stdin
	editor.Stdout = t.Stdout
	editor.Stderr = t.Stderr
	if err := editor.Run(); err != nil {
		return errors.Join(fmt.Errorf("the editor failed, so %s is unchanged", path), err)
	}
	after, err := source.ReadBytes(draft)
	if err != nil || before != nil && bytes.Equal(before, after) && t.encryptID == "" {
		return err
	}
	encrypted, err := vault.EncryptWithSalt(after, identity, t.salt)
	if err != nil {
		return err
	}
	return t.write(path, encrypted)
}
