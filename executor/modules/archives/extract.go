package archives

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
)

// extract writes the members that differ. The root holds it to the destination
// even where a link has appeared since the survey.
func (u *unpacking) extract(ctx context.Context) error {
	root, err := os.OpenRoot(u.dest)
	if err != nil {
		return err
	}
	defer root.Close()
	var directories []*member
	for _, m := range u.byName {
		if m.kind == tar.TypeDir && (m.difference != "" || m.mend) {
			directories = append(directories, m)
		}
	}
	slices.SortFunc(directories, func(a, b *member) int { return strings.Compare(a.name, b.name) })
	for _, m := range directories {
		if err := u.makeDirectory(root, m); err != nil {
			return err
		}
	}
	pending := u.members
	err = u.archive.each(func(_ *tar.Header, content io.Reader) error {
		if len(pending) == 0 {
			return errors.New("the archive changed while it was being read")
		}
		m := pending[0]
		pending = pending[1:]
		switch {
		case m == nil || m.kind == tar.TypeDir || ctx.Err() != nil:
		case m.difference != "":
			return u.write(ctx, root, m, content)
		case m.mend:
			return u.applyAttributes(ctx, root, m)
		}
		return context.Cause(ctx)
	})
	// Directories get their modes last, since some may not be written to.
	for _, m := range slices.Backward(directories) {
		err = errors.Join(err, u.applyAttributes(ctx, root, m))
	}
	return err
}

func (u *unpacking) makeDirectory(root *os.Root, m *member) error {
	name, err := u.confine(m.name, true)
	if err != nil || m.difference == "" {
		return err
	}
	if old, err := root.Lstat(name); err == nil && old.IsDir() {
		return nil
	} else if err == nil {
		if err := root.Remove(name); err != nil {
			return err
		}
	}
	if m.modified == 0 { // It is only implied, and has no mode of its own.
		return root.Mkdir(name, 0o777)
	}
	return root.Mkdir(name, 0o700)
}

func (u *unpacking) applyAttributes(ctx context.Context, root *os.Root, m *member) error {
	name, err := u.confine(m.name, m.kind == tar.TypeDir)
	if err != nil {
		return err
	}
	if m.difference != "" && m.modified != 0 && !u.touch {
		if err := root.Chtimes(name, time.Time{}, time.Unix(m.modified, 0)); err != nil {
			return err
		}
	}
	return u.at(root, name, func(place fsattr.Info) error { return m.wanted.ApplyAt(ctx, place) })
}

// at calls act with the place of a name, in its open directory.
func (u *unpacking) at(root *os.Root, name string, act func(place fsattr.Info) error) error {
	file, err := root.OpenFile(path.Dir(name), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	dir := fsattr.DirOf(file, filepath.Join(u.dest, path.Dir(name)))
	defer dir.Close()
	place, err := dir.Observe(path.Base(name))
	if err != nil {
		return err
	}
	return act(place)
}

// write makes a member that replaces something under a temporary name, so the old file is whole until the new one is.
func (u *unpacking) write(ctx context.Context, root *os.Root, m *member, content io.Reader) error {
	name, err := u.confine(m.name, false)
	if err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), ".muster-"+rand.Text()[:12])
	if _, err := root.Lstat(name); err != nil && m.kind == tar.TypeReg { // SELinux labels new files by their names.
		temp = name
	}
	switch m.kind {
	case tar.TypeReg:
		if err = writeFile(root, temp, content, m.difference != "missing"); err == nil && !u.touch {
			err = root.Chtimes(temp, time.Time{}, time.Unix(m.modified, 0))
		}
	case tar.TypeSymlink:
		err = root.Symlink(m.link, temp)
	case tar.TypeLink:
		var target string
		target, err = u.confine(m.link, false)
		if err == nil {
			err = root.Link(target, temp)
		}
	default:
		err = u.at(root, temp, func(place fsattr.Info) error {
			return unix.Mknod(place.Route(), uint32(formatOf(m.kind))|0o600, int(m.device))
		})
	}
	if err == nil && m.kind != tar.TypeLink {
		err = u.at(root, temp, func(place fsattr.Info) error { return m.wanted.WithoutFlags().ApplyAt(ctx, place) })
	}
	if err == nil && temp != name {
		err = root.Rename(temp, name)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = root.Remove(temp) // It may never have been made.
	}
	if fault, ok := errors.AsType[*os.PathError](err); ok {
		fault.Path = m.name
	} else if err == nil && u.wanted.Attributes != "" {
		return u.at(root, name, func(place fsattr.Info) error { return m.wanted.ApplyAt(ctx, place) })
	}
	return err
}

// writeFile syncs only what replaces something. A new file that a crash cuts short is mended by the next run.
func writeFile(root *os.Root, name string, content io.Reader, replaces bool) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil && replaces {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// formatOf returns the S_IF constant for a type of member, or 0.
func formatOf(kind byte) int {
	switch kind {
	case tar.TypeReg, tar.TypeLink:
		return unix.S_IFREG
	case tar.TypeDir:
		return unix.S_IFDIR
	case tar.TypeSymlink:
		return unix.S_IFLNK
	case tar.TypeChar:
		return unix.S_IFCHR
	case tar.TypeBlock:
		return unix.S_IFBLK
	case tar.TypeFifo:
		return unix.S_IFIFO
	}
	return 0
}

func deviceOf(header *tar.Header) uint64 {
	return unix.Mkdev(uint32(header.Devmajor), uint32(header.Devminor))
}

// owners finds the accounts that an archive names.
type owners struct {
	node  *module.Node
	known map[string]int
}

// of prefers a name that the node knows to the number, as tar does.
func (o *owners) of(ctx context.Context, header *tar.Header, numeric bool) (uid, gid int) {
	if numeric {
		return header.Uid, header.Gid
	}
	return o.id(ctx, account.Users, header.Uname, header.Uid), o.id(ctx, account.Groups, header.Gname, header.Gid)
}

func (o *owners) id(ctx context.Context, database account.Database, name string, number int) int {
	if name == "" {
		return number
	}
	key := string(database) + ":" + name
	id, asked := o.known[key]
	if !asked {
		entry, found := database.ByName(ctx, o.node, name)
		id = entry.ID
		if !found {
			id = -1
		}
		o.known[key] = id
	}
	if id < 0 {
		return number
	}
	return id
}
