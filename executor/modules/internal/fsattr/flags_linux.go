package fsattr

import "golang.org/x/sys/unix"

// getVersion is FS_IOC_GETVERSION, which differs from FS_IOC_GETFLAGS only in its type letter.
const getVersion = unix.FS_IOC_GETFLAGS&^0xff00 | 'v'<<8

func openForFlags(info Info) (int, error) {
	dir, name := info.At()
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func readFlags(info Info) (Flags, uint32, error) {
	fd, err := openForFlags(info)
	if err != nil {
		return 0, 0, err
	}
	defer unix.Close(fd)
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	generation, _ := unix.IoctlGetUint32(fd, getVersion) // Fewer file systems have this than have flags.
	return Flags(flags), generation, err
}

func writeFlags(info Info, flags Flags) error {
	fd, err := openForFlags(info)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags))
}
