// Package workspace finds what a run writes in its project's directory, and lays that down again.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// The limits of what one rollout keeps.
const (
	MaxBytes   = 512 << 20
	MaxEntries = 100_000
)

// ErrTooLarge says that a run has written more than can be kept.
var ErrTooLarge = fmt.Errorf(
	"the files that this run has written in its project are past the limit of %d MiB or %d files that a rollout keeps; "+
		"write them to a directory from the tempfile module, or to one that lasts on the server",
	MaxBytes>>20,
	MaxEntries,
)

// clockTick covers the coarseness of file times: a file this young may change and look the same.
const clockTick = 12 * time.Millisecond

// Workspace is a project's directory. It is not safe for concurrent use.
type Workspace struct {
	dir string
	// skip reports whether a directory, by its relative path, holds nothing worth keeping.
	skip func(path string) bool
	// known is how each entry looked when it was last kept, or in the snapshot.
	known map[string]stamp
	// kept holds the size of each entry that has been kept.
	kept map[string]uint64
}

// stamp changes whenever an entry does.
type stamp struct {
	mode       fs.FileMode
	inode      uint64
	size       int64
	changedAt  int64
	modifiedAt int64
}

// Open takes what dir holds now as the snapshot, which need not be kept.
func Open(dir string, skip func(path string) bool) (*Workspace, error) {
	w := &Workspace{dir: dir, skip: skip, kept: map[string]uint64{}}
	var err error
	w.known, err = w.scan()
	return w, err
}

func (w *Workspace) scan() (map[string]stamp, error) {
	stamps := make(map[string]stamp, len(w.known))
	var newest int64
	err := fs.WalkDir(os.DirFS(w.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) || path == ".": // Another host's task may be at work.
			return nil
		case err != nil:
			return err
		case entry.IsDir() && w.skip(path):
			return fs.SkipDir
		}
		if s, keepable := w.stampOf(path); keepable {
			stamps[path] = s
			newest = max(newest, s.changedAt)
		}
		return nil
	})
	time.Sleep(min(clockTick, time.Until(time.Unix(0, newest).Add(clockTick))))
	return stamps, err
}

// stampOf reports false for what has gone, and for a socket, a pipe or a device.
func (w *Workspace) stampOf(path string) (stamp, bool) {
	var info unix.Stat_t
	if unix.Lstat(filepath.Join(w.dir, path), &info) != nil {
		return stamp{}, false
	}
	s := stamp{mode: fs.FileMode(info.Mode).Perm()}
	switch info.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		// Its times change with its entries, which speak for themselves.
		s.mode |= fs.ModeDir
		return s, true
	case unix.S_IFLNK:
		s.mode |= fs.ModeSymlink
	case unix.S_IFREG:
		s.size = info.Size
	default:
		return stamp{}, false
	}
	s.inode = info.Ino
	s.changedAt = info.Ctim.Nano()
	s.modifiedAt = info.Mtim.Nano()
	return s, true
}

// Changes is what differs from the last time that files were kept.
type Changes struct {
	workspace *Workspace
	now       map[string]stamp
	paths     []string
}

// Changes looks at every entry. It returns [ErrTooLarge] if they cannot all be kept.
func (w *Workspace) Changes() (*Changes, error) {
	now, err := w.scan()
	if err != nil {
		return nil, err
	}
	c := &Changes{workspace: w, now: now}
	for path, s := range now {
		if known, ok := w.known[path]; !ok || known != s {
			c.paths = append(c.paths, path)
		}
	}
	for path := range w.known {
		if _, exists := now[path]; !exists {
			c.paths = append(c.paths, path)
		}
	}
	if len(c.paths) == 0 {
		return c, nil
	}
	slices.Sort(c.paths)
	var total uint64
	sizes := c.sizes()
	for _, size := range sizes {
		total += size
	}
	if total > MaxBytes || len(sizes) > MaxEntries {
		return nil, ErrTooLarge
	}
	return c, nil
}

// sizes returns those of the kept entries as they will be.
func (c *Changes) sizes() map[string]uint64 {
	sizes := maps.Clone(c.workspace.kept)
	for _, path := range c.paths {
		if s, exists := c.now[path]; exists {
			sizes[path] = uint64(s.size)
		} else {
			delete(sizes, path)
		}
	}
	return sizes
}

// Empty reports whether there is nothing to keep.
func (c *Changes) Empty() bool { return len(c.paths) == 0 }

// Each visits the entries, those that were deleted first, with the content of each regular file.
func (c *Changes) Each(visit func(file *journalv1.File, content io.Reader) error) error {
	for _, deleted := range []bool{true, false} {
		for _, path := range c.paths {
			if _, exists := c.now[path]; exists == deleted {
				continue
			}
			if err := c.visit(path, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Changes) visit(path string, visit func(*journalv1.File, io.Reader) error) error {
	s, exists := c.now[path]
	full := filepath.Join(c.workspace.dir, path)
	file := &journalv1.File{Path: []byte(path), Mode: uint32(s.mode.Perm()), ModifiedNanos: s.modifiedAt}
	var content io.Reader
	var err error
	switch {
	case !exists:
		file.Kind = journalv1.FileKind_FILE_KIND_DELETED
	case s.mode.IsDir():
		file.Kind = journalv1.FileKind_FILE_KIND_DIRECTORY
	case s.mode&fs.ModeSymlink != 0:
		var target string
		target, err = os.Readlink(full)
		file.Kind = journalv1.FileKind_FILE_KIND_LINK
		file.LinkTarget = []byte(target)
	default:
		var opened *os.File
		opened, err = os.Open(full)
		defer opened.Close()
		file.Kind = journalv1.FileKind_FILE_KIND_REGULAR
		content = io.LimitReader(opened, s.size)
	}
	if errors.Is(err, fs.ErrNotExist) { // It has gone since, as the next look will find.
		return nil
	}
	if err != nil {
		return fmt.Errorf("a file that the run has written cannot be kept: %w", err)
	}
	return visit(file, content)
}

// Kept notes that the changes are safe.
func (c *Changes) Kept() {
	if !c.Empty() {
		c.workspace.kept = c.sizes()
		c.workspace.known = c.now
	}
}

// Restored notes that an entry which is kept already has been laid down.
func (w *Workspace) Restored(file *journalv1.File) {
	path := string(file.GetPath())
	s, exists := w.stampOf(path)
	if !exists {
		delete(w.known, path)
		return
	}
	w.known[path] = s
	w.kept[path] = file.GetSize()
}
