//go:build !linux

package fsattr

import "golang.org/x/sys/unix"

const searchOnly = unix.O_RDONLY

// Route is a path that leads to i, for the calls that take no descriptor.
func (i Info) Route() string { return i.Path }

func (i Info) setMode(perm Perm) error {
	dir, name := i.At()
	return unix.Fchmodat(dir, name, uint32(perm), unix.AT_SYMLINK_NOFOLLOW)
}
