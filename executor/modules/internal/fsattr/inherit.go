package fsattr

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const aclAttribute = "system.posix_acl_access"

// ApplyToTemp gives a private file, which is open at temp, the attributes that it must have
// when it takes the place of old: the wanted ones, and for the rest those of old. It is
// at no point open to anybody that the final mode shuts out.
func (w Wanted) ApplyToTemp(ctx context.Context, file *os.File, temp, old Info) error {
	if err := w.giveAway(file, old); err != nil {
		return pathError("chown", old.Path, errors.Unwrap(err))
	}
	if inherited := Label(temp.Route()); inherited != "" {
		label := Label(old.Route())
		if !old.Exists() {
			label = w.policyLabel(ctx, old.Path)
		}
		label = w.label(ctx, old.Path, cmp.Or(label, inherited))
		if label != inherited {
			if err := setLabel(temp, label); err != nil {
				return err
			}
		}
	}
	perm := w.FilePerm(old)
	if old.Exists() {
		if err := copyExtended(old, int(file.Fd()), perm); err != nil {
			return err
		}
	}
	err := pathError("chmod", old.Path, unix.Fchmod(int(file.Fd()), uint32(perm)))
	if !w.Mode.Given() && (errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported)) {
		return nil // FAT and some network mounts have no modes, and none was asked for.
	}
	return err
}

// giveAway sets the wanted owner and group, and takes from old only those that
// were not asked for: an owner who is losing the file must not get to read it.
func (w Wanted) giveAway(temp *os.File, old Info) error {
	if w.uid != keep || w.gid != keep {
		if err := temp.Chown(w.uid, w.gid); err != nil {
			return err
		}
	}
	if !old.Exists() {
		return nil
	}
	inherit := func(wanted int, had uint32) int {
		if wanted != keep {
			return keep
		}
		return int(had)
	}
	uid := inherit(w.uid, old.Uid)
	gid := inherit(w.gid, old.Gid)
	err := temp.Chown(uid, gid)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		// Only root can give a file away. For others it becomes theirs, in the old group if they may.
		_ = temp.Chown(keep, gid)
		return nil
	}
	return err
}

func copyExtended(old Info, to int, perm Perm) error {
	from := old.Route()
	list, err := sized(func(buffer []byte) (int, error) { return unix.Llistxattr(from, buffer) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return pathError("list the extended attributes of", old.Path, err)
	}
	names := strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
	if i := slices.Index(names, aclAttribute); i >= 0 {
		// Last, because it may take away the right to set the others.
		names = append(slices.Delete(names, i, i+1), aclAttribute)
	} else {
		_ = unix.Fremovexattr(to, aclAttribute) // There is one only if the directory has a default ACL.
	}
	for _, name := range names {
		// The label is set apart, and IMA and EVM vouch for the old content.
		if name == labelAttribute || name == "security.ima" || name == "security.evm" {
			continue
		}
		data, err := readExtended(from, name)
		if name == aclAttribute {
			limitACL(data, perm)
		}
		if err == nil {
			err = unix.Fsetxattr(to, name, data, 0)
		}
		if err != nil &&
			(name == aclAttribute || !errors.Is(err, fs.ErrPermission) && !errors.Is(err, errors.ErrUnsupported)) {
			return pathError("keep the attribute "+name+" of", old.Path, err)
		}
	}
	return nil
}

// limitACL does to a stored ACL what chmod would. Setting it unchanged would
// bring back the old mode until the chmod that follows.
func limitACL(acl []byte, perm Perm) {
	const headerSize, entrySize, ownerTag, groupTag, maskTag, otherTag = 4, 8, 0x01, 0x04, 0x10, 0x20
	entries := map[uint16][]byte{}
	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		entries[binary.LittleEndian.Uint16(acl[at:])] = acl[at+2:]
	}
	groupClass := uint16(maskTag)
	if entries[maskTag] == nil {
		groupClass = groupTag
	}
	for i, tag := range []uint16{otherTag, groupClass, ownerTag} {
		if entry := entries[tag]; entry != nil {
			binary.LittleEndian.PutUint16(entry, uint16(perm>>(3*i)&7))
		}
	}
}

func readExtended(path, name string) ([]byte, error) {
	return sized(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, name, buffer) })
}

// sized calls read once for the size, and again for the data.
func sized(read func([]byte) (int, error)) ([]byte, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	size, err = read(buffer)
	if err != nil {
		return nil, err
	}
	return buffer[:size], nil
}
