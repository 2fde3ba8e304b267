package acl

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// file is an open file. All is done through its descriptor, so that nobody can put another in its place.
type file struct {
	// path is only for messages.
	path string
	fd   int
	mode uint32
}

func (f *file) isDir() bool { return f.mode&unix.S_IFMT == unix.S_IFDIR }

func (f *file) fault(operation string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: operation, Path: f.path, Err: err}
}

// open opens name in the directory dir. A link that is not followed is opened itself.
func open(dir int, name, path string, follow bool) (*file, error) {
	f := &file{path: path}
	statFlags := unix.AT_SYMLINK_NOFOLLOW
	flags := unix.O_CLOEXEC | unix.O_NOFOLLOW
	if follow {
		statFlags = 0
		flags = unix.O_CLOEXEC
	}
	var stat unix.Stat_t
	err := unix.Fstatat(dir, name, &stat, statFlags)
	if err != nil {
		return nil, f.fault("stat", err)
	}
	// To open a device or a pipe for reading would disturb it, and an owner need not be able to read a file.
	plain := stat.Mode&unix.S_IFMT == unix.S_IFREG || stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if plain {
		f.fd, err = unix.Openat(dir, name, flags|unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	}
	if !plain || err != nil {
		f.fd, err = unix.Openat(dir, name, flags|pathOnly, 0)
	}
	if err != nil {
		return nil, f.fault("open", err)
	}
	if err := unix.Fstat(f.fd, &stat); err != nil {
		unix.Close(f.fd)
		return nil, f.fault("stat", err)
	}
	f.mode = uint32(stat.Mode) //nolint:unconvert // It is shorter on macOS.
	return f, nil
}

// walk visits path and, if recursive, all beneath it. It passes over links, and over files that vanish.
func walk(ctx context.Context, path string, follow, recursive bool, visit func(*file) error) error {
	top, err := open(unix.AT_FDCWD, path, path, follow)
	if err != nil {
		return err
	}
	return top.walkAndClose(ctx, recursive, visit)
}

func (f *file) walkAndClose(ctx context.Context, recursive bool, visit func(*file) error) error {
	defer unix.Close(f.fd)
	if ctx.Err() != nil || f.mode&unix.S_IFMT == unix.S_IFLNK {
		return context.Cause(ctx)
	}
	if err := visit(f); err != nil || !recursive || !f.isDir() {
		return err
	}
	fd, err := unix.Openat(f.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessVanished(f.fault("open", err))
	}
	listing := os.NewFile(uintptr(fd), f.path)
	defer listing.Close()
	for {
		const batch = 256
		names, err := listing.Readdirnames(batch)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return unlessVanished(err)
		}
		for _, name := range names {
			child, err := open(f.fd, name, filepath.Join(f.path, name), false)
			if err == nil {
				err = child.walkAndClose(ctx, true, visit)
			} else {
				err = unlessVanished(err)
			}
			if err != nil {
				return err
			}
		}
	}
}

func unlessVanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func attribute(defaults bool) string {
	if defaults {
		return "system.posix_acl_default"
	}
	return "system.posix_acl_access"
}

// procPath leads to the open file itself, for a descriptor that the calls for attributes do not take.
func (f *file) procPath() string { return "/proc/self/fd/" + strconv.Itoa(f.fd) }

func (f *file) getAttribute(name string, buffer []byte) (int, error) {
	size, err := unix.Fgetxattr(f.fd, name, buffer)
	if errors.Is(err, unix.EBADF) {
		return unix.Getxattr(f.procPath(), name, buffer)
	}
	return size, err
}

func (f *file) read(defaults bool) (list, error) {
	const usualSize, largestSize = 256, 64 << 10
	buffer := make([]byte, usualSize)
	size, err := f.getAttribute(attribute(defaults), buffer)
	if errors.Is(err, unix.ERANGE) {
		buffer = make([]byte, largestSize)
		size, err = f.getAttribute(attribute(defaults), buffer)
	}
	switch {
	case err == nil:
		l, err := decode(buffer[:size])
		return l, f.fault("read the ACL of", err)
	case !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP):
		return nil, f.fault("read the ACL of", err)
	case defaults:
		return nil, nil
	}
	return listOfMode(f.mode), nil
}

func (f *file) write(defaults bool, l list) error {
	err := unix.Fsetxattr(f.fd, attribute(defaults), l.encode(), 0)
	if errors.Is(err, unix.EBADF) {
		err = unix.Setxattr(f.procPath(), attribute(defaults), l.encode(), 0)
	}
	if _, extended := l.find(mask); errors.Is(err, unix.ENOTSUP) && !defaults && !extended {
		// A file system without lists can still hold one that says no more than a mode.
		const specialBits = 0o7000
		err = unix.Fchmod(f.fd, f.mode&specialBits|uint32(l[0].perms<<6|l[1].perms<<3|l[2].perms))
	}
	return f.fault("set the ACL of", err)
}
