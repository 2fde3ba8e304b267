package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// Restore lays down one entry beneath dir, in place of whatever is there. A directory must come before what it holds.
func Restore(dir string, file *journalv1.File, content io.Reader) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	path := string(file.GetPath())
	mode := fs.FileMode(file.GetMode()).Perm()
	if file.GetKind() == journalv1.FileKind_FILE_KIND_DELETED {
		return remove(root, path)
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if file.GetKind() == journalv1.FileKind_FILE_KIND_DIRECTORY {
		return restoreDirectory(root, path, mode)
	}
	if err := root.RemoveAll(path); err != nil {
		return err
	}
	if file.GetKind() == journalv1.FileKind_FILE_KIND_LINK {
		return root.Symlink(string(file.GetLinkTarget()), path)
	}
	written, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(written, content)
	modified := time.Unix(0, file.GetModifiedNanos())
	return errors.Join(err, written.Chmod(mode), written.Close(), root.Chtimes(path, modified, modified))
}

// remove leaves alone what lies beyond a link or a file that has taken the place of the entry's directory.
func remove(root *os.Root, path string) error {
	for parent := filepath.Dir(path); parent != "."; parent = filepath.Dir(parent) {
		if info, err := root.Lstat(parent); err != nil || !info.IsDir() {
			return nil
		}
	}
	if err := root.RemoveAll(path); err != nil && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	return nil
}

func restoreDirectory(root *os.Root, path string, mode fs.FileMode) error {
	if info, err := root.Lstat(path); err == nil && !info.IsDir() {
		if err := root.Remove(path); err != nil {
			return err
		}
	}
	if err := root.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return root.Chmod(path, mode|0o700)
}

// Clear empties dir of all but the entry called spare, whatever modes its directories have.
func Clear(dir, spare string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != spare {
			err = errors.Join(err, RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// RemoveAll is [os.RemoveAll] for a tree whose directories may be closed to their owner.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700) // The second try reports what is left.
		}
		return nil
	})
	return os.RemoveAll(path)
}
