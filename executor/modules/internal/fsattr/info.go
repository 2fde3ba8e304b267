package fsattr

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/account"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// State is what is at a path, under the names of the file module.
type State string

// The states. Devices, sockets and pipes count as files.
const (
	Absent    State = "absent"
	File      State = "file"
	Directory State = "directory"
	Link      State = "link"
	Hard      State = "hard"
)

// Info is what is at a path. The zero Stat_t means nothing is.
type Info struct {
	Path string
	unix.Stat_t
	// dir and name are set for what was observed through a [Dir].
	dir  *Dir
	name string
}

// Observe looks at path, without following a link at its end.
func Observe(path string) (Info, error) {
	return Info{Path: path}.Again()
}

// Again looks at the same place once more.
func (i Info) Again() (Info, error) {
	i = i.Vacant()
	dir, name := i.At()
	err := uninterrupted(func() error { return unix.Fstatat(dir, name, &i.Stat_t, unix.AT_SYMLINK_NOFOLLOW) })
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return i, nil
	}
	return i, pathError("stat", i.Path, err)
}

// Vacant returns the same place, as if nothing were there.
func (i Info) Vacant() Info {
	i.Stat_t = unix.Stat_t{}
	return i
}

// ObserveTarget looks at what path leads to.
func ObserveTarget(path string) (Info, error) {
	info, err := Observe(path)
	if err != nil {
		return info, err
	}
	return info.Target()
}

// Target follows i for as long as it is a link. The end need not exist.
func (i Info) Target() (Info, error) { return i.follow(func(Info) {}) }

func (i Info) follow(passing func(link Info)) (Info, error) {
	const mostLinks = 40
	for range mostLinks {
		if i.State() != Link {
			return i, nil
		}
		passing(i)
		text, err := i.Readlink()
		if err != nil {
			return i, err
		}
		i, err = Observe(Locate(i.Path, text))
		if err != nil {
			return i, err
		}
	}
	return i, &fs.PathError{Op: "follow", Path: i.Path, Err: unix.ELOOP}
}

// Locate returns the path that a link at link with this text points to.
func Locate(link, text string) string {
	if !filepath.IsAbs(text) {
		dir, _ := filepath.Split(link)
		text = dir + text // Not Join: ".." after a link is not the lexical parent.
	}
	dir, name := filepath.Split(strings.TrimRight(text, "/"))
	if resolved, err := filepath.EvalSymlinks(dir); err == nil && name != "" {
		return filepath.Join(resolved, name)
	}
	return text
}

// Exists reports whether anything is there.
func (i Info) Exists() bool { return i.Mode != 0 }

// Is reports whether the type is the given S_IF constant.
func (i Info) Is(format int) bool { return int(i.Mode)&unix.S_IFMT == format }

// Perm returns the permission bits.
func (i Info) Perm() Perm { return Perm(i.Mode) & allBits }

// Same reports whether both name one file.
func (i Info) Same(other Info) bool { return i.Exists() && i.Dev == other.Dev && i.Ino == other.Ino }

// State classifies what is there.
func (i Info) State() State {
	switch {
	case !i.Exists():
		return Absent
	case i.Is(unix.S_IFLNK):
		return Link
	case i.Is(unix.S_IFDIR):
		return Directory
	case i.Nlink > 1:
		return Hard
	}
	return File
}

// Describe adds to values what every file module says about its path, if that exists.
func Describe(ctx context.Context, node *module.Node, path string, values *value.Map) *value.Map {
	info, err := Observe(path)
	if err != nil || !info.Exists() {
		return values
	}
	values.Set("uid", value.Int(info.Uid)).Set("gid", value.Int(info.Gid)).
		Set("owner", value.Text(account.Users.Name(ctx, node, int(info.Uid)))).
		Set("group", value.Text(account.Groups.Name(ctx, node, int(info.Gid)))).
		Set("mode", value.Text(fmt.Sprintf("0%03o", uint32(info.Perm())))).Set("state", value.Text(info.State()))
	if label := Label(path); label != "" {
		values.Set("secontext", value.Text(label))
	}
	return values.Set("size", value.Int(info.Size))
}
