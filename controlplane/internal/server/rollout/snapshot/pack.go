// Package snapshot packs a project into an archive, and unpacks it for a worker.
package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	// MaxSize bounds an archive.
	MaxSize     = 128 << 20
	maxUnpacked = 1 << 30
	maxEntries  = 200_000
	// outsideDir holds the files that a run names outside its project.
	outsideDir = ".muster-outside"
)

var errTooLarge = fmt.Errorf(
	"the project is larger than the limit of %d MiB compressed, %d MiB in all or %d files; start from a directory that holds only the project",
	MaxSize>>20, maxUnpacked>>20, maxEntries)

// Packer gathers a project's directory, and the files outside it that a run names.
type Packer struct {
	// Root is the project's directory, as an absolute path.
	Root string
	// Skip reports whether a directory is to be left out.
	Skip func(dir string) bool
	// Omit, if set, is a file to leave out, under whatever name it is found.
	Omit fs.FileInfo

	outside []string
}

// Holds reports whether a path lies within the project.
func (p *Packer) Holds(path string) bool {
	absolute, _ := filepath.Abs(path)
	relative, err := filepath.Rel(p.Root, absolute)
	return err == nil && filepath.IsLocal(relative)
}

// Place returns the path that a file has in the snapshot, and adds it if it lies outside the project.
func (p *Packer) Place(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return path // Packing fails too, without a working directory.
	}
	if p.Holds(absolute) {
		relative, _ := filepath.Rel(p.Root, absolute)
		return relative
	}
	if !slices.Contains(p.outside, absolute) {
		p.outside = append(p.outside, absolute)
	}
	// Files of one directory stay together, as an inventory and its group_vars must.
	first := slices.IndexFunc(p.outside,
		func(other string) bool { return filepath.Dir(other) == filepath.Dir(absolute) })
	return filepath.Join(outsideDir, strconv.Itoa(first), filepath.Base(absolute))
}

// Pack returns the archive. The same files give the same bytes.
func (p *Packer) Pack() ([]byte, error) {
	w := &writer{packer: p}
	compressor := gzip.NewWriter(&w.archive)
	w.tar = tar.NewWriter(compressor)
	if err := w.add(p.Root, ".", nil); err != nil {
		return nil, err
	}
	for _, path := range p.outside {
		if err := w.add(path, p.Place(path), nil); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.tar.Close(), compressor.Close())
	return w.archive.Bytes(), err
}

type writer struct {
	packer  *Packer
	archive bytes.Buffer
	tar     *tar.Writer
	tally
}

// tally enforces the limits, on both sides.
type tally struct{ entries, bytes int64 }

func (t *tally) count(size int64) error {
	t.entries++
	t.bytes += min(size, maxUnpacked+1)
	if t.entries > maxEntries || t.bytes > maxUnpacked {
		return errTooLarge
	}
	return nil
}

// add follows symbolic links, so that the snapshot depends on nothing outside itself.
func (w *writer) add(path, name string, parents []fs.FileInfo) error {
	info, err := os.Stat(path)
	loops := err == nil &&
		slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) })
	if target, linkErr := os.Readlink(path); linkErr == nil && (err != nil || loops) {
		return w.header(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target})
	}
	switch {
	case err != nil:
		return err
	case w.packer.Omit != nil && os.SameFile(info, w.packer.Omit):
		return nil
	case info.Mode().IsRegular():
		return w.addFile(path, name, info)
	case !info.IsDir(), len(parents) > 0 && w.packer.Skip(path):
		return nil
	}
	entries, err := os.ReadDir(path)
	if err == nil {
		err = w.header(&tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: int64(info.Mode().Perm())})
	}
	for i := 0; err == nil && i < len(entries); i++ {
		err = w.add(filepath.Join(path, entries[i].Name()), filepath.Join(name, entries[i].Name()),
			append(parents, info))
	}
	return err
}

func (w *writer) header(header *tar.Header) error {
	if w.count(header.Size) != nil || w.archive.Len() > MaxSize {
		return errTooLarge
	}
	return w.tar.WriteHeader(header)
}

func (w *writer) addFile(path, name string, info fs.FileInfo) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	err = w.header(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(info.Mode().Perm()), Size: info.Size()})
	if err != nil {
		return err
	}
	if _, err := io.CopyN(w.tar, file, info.Size()); err != nil {
		return fmt.Errorf("%s changed while it was read: %w", path, err)
	}
	return nil
}
