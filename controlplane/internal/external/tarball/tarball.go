// Package tarball unpacks archives that are not trusted.
package tarball

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Unpack lays a plain tar stream over dir, and writes nothing outside it. Admit
// sees each entry first, and may refuse it. Directories that the archive only
// implies get dirMode.
func Unpack(archive io.Reader, dir string, dirMode fs.FileMode, admit func(*tar.Header) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("it is not a tar archive: %w", err)
		}
		if err := admit(header); err != nil {
			return err
		}
		if err := unpackEntry(root, header, entries, dirMode); err != nil {
			return fmt.Errorf("%s cannot be unpacked: %w", header.Name, err)
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader, dirMode fs.FileMode) error {
	if header.Typeflag == tar.TypeXGlobalHeader { // git archive notes its commit there.
		return nil
	}
	name := filepath.Clean(header.Name)
	mode := fs.FileMode(header.Mode).Perm()
	if err := root.MkdirAll(filepath.Dir(name), dirMode); err != nil || name == "." {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return errors.Join(root.MkdirAll(name, dirMode), root.Chmod(name, mode|0o700))
	}
	if err := root.RemoveAll(name); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeReg:
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(mode|0o400), file.Close())
	}
	return errors.New("it is no file, directory or symbolic link")
}
