package client

import (
	"archive/tar"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// downloadDir takes the entries of an archive that is not trusted. Unlike
// tarball.Unpack, it expects to find the user's own files there, and deletes none.
type downloadDir struct {
	path string
	// root is opened for the first entry, so that a refused request leaves no directory behind.
	root *os.Root
}

func (d *downloadDir) open() error {
	if d.root != nil {
		return nil
	}
	err := os.MkdirAll(d.path, 0o700)
	if err != nil {
		return err
	}
	d.root, err = os.OpenRoot(d.path)
	return err
}

func (d *downloadDir) close() {
	if d.root != nil {
		_ = d.root.Close()
	}
}

// permissions leaves out the setuid, setgid and sticky bits.
func permissions(header *tar.Header) fs.FileMode { return fs.FileMode(header.Mode).Perm() }

func (d *downloadDir) unpack(header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return errors.New("its name leads out of the directory")
	}
	name := filepath.Clean(header.Name)
	if err := d.open(); err != nil {
		return err
	}
	if err := d.root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return d.makeDirectory(name, permissions(header))
	case tar.TypeReg:
		return d.replace(name, func(draft string) error { return d.write(draft, permissions(header), content) })
	case tar.TypeSymlink:
		return d.replace(name, func(draft string) error { return d.root.Symlink(header.Linkname, draft) })
	}
	return errors.New("it is no file, directory or symbolic link")
}

func (d *downloadDir) isDirectory(name string) bool {
	info, err := d.root.Lstat(name)
	return err == nil && info.IsDir()
}

// makeDirectory leaves the mode of one that exists. A new one stays open to its owner, who has yet to fill it.
func (d *downloadDir) makeDirectory(name string, mode fs.FileMode) error {
	if d.isDirectory(name) {
		return nil
	}
	err := d.root.Mkdir(name, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return errors.New("it is a directory, and a file or a link has its name; move that away")
	}
	if err != nil {
		return err
	}
	return d.root.Chmod(name, mode|0o700)
}

// replace gives a draft the real name once it is whole. A link of that name is replaced, and not written through.
func (d *downloadDir) replace(name string, create func(draft string) error) error {
	if d.isDirectory(name) {
		return errors.New("a directory has its name; move that away")
	}
	draft := filepath.Join(filepath.Dir(name), ".muster-"+rand.Text())
	err := create(draft)
	if err == nil {
		err = d.root.Rename(draft, name)
	}
	if err != nil {
		_ = d.root.Remove(draft) // It may never have been made.
	}
	return err
}

func (d *downloadDir) write(name string, mode fs.FileMode, content io.Reader) error {
	file, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil {
		err = file.Chmod(mode)
	}
	return errors.Join(err, file.Close())
}
