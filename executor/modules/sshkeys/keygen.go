package sshkeys

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// longestPassphrase is as much as ssh-keygen reads.
const longestPassphrase = 1023

// keygen runs ssh-keygen. Having no terminal, it reads a passphrase from its input, where other users cannot see it.
func (t *task) keygen(ctx context.Context, passphrase string, options ...string) (runcmd.Result, error) {
	// Before OpenSSH 8.4, only the lack of this variable keeps it from asking in a window.
	_, hasDisplay := t.node.LookupEnv("DISPLAY")
	noWindow := runcmd.Flag(hasDisplay && passphrase != "", "env", "-u", "DISPLAY")
	return runcmd.InOwnDomain(ctx, t.node, strings.Repeat(passphrase+"\n", 2), module.Command{
		Argv: slices.Concat(noWindow, []string{"ssh-keygen", "-q"}, options),
		Env:  []string{"SSH_ASKPASS_REQUIRE=never"},
	})
}

// readKeyFile follows only a link that was there when the file was observed, and reads no more than a key can be.
func readKeyFile(found fsattr.Info) ([]byte, error) {
	target, err := found.Target()
	if err != nil {
		return nil, err
	}
	file, err := target.Open(os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, fmt.Errorf("%s is not a regular file", found.Path))
	}
	const largestKey = 1 << 20
	return io.ReadAll(io.LimitReader(file, largestKey))
}

// inPrivate gives work the path for a key in a new directory, which only this user can enter or move.
func inPrivate(work func(path string) error) error {
	// Memory is preferred, so that no copy of a key is left in the free blocks of another disk.
	dir, err := os.MkdirTemp("/dev/shm", ".muster-")
	if err != nil {
		dir, err = os.MkdirTemp("", ".muster-")
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return work(filepath.Join(dir, "key"))
}

// onCopy gives work a copy of the private key, since ssh-keygen refuses one that a group may read.
func (t *task) onCopy(work func(path string, private []byte) error) error {
	private, err := readKeyFile(t.privateFile)
	if err != nil {
		return err
	}
	return inPrivate(func(path string) error {
		if err := os.WriteFile(path, private, 0o600); err != nil {
			return err
		}
		return work(path, private)
	})
}

// readPrivate returns the zero key for one that is broken, or is not protected by just the task's passphrase.
func (t *task) readPrivate(ctx context.Context) (found key, format string, err error) {
	err = t.onCopy(func(path string, private []byte) error {
		format = formatOf(private)
		shown, err := t.keygen(ctx, "", "-y", "-P", "", "-f", path)
		if err == nil && t.Passphrase != "" {
			if shown.Code == 0 {
				return nil
			}
			shown, err = t.keygen(ctx, t.Passphrase, "-y", "-f", path)
		}
		// Neither says anything about the key, which must not be replaced for them.
		if shown.Code < 0 || strings.Contains(shown.Stderr, "Permission denied") {
			return shown.Err()
		}
		found = parseKey(shown.Stdout)
		return err
	})
	return found, format, err
}

func (t *task) newPair(ctx context.Context) (private, public []byte, err error) {
	err = inPrivate(func(path string) error {
		options := slices.Concat(
			[]string{"-t", t.Type, "-b", strconv.Itoa(t.size), "-C", t.comment(), "-f", path},
			map[string][]string{"pkcs1": {"-m", "PEM"}, "pkcs8": {"-m", "PKCS8"}, "ssh": {"-o"}}[t.Format],
			runcmd.Flag(t.Passphrase == "", "-N", ""),
		)
		made, err := t.keygen(ctx, t.Passphrase, options...)
		if err := cmp.Or(err, made.Err()); err != nil {
			return err
		}
		private, err = os.ReadFile(path)
		if err != nil {
			return err
		}
		if t.Format != "auto" && formatOf(private) != t.Format {
			return fmt.Errorf("this ssh-keygen cannot write %s keys as %s; ask for the format ssh", t.Type, t.Format)
		}
		if t.Passphrase != "" {
			if err := t.checkProtection(ctx, path); err != nil {
				return err
			}
		}
		public, err = os.ReadFile(path + ".pub")
		return err
	})
	return private, public, err
}

// checkProtection makes sure that ssh-keygen took the passphrase. One that cannot ask for it goes on without.
func (t *task) checkProtection(ctx context.Context, path string) error {
	opened, err := t.keygen(ctx, "", "-y", "-P", "", "-f", path)
	if err == nil && opened.Code == 0 {
		return fmt.Errorf("ssh-keygen did not take the passphrase, so %s was not written", t.Path)
	}
	return err
}

// withComment returns the private key with the task's comment in it.
func (t *task) withComment(ctx context.Context) (private []byte, err error) {
	err = t.onCopy(func(path string, _ []byte) error {
		changed, err := t.keygen(ctx, "", "-o", "-c", "-P", "", "-C", t.comment(), "-f", path)
		if err := cmp.Or(err, changed.Err()); err != nil {
			return err
		}
		private, err = os.ReadFile(path)
		return err
	})
	return private, err
}
