package snapshot

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Unpack lays an archive over dir, and writes nothing outside it. Files that the
// archive lacks, such as those of the password lookup, stay.
func Unpack(archive io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return fmt.Errorf("the project is not a gzip archive: %w", err)
	}
	var seen tally
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the project is not a tar archive: %w", err)
		}
		if err := seen.count(header.Size); err != nil {
			return err
		}
		if err := unpackEntry(root, header, entries); err != nil {
			return fmt.Errorf("the project's %s cannot be unpacked: %w", header.Name, err)
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	name, mode := filepath.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil || name == "." {
		return err
	}
	if header.Typeflag == tar.TypeDir {
		return errors.Join(root.MkdirAll(name, 0o700), root.Chmod(name, mode|0o700))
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
