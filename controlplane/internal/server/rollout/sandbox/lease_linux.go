package sandbox

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// lockPath is an empty file, in which the byte at each leased id is locked. Only root may open it.
const lockPath = "/run/muster-run-users.lock"

// idRange is a span of ids.
type idRange struct{ first, count uint64 }

// idRanges are those that neither distributions nor systemd hand out. The second serves in a container
// that has only the first 65,536 ids.
var idRanges = []idRange{{first: 0x7000_0000, count: 1 << 24}, {first: 60706, count: 478}}

// LeaseUser finds a free id, for a user and its group. A key gets the same id each time that it is free,
// so a run that is resumed still owns what it wrote.
func LeaseUser(key string) (*Lease, error) {
	uids, uidErr := os.ReadFile("/proc/self/uid_map")
	gids, gidErr := os.ReadFile("/proc/self/gid_map")
	if errors.Is(uidErr, os.ErrNotExist) { // A kernel without user namespaces has every id.
		return leaseFrom(lockPath, idRanges[0], key)
	}
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	for _, ids := range idRanges {
		if ids.mappedBy(string(uids)) && ids.mappedBy(string(gids)) {
			return leaseFrom(lockPath, ids, key)
		}
	}
	return nil, fmt.Errorf("%w: the server's user namespace has no ids to spare", ErrRefused)
}

// mappedBy reports whether one line of a uid_map covers the range.
func (r idRange) mappedBy(idMap string) bool {
	for line := range strings.Lines(idMap) {
		var inside, outside, count uint64
		_, err := fmt.Sscan(line, &inside, &outside, &count)
		if err == nil && inside <= r.first && r.first+r.count <= inside+count {
			return true
		}
	}
	return false
}

func leaseFrom(path string, ids idRange, key string) (*Lease, error) {
	lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if errors.Is(err, unix.EROFS) {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	} else if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(key))
	start := uint64(binary.BigEndian.Uint32(digest[:]))
	for step := range ids.count {
		id := ids.first + (start+step)%ids.count
		if isAccount(id) {
			continue
		}
		err := unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(id), Len: 1})
		if err == nil {
			return &Lease{ID: uint32(id), lock: lock}, nil
		}
		if !errors.Is(err, unix.EAGAIN) {
			return nil, errors.Join(err, lock.Close())
		}
	}
	return nil, errors.Join(fmt.Errorf("all %d users for runs are taken", ids.count), lock.Close())
}

func isAccount(id uint64) bool {
	_, userErr := user.LookupId(strconv.FormatUint(id, 10))
	_, groupErr := user.LookupGroupId(strconv.FormatUint(id, 10))
	return userErr == nil || groupErr == nil
}
