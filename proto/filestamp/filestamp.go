// Package filestamp tells whether a file may have changed, without reading it.
package filestamp

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// Stamp differs after a change to a file. Its size and its time of modification would not do, since tar, rsync and
// cp -a set that time, and reproducible builds give every release the same. No program can set the time of change.
type Stamp struct {
	device, inode     uint64
	size              int64
	modified, changed int64
	regular           bool
}

// Of follows links.
func Of(path string) (Stamp, error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return Stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return Stamp{
		device:   uint64(info.Dev), //nolint:unconvert // Its type differs between platforms.
		inode:    info.Ino,
		size:     info.Size,
		modified: info.Mtim.Nano(),
		changed:  info.Ctim.Nano(),
		regular:  info.Mode&unix.S_IFMT == unix.S_IFREG,
	}, nil
}

// IsRegular reports whether it is that of a regular file.
func (s Stamp) IsRegular() bool { return s.regular }

// settleTime covers the coarseness of file times.
const settleTime = 20 * time.Millisecond

// IsSettled is false for a file that is so young that it may change again and keep its stamp.
func (s Stamp) IsSettled() bool { return time.Since(time.Unix(0, s.changed)).Abs() >= settleTime }
