package acl

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// tag is the kind of an entry. The kernel wants a list in the order of these numbers.
type tag uint16

const (
	owner       tag = 0x01
	namedUser   tag = 0x02
	owningGroup tag = 0x04
	namedGroup  tag = 0x08
	mask        tag = 0x10
	other       tag = 0x20
)

type permissions uint16

const (
	execute permissions = 1 << iota
	write
	read
)

// noID is the id of an entry that names nobody.
const noID = ^uint32(0)

type entry struct {
	tag   tag
	perms permissions
	id    uint32
}

func (e entry) isNamed() bool { return e.tag == namedUser || e.tag == namedGroup }

// isMasked reports whether the mask limits the entry.
func (e entry) isMasked() bool { return e.isNamed() || e.tag == owningGroup }

func compareSubjects(a, b entry) int {
	return cmp.Or(cmp.Compare(a.tag, b.tag), cmp.Compare(a.id, b.id))
}

// list is a POSIX access control list, in order.
type list []entry

func (l list) equals(m list) bool { return slices.Equal(l, m) }

func (l list) find(t tag) (entry, bool) {
	at := slices.IndexFunc(l, func(e entry) bool { return e.tag == t })
	if at < 0 {
		return entry{}, false
	}
	return l[at], true
}

// without returns a copy that has no entry for the subject of e.
func (l list) without(e entry) list {
	return slices.DeleteFunc(slices.Clone(l), func(old entry) bool { return compareSubjects(old, e) == 0 })
}

func (l list) with(e entry) list {
	l = append(l.without(e), e)
	slices.SortFunc(l, compareSubjects)
	return l
}

// listOfMode is the list of a file that has only a mode.
func listOfMode(mode uint32) list {
	return list{
		{tag: owner, perms: permissions(mode >> 6 & 7), id: noID},
		{tag: owningGroup, perms: permissions(mode >> 3 & 7), id: noID},
		{tag: other, perms: permissions(mode & 7), id: noID},
	}
}

// The layout of Linux's extended attribute: a version, and then the tag, permissions and id of each entry.
const (
	formatVersion = 2
	headerSize    = 4
	entrySize     = 8
)

func decode(data []byte) (list, error) {
	if len(data)%entrySize != headerSize || binary.LittleEndian.Uint32(data) != formatVersion {
		return nil, errors.New("the access control list has an unknown format")
	}
	var l list
	for record := range slices.Chunk(data[headerSize:], entrySize) {
		e := entry{
			tag:   tag(binary.LittleEndian.Uint16(record)),
			perms: permissions(binary.LittleEndian.Uint16(record[2:])),
			id:    noID,
		}
		if e.isNamed() {
			e.id = binary.LittleEndian.Uint32(record[4:])
		}
		l = append(l, e)
	}
	slices.SortFunc(l, compareSubjects)
	return l, nil
}

func (l list) encode() []byte {
	data := binary.LittleEndian.AppendUint32(nil, formatVersion)
	for _, e := range l {
		data = binary.LittleEndian.AppendUint16(data, uint16(e.tag))
		data = binary.LittleEndian.AppendUint16(data, uint16(e.perms))
		data = binary.LittleEndian.AppendUint32(data, e.id)
	}
	return data
}

// edit sets or removes one entry, by the rules of setfacl(1).
type edit struct {
	entry
	remove bool
	// executeIfAny stands for X.
	executeIfAny bool
	// recalculate is whether the mask is made to let every entry through.
	recalculate bool
}

// apply returns the list that must replace l. A default list takes the entries that it lacks from access.
func (e edit) apply(l, access list, isDir bool) (list, error) {
	if e.executeIfAny && (isDir || slices.ContainsFunc(l, func(old entry) bool { return old.perms&execute != 0 })) {
		e.perms |= execute
	}
	if e.remove {
		l = l.without(e.entry)
	} else {
		l = l.with(e.entry)
	}
	if len(l) == 0 {
		return l, nil
	}
	for _, required := range []tag{owner, owningGroup, other} {
		if _, has := l.find(required); !has {
			inherited, _ := access.find(required)
			l = l.with(inherited)
		}
	}
	limit, hasMask := l.find(mask)
	if !hasMask && !slices.ContainsFunc(l, entry.isNamed) {
		return l, nil
	}
	if !hasMask && e.tag == mask && !e.recalculate {
		return nil, errors.New("the mask cannot be removed while entries name users or groups")
	}
	if !hasMask {
		limit, _ = l.find(owningGroup)
		limit.tag = mask
	}
	if e.recalculate {
		limit.perms = l.maskedPermissions()
	}
	return l.with(limit), nil
}

func (l list) maskedPermissions() (all permissions) {
	for _, e := range l {
		if e.isMasked() {
			all |= e.perms
		}
	}
	return all
}
