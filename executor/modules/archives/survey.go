package archives

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
)

// mostMembers bounds the memory that an archive can claim.
const mostMembers = 1_000_000

// unpacking is one call of the module.
type unpacking struct {
	options
	archive archive
	// dest has no links in it.
	dest   string
	wanted fsattr.Wanted
	owners owners
	umask  fsattr.Perm
	buffer []byte

	// members is in the archive's order, with nil for those that are left out.
	members []*member
	// byName holds the last member of each name, and the directories that are only implied.
	byName  map[string]*member
	implied []*member
	listing []string
}

// member is one thing that the archive puts beneath the destination.
type member struct {
	name, link string
	kind       byte
	wanted     fsattr.Wanted
	modified   int64
	device     uint64
	// difference says why it must be written. Otherwise, mend says whether its attributes differ.
	difference string
	mend       bool
}

// survey compares the whole archive with the node, so a damaged or hostile one is refused before anything is written.
func (u *unpacking) survey(ctx context.Context) error {
	selected, err := u.selection(u.archive.handler == zipHandler)
	if err != nil {
		return err
	}
	u.byName = map[string]*member{}
	err = u.archive.each(func(header *tar.Header, content io.Reader) error {
		if len(u.members) == mostMembers {
			return fmt.Errorf("it has more than the limit of %d members", mostMembers)
		}
		u.members = append(u.members, nil)
		if !selected.takes(header.Name) || u.flatten && header.Typeflag == tar.TypeDir {
			return nil
		}
		m, err := u.describe(ctx, header)
		if m == nil {
			return err
		}
		if err := u.admit(ctx, m); err != nil {
			return err
		}
		if err := u.compare(ctx, m, header.Size, content); err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, content) // A zip's checksum is verified at the end of each member.
		return cmp.Or(context.Cause(ctx), err)
	})
	if unused := slices.Index(selected.used, false); err == nil && unused >= 0 {
		return fmt.Errorf("it has no member %q", u.include[unused])
	}
	return err
}

// describe returns nil for a member of whose name nothing is left.
func (u *unpacking) describe(ctx context.Context, header *tar.Header) (*member, error) {
	name, err := u.rename(header.Name)
	if name == "" {
		return nil, err
	}
	m := &member{
		name:     name,
		link:     header.Linkname,
		kind:     header.Typeflag,
		modified: header.ModTime.Unix(),
		device:   deviceOf(header),
	}
	switch {
	case formatOf(m.kind) == 0:
		return nil, fmt.Errorf("the member %q is of the unknown type %q", header.Name, m.kind)
	case name == "." && m.kind != tar.TypeDir:
		return nil, fmt.Errorf("the member %q would replace the destination", header.Name)
	case m.kind == tar.TypeLink:
		m.link, err = u.rename(m.link)
		if err != nil || u.byName[m.link] == nil || u.byName[m.link].kind == tar.TypeDir {
			return nil, fmt.Errorf(
				"the member %q is a hard link to %q, which is not a file that is unpacked before it", header.Name,
				header.Linkname)
		}
		if m.link == name { // tar stores a file that was named twice so.
			return nil, nil
		}
	}
	perm := fsattr.Perm(header.Mode & 0o7777)
	zipped := u.archive.handler == zipHandler
	if !u.samePermissions && !zipped {
		perm &= 0o777 &^ u.umask
	}
	m.wanted = u.wanted.WithMode(fsattr.Exactly(u.wanted.Mode.Apply(perm, m.kind == tar.TypeDir)))
	if u.sameOwner && !zipped {
		m.wanted = m.wanted.OrOwner(u.owners.of(ctx, header, u.numericOwner))
	}
	return m, nil
}

