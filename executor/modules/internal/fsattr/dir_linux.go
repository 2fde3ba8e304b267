package fsattr

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// searchOnly opens a directory without the right to list it.
const searchOnly = unix.O_PATH

// Route is a path that leads to i through its open directory, for the calls that take no descriptor.
func (i Info) Route() string {
	dir, name := i.At()
	if dir == unix.AT_FDCWD || unix.Access("/proc/self/fd", unix.F_OK) != nil {
		return i.Path
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir, name)
}

// setMode never follows a link. Before Linux 6.6 fchmodat cannot promise that.
func (i Info) setMode(perm Perm) error {
	dir, name := i.At()
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var held Info
	if err := unix.Fstat(fd, &held.Stat_t); err != nil {
		return err
	}
	if held.State() == Link {
		return unix.ELOOP
	}
	err = unix.Chmod(fmt.Sprintf("/proc/self/fd/%d", fd), uint32(perm))
	if !errors.Is(err, unix.ENOENT) {
		return err
	}
	// A bare chroot has no /proc. Opening a device could set it going.
	if !held.hasFlags() {
		return unix.Fchmodat(dir, name, uint32(perm), 0)
	}
	file, err := i.Open(unix.O_RDONLY)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	return unix.Fchmod(int(file.Fd()), uint32(perm))
}
