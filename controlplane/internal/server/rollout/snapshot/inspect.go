package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"
)

var errNoArchive = errors.New(
	"that is not a tar archive compressed with gzip; make one with `tar czf project.tar.gz -C DIR .`")

// Walk visits each entry of an archive under its clean name. It fails for one that is damaged or past the limits.
func Walk(archive []byte, visit func(header *tar.Header, content io.Reader) error) error {
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return errNoArchive
	}
	var seen tally
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			// The checksum comes after the padding.
			_, err = io.Copy(io.Discard, io.LimitReader(plain, MaxSize))
			return damaged(err)
		case errors.Is(err, tar.ErrHeader) && seen.entries == 0:
			return errNoArchive
		case err != nil:
			return damaged(err)
		case header.Typeflag == tar.TypeXGlobalHeader: // git archive notes its commit there.
			continue
		}
		if err := seen.count(header.Size); err != nil {
			return err
		}
		header.Name = path.Clean(header.Name)
		if err := visit(header, entries); err != nil {
			return err
		}
	}
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the archive is cut short or damaged (%w); make it and upload it again", err)
}

// Check finds what would keep an archive from being unpacked, or from being a project.
func Check(archive []byte) error {
	hasFile := false
	err := Walk(archive, func(header *tar.Header, _ io.Reader) error {
		hasFile = hasFile || header.Typeflag == tar.TypeReg
		switch kind := header.Typeflag; {
		case !filepath.IsLocal(header.Name):
			return fmt.Errorf("the archive's %.200q lies outside the project; make it with `tar czf FILE -C DIR .`",
				header.Name)
		case kind == tar.TypeLink:
			return fmt.Errorf("the archive's %.200q is a hard link; make it with `tar --hard-dereference`", header.Name)
		case kind != tar.TypeReg && kind != tar.TypeDir && kind != tar.TypeSymlink:
			return fmt.Errorf("the archive's %.200q is no file, directory or symbolic link; leave it out", header.Name)
		}
		return nil
	})
	if err == nil && !hasFile {
		return errors.New("it holds no file; upload the directory that has the playbooks")
	}
	return err
}

// Listing holds the type of each entry of an archive, by name.
type Listing map[string]byte

// List reads the names in an archive.
func List(archive []byte) (Listing, error) {
	listing := Listing{}
	return listing, Walk(archive, func(header *tar.Header, _ io.Reader) error {
		listing[header.Name] = header.Typeflag
		return nil
	})
}

// MayHold reports whether a file is listed, or would lie behind a symbolic link.
func (l Listing) MayHold(name string) bool {
	name = path.Clean(name)
	if _, listed := l[name]; listed {
		return true
	}
	for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if l[dir] == tar.TypeSymlink {
			return true
		}
	}
	return false
}

// TopFolder returns the one directory that holds all else, as in the archives that forges make. It may be none.
func (l Listing) TopFolder() (top string) {
	for name, kind := range l {
		first, _, nested := strings.Cut(name, "/")
		switch {
		case name == "." || !nested && strings.HasPrefix(name, "._"): // The tar of macOS adds such files.
		case top != "" && first != top, !nested && kind != tar.TypeDir:
			return ""
		default:
			top = first
		}
	}
	return top
}

// Within returns an archive of what one directory of an archive holds. The same archive gives the same bytes.
func Within(archive []byte, dir string) ([]byte, error) {
	var inner bytes.Buffer
	compressor := gzip.NewWriter(&inner)
	entries := tar.NewWriter(compressor)
	err := Walk(archive, func(header *tar.Header, content io.Reader) error {
		name, inside := strings.CutPrefix(header.Name, dir+"/")
		if !inside {
			return nil
		}
		moved := &tar.Header{
			Typeflag: header.Typeflag,
			Name:     name,
			Linkname: header.Linkname,
			Mode:     header.Mode,
			Size:     header.Size,
		}
		if err := entries.WriteHeader(moved); err != nil {
			return err
		}
		_, err := io.Copy(entries, content)
		return err
	})
	err = errors.Join(err, entries.Close(), compressor.Close())
	return inner.Bytes(), err
}