// admit records m, and the directories that lead to it.
func (u *unpacking) admit(ctx context.Context, m *member) error {
	for dir := path.Dir(m.name); dir != "."; dir = path.Dir(dir) {
		if parent := u.byName[dir]; parent != nil && parent.kind != tar.TypeDir {
			return fmt.Errorf(
				"the member %q lies beneath %q, which is a link or a file, and could lead outside the destination",
				m.name, dir)
		} else if parent != nil {
			break
		}
		parent := &member{name: dir, kind: tar.TypeDir, wanted: u.wanted.Ownership()}
		if path.Dir(dir) == "." {
			parent.wanted = u.wanted
		}
		u.byName[dir], u.implied = parent, append(u.implied, parent)
		if err := u.compare(ctx, parent, 0, nil); err != nil {
			return err
		}
	}
	if earlier := u.byName[m.name]; earlier != nil {
		if (earlier.kind == tar.TypeDir) != (m.kind == tar.TypeDir) {
			return fmt.Errorf("it has both a directory and something else called %q", m.name)
		}
		earlier.difference = ""
		earlier.mend = false
	}
	u.byName[m.name] = m
	u.members[len(u.members)-1] = m
	if m.kind == tar.TypeDir {
		u.listing = append(u.listing, m.name+"/")
	} else {
		u.listing = append(u.listing, m.name)
	}
	return nil
}

// confine returns the path of a name relative to the destination, with the links on
// the way resolved, and that at its end if it is to be a directory. None may lead outside.
func (u *unpacking) confine(name string, directory bool) (string, error) {
	dir, rest := name, ""
	if !directory {
		dir = path.Dir(name)
		rest = path.Base(name)
	}
	for ; ; dir, rest = path.Dir(dir), path.Join(path.Base(dir), rest) {
		resolved, err := filepath.EvalSymlinks(filepath.Join(u.dest, dir))
		if dir != "." && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) {
			continue
		} else if err != nil {
			return "", err
		}
		if relative, err := filepath.Rel(u.dest, resolved); err == nil && filepath.IsLocal(relative) {
			return filepath.Join(relative, rest), nil
		}
		return "", fmt.Errorf("the member %q leads outside the destination, through a link to %s", name, resolved)
	}
}

func (u *unpacking) observe(name string, directory bool) (fsattr.Info, error) {
	relative, err := u.confine(name, directory)
	if err != nil {
		return fsattr.Info{}, err
	}
	return fsattr.Observe(filepath.Join(u.dest, relative))
}

func (u *unpacking) compare(ctx context.Context, m *member, size int64, content io.Reader) error {
	directory := m.kind == tar.TypeDir
	old, err := u.observe(m.name, directory)
	switch {
	case err != nil:
		return err
	case !old.Exists():
		m.difference = "missing"
	case u.keepOld, directory && u.keepDirectories:
		m.wanted = u.wanted
	case !directory && old.State() == fsattr.Directory:
		return fmt.Errorf("%s is a directory, and the archive has something else there", old.Path)
	case !directory && u.keepNewer && modified(old) > m.modified:
		m.wanted = u.wanted
	case m.kind == tar.TypeLink:
		if target, _ := u.observe(m.link, false); !target.Same(old) || u.byName[m.link].difference != "" {
			m.difference = "not linked"
		}
	case !old.Is(formatOf(m.kind)):
		m.difference = "another type"
	case m.kind == tar.TypeSymlink:
		if target, _ := os.Readlink(old.Path); target != m.link {
			m.difference = "another target"
		}
	case m.kind != tar.TypeReg:
	case old.Size != size || !u.holds(old, content):
		m.difference = "other content"
	case !u.touch && modified(old) != m.modified:
		m.difference = "another time"
	}
	if m.difference != "" || m.kind == tar.TypeLink {
		return nil
	}
	changes, err := m.wanted.Compare(ctx, old)
	m.mend = len(changes) > 0
	return err
}

func modified(info fsattr.Info) int64 {
	seconds, _ := info.Mtim.Unix()
	return seconds
}

// holds reports whether a file, which has the right size, has this content.
func (u *unpacking) holds(old fsattr.Info, content io.Reader) bool {
	file, err := old.Open(os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	wanted := u.buffer[:len(u.buffer)/2]
	found := u.buffer[len(u.buffer)/2:]
	for {
		n, end := io.ReadFull(content, wanted) // An error of the archive comes again to whoever reads on.
		if _, err := io.ReadFull(file, found[:n]); err != nil || !bytes.Equal(wanted[:n], found[:n]) {
			return false
		}
		if end != nil {
			return true
		}
	}
}

// differences has a line for each member that is not as it should be.
func (u *unpacking) differences() (lines []byte) {
	for _, m := range slices.Concat(u.implied, u.members) {
		if m != nil && (m.difference != "" || m.mend) {
			lines = fmt.Appendf(lines, "%s: %s\n", m.name, cmp.Or(m.difference, "other attributes"))
		}
	}
	return lines
}
