package fsattr

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Dir is an open directory. What is observed through it is also read and changed through it, so its owner cannot
// lead root elsewhere by swapping a part of the path for a link. Such an [Info] is good until the Dir is closed.
type Dir struct {
	Path string
	// file is nil for a directory that does not exist.
	file *os.File
}

// DirOf takes over an open directory.
func DirOf(file *os.File, path string) *Dir { return &Dir{Path: path, file: file} }

// Close lets go of the directory. Nothing was written to the descriptor, so there is no error to report.
func (d *Dir) Close() {
	if d.file != nil {
		_ = d.file.Close()
	}
}

// Observe looks at an entry, without following a link.
func (d *Dir) Observe(name string) (Info, error) {
	info := Info{Path: strings.TrimRight(d.Path, "/") + "/" + name, dir: d, name: name}
	return info.Again()
}

// Each observes the entries that are still there when their turn comes. It holds only so many names at a time,
// and sorts those.
func (d *Dir) Each(ctx context.Context, visit func(Info) error) error {
	const batch = 4096
	for {
		names, err := d.file.Readdirnames(batch)
		if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) { // It has been removed meanwhile.
			return nil
		}
		if err != nil {
			return err
		}
		slices.Sort(names)
		for _, name := range names {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			info, err := d.Observe(name)
			if err == nil && info.Exists() {
				err = visit(info)
			}
			if err != nil {
				return err
			}
		}
	}
}

// Names lists all the entries, in order.
func (d *Dir) Names() ([]string, error) {
	names, err := d.file.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Sync makes new names durable where it can. Some file systems cannot, and the names are in place by now.
func (d *Dir) Sync() {
	self := Info{Path: d.Path, dir: d, name: "."}
	if readable, err := self.Open(unix.O_RDONLY); err == nil {
		_ = readable.Sync()
		_ = readable.Close()
	}
}

// Gone reports whether an error says that an entry was removed, or swapped for something else, since it was observed.
func Gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// At returns the arguments by which a system call such as openat finds i.
func (i Info) At() (dir int, name string) {
	switch {
	case i.dir == nil:
		return unix.AT_FDCWD, i.Path
	case i.dir.file == nil:
		return unix.AT_FDCWD, "" // No call finds anything by this name.
	}
	return int(i.dir.file.Fd()), i.name
}

// Name is the last element of the path.
func (i Info) Name() string { return cmp.Or(i.name, filepath.Base(i.Path)) }

// Open opens what is there, and refuses a link. A file that it creates is private.
func (i Info) Open(flags int) (*os.File, error) {
	dir, name := i.At()
	flags |= unix.O_NOFOLLOW | unix.O_CLOEXEC
	var fd int
	err := uninterrupted(func() (err error) {
		// A pipe that was swapped in must not block. A file that Samba or NFS has leased out is worth the wait.
		fd, err = unix.Openat(dir, name, flags|unix.O_NONBLOCK, 0o600)
		if errors.Is(err, unix.EWOULDBLOCK) {
			fd, err = unix.Openat(dir, name, flags, 0o600)
		}
		return err
	})
	if err != nil {
		return nil, pathError("open", i.Path, err)
	}
	return os.NewFile(uintptr(fd), i.Path), nil
}

// OpenDir opens a directory to list it.
func (i Info) OpenDir() (*Dir, error) {
	file, err := i.Open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return DirOf(file, i.Path), nil
}

// Enter opens a directory to reach what is in it. One that is absent has nothing in it.
func (i Info) Enter() (*Dir, error) {
	if !i.Exists() {
		return &Dir{Path: i.Path}, nil
	}
	file, err := i.Open(searchOnly | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return DirOf(file, i.Path), nil
}

// Hold returns i as it was observed, bound to the directory that it is in. The caller closes that.
func (i Info) Hold() (Info, *Dir, error) {
	parent, name := filepath.Split(strings.TrimRight(i.Path, "/"))
	parent = cmp.Or(parent, "./")
	name = cmp.Or(name, ".")
	if i.Path != "" && strings.Trim(i.Path, "/") == "" {
		parent = "/"
	}
	holder := Info{Path: parent + ".", dir: i.dir, name: "."}
	file, err := holder.Open(searchOnly | unix.O_DIRECTORY)
	if err != nil {
		return i, nil, pathError("open", i.Path, errors.Unwrap(err))
	}
	i.dir = DirOf(file, parent)
	i.name = name
	return i, i.dir, nil
}

// Readlink returns the text of a link.
func (i Info) Readlink() (string, error) {
	dir, name := i.At()
	buffer := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(dir, name, buffer)
	if err != nil {
		return "", pathError("readlink", i.Path, err)
	}
	return string(buffer[:length]), nil
}

// SetTimes sets the times of access and of modification. Nil means now, and needs only the right to write.
func (i Info) SetTimes(times []unix.Timespec) error {
	dir, name := i.At()
	return pathError("set the times of", i.Path, unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW))
}

// RenameTo moves what is at i to the place of another.
func (i Info) RenameTo(place Info) error {
	fromDir, from := i.At()
	toDir, to := place.At()
	return pathError("replace", place.Path, uninterrupted(func() error {
		return unix.Renameat(fromDir, from, toDir, to)
	}))
}

// Remove removes a file, a link or an empty directory.
func (i Info) Remove() error {
	dir, name := i.At()
	flags := 0
	if i.State() == Directory {
		flags = unix.AT_REMOVEDIR
	}
	return pathError("remove", i.Path, unix.Unlinkat(dir, name, flags))
}

// uninterrupted repeats a call that a signal has cut short, as network file systems allow.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
