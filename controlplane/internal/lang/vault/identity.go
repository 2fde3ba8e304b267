package vault

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	defaultLabel    = "default"
	maxPasswordSize = 1 << 20
	// blanks are the bytes around a password that are no part of it.
	blanks = " \t\r\n\v\f"
)

// Identity is a vault password, with the label that its vaults carry.
type Identity struct {
	Label    string
	Password []byte
}

// ReadIdentity reads "label@source" or "source". The source is a file, a script
// that prints the password, or "prompt". A script named *-client, with any
// extension, is given --vault-id and the label, if there is one.
func ReadIdentity(ctx context.Context, spec string, prompt func(label string) ([]byte, error)) (Identity, error) {
	label, from, labelled := strings.Cut(spec, "@")
	if _, err := os.Stat(spec); !labelled || err == nil {
		label, from = "", spec
	}
	id := Identity{Label: cmp.Or(label, defaultLabel)}
	var err error
	switch {
	case from != "prompt":
		id.Password, err = readSource(ctx, from, label)
	case prompt == nil:
		err = errors.New("cannot ask for a vault password here; name a file or a script that gives it")
	default:
		id.Password, err = prompt(id.Label)
		id.Password = bytes.Trim(id.Password, blanks)
	}
	if err != nil {
		return Identity{}, err
	}
	if len(id.Password) == 0 {
		return Identity{}, fmt.Errorf("the vault password from %s is empty", from)
	}
	return id, nil
}

// Add takes in an identity. One whose password is itself a vault is first opened with those before it.
func (k *Keyring) Add(id Identity) (Identity, error) {
	if IsEncrypted(id.Password) {
		password, _, err := k.Decrypt(id.Password)
		if err != nil {
			return Identity{}, fmt.Errorf(
				"a vault password file is itself a vault; name its own password first, with --vault-id: %w", err)
		}
		id.Password = bytes.Trim(password, blanks)
	}
	k.Identities = append(k.Identities, id)
	return id, nil
}

func readSource(ctx context.Context, path, label string) ([]byte, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, err
		}
		path = filepath.Join(home, rest)
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf(`the vault password file %q does not exist; name a file, a script or "prompt"`, path)
	case err != nil:
		return nil, err
	case info.Mode().IsRegular() && info.Mode()&0o111 != 0:
		return runScript(ctx, path, label)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	password, err := readLimited(file, path)
	return bytes.Trim(password, blanks), err
}

func readLimited(r io.Reader, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxPasswordSize+1))
	if len(data) > maxPasswordSize {
		return nil, fmt.Errorf("the vault password from %s is larger than the limit of %d MiB", name,
			maxPasswordSize>>20)
	}
	return data, err
}

// runScript leaves the script the terminal, on which it may ask for a passphrase.
func runScript(ctx context.Context, path, label string) ([]byte, error) {
	program, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, program)
	if label != "" && strings.HasSuffix(strings.TrimSuffix(path, filepath.Ext(path)), "-client") {
		command.Args = append(command.Args, "--vault-id", label)
	}
	command.Stdin = os.Stdin
	command.Stderr = os.Stderr
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); errors.Is(err, syscall.ENOEXEC) {
		return nil, fmt.Errorf(
			"the vault password file %s is executable, but is no script; run chmod -x on it, or give it a #! line",
			path)
	} else if err != nil {
		return nil, fmt.Errorf("the vault password script %s did not start (%w); check its #! line", path, err)
	}
	// The script's children may hold the pipe open after it has been killed.
	defer context.AfterFunc(ctx, func() { _ = output.Close() })()
	password, err := readLimited(output, path)
	if err != nil {
		_ = command.Process.Kill()
	}
	if failure := command.Wait(); err == nil && failure != nil {
		err = fmt.Errorf("the vault password script %s ended with %w", path, failure)
	}
	return bytes.Trim(password, "\r\n"), cmp.Or(ctx.Err(), err)
}
