package project

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/musterfleet/muster/controlplane/internal/lang/vault"
	"github.com/musterfleet/muster/proto/execstream"
)

// Digest identifies a file that may be too large to read whole.
type Digest = execstream.Binary

// Digest measures a file, once for all the hosts that it goes to.
func (f *Files) Digest(path string) (Digest, error) {
	return f.digests.get(path, path, func() (Digest, error) { return execstream.ReadBinary(path) })
}

// ReadRange reads up to length bytes of a file as it is.
func ReadRange(path string, offset int64, length int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

const enoughForHeader = 64

// IsVault reports whether the file at path is encrypted.
func IsVault(path string) bool {
	head, err := ReadRange(path, 0, enoughForHeader)
	return err == nil && vault.IsEncrypted(head)
}

// Replace writes a file whole or not at all. A new one is private; an old one keeps its mode.
func Replace(path string, data []byte) error {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer file.Cleanup()
	if old, err := os.Stat(path); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		_ = file.Chown(int(owner.Uid), int(owner.Gid)) // Only root may give a file away.
	}
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
