package files

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// treeCopy plans the copy of a directory on the node. As in Ansible, what is
// written takes its source's mode, and the task's mode is for the top alone.
type treeCopy struct {
	*copyTask
	take func(module.Plan) error
	// ancestors are the source directories being walked, to catch a link back into one.
	ancestors []inode
	root      fsattr.Info
}

func (t *copyTask) planTree(ctx context.Context, src fsattr.Info) (plan module.Plan, err error) {
	dest := withoutSlash(t.Dest)
	if !strings.HasSuffix(t.Src, "/") {
		dest = inside(dest, filepath.Base(t.Src))
	}
	if err := t.node.Lock(ctx, dest); err != nil {
		return plan, err
	}
	t.wanted, err = t.Resolve(ctx, t.node)
	if err != nil {
		return plan, err
	}
	root, err := fsattr.ObserveTarget(dest)
	if err != nil {
		return plan, err
	}
	if !root.Exists() {
		plan, err = planDirectories(replace.Parent(root.Path), t.directories())
		if err != nil {
			return plan, err
		}
	}
	copying, err := module.Sweep(ctx, func(ctx context.Context, take func(module.Plan) error) error {
		tree := treeCopy{copyTask: t, take: take}
		return tree.directory(ctx, src, root, t.wanted)
	})
	if err != nil {
		return plan, err
	}
	return t.wanted.Require(plan.And(copying).Reporting(func(bool) (*value.Map, error) {
		values := t.identify(t.Dest).Set("checksum", value.Null{}).Set("md5sum", value.Null{})
		return fsattr.Describe(ctx, t.node, t.Dest, values), nil
	}), !root.Exists())
}

func (c *treeCopy) directory(ctx context.Context, src, dest fsattr.Info, wanted fsattr.Wanted) error {
	if slices.Contains(c.ancestors, inodeOf(src)) {
		return failure("the links in %s lead in a circle, back to %s; set local_follow to false", c.Src, src.Path)
	}
	if dest.Exists() && dest.State() != fsattr.Directory {
		return failure("Destination %s is not a directory", dest.Path)
	}
	c.ancestors = append(c.ancestors, inodeOf(src))
	defer func() { c.ancestors = c.ancestors[:len(c.ancestors)-1] }()

	isNew := !dest.Exists()
	if isNew {
		// It stays private while it fills: its final mode may forbid writing to it.
		if err := c.take(planDirectory(dest, wanted.Ownership().WithMode(fsattr.Exactly(0o700)))); err != nil {
			return err
		}
	}
	dest, err := dest.Again()
	if err != nil {
		return err
	}
	if len(c.ancestors) == 1 {
		c.root = dest
	}
	if err := c.entries(ctx, src, dest); err != nil {
		return err
	}
	if !isNew {
		return c.attributes(ctx, dest, wanted)
	}
	perm := wanted.Mode.Apply(c.DirectoryMode.Apply(src.Perm(), true), true)
	return c.take(module.Change("give %s mode %s", dest.Path, perm).By(func(ctx context.Context) error {
		return wanted.WithMode(fsattr.Exactly(perm)).ApplyAt(ctx, dest)
	}))
}

func (c *treeCopy) entries(ctx context.Context, src, dest fsattr.Info) error {
	from, err := src.OpenDir()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := dest.Enter()
	if err != nil {
		return err
	}
	defer to.Close()
	return from.Each(ctx, func(entry fsattr.Info) error {
		place, err := to.Observe(entry.Name())
		if err != nil {
			return err
		}
		err = c.entry(ctx, entry, place)
		if fsattr.Gone(err) {
			if now, _ := entry.Again(); !now.Exists() { // It has vanished from the source.
				return nil
			}
		}
		return err
	})
}

// throughLink calls next with what is at a place, or with what a link there leads to.
func throughLink(place fsattr.Info, next func(fsattr.Info) error) error {
	if place.State() != fsattr.Link {
		return next(place)
	}
	target, dir, err := place.Follow()
	if errors.Is(err, fsattr.ErrPlanted) {
		return failure("will not follow the link %s: %v", place.Path, err)
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	return next(target)
}

func (c *treeCopy) entry(ctx context.Context, src, dest fsattr.Info) error {
	if c.LocalFollow == nil || !*c.LocalFollow {
		return c.copy(ctx, src, dest)
	}
	return throughLink(src, func(src fsattr.Info) error { return c.copy(ctx, src, dest) })
}

func (c *treeCopy) copy(ctx context.Context, src, dest fsattr.Info) error {
	wanted := c.wanted.Ownership()
	switch {
	case src.Same(c.root): // A copy inside its own source is not copied again.
		return nil
	case src.State() == fsattr.Directory:
		return throughLink(dest, func(dest fsattr.Info) error { return c.directory(ctx, src, dest, wanted) })
	case dest.Exists() && !c.Force:
		return nil
	case dest.State() == fsattr.Directory:
		return failure("Destination %s is a directory, and its source is not", dest.Path)
	case src.State() == fsattr.Link:
		return c.link(ctx, src, dest, wanted)
	case !src.Exists():
		return failure("Source %s not found", src.Path)
	case !src.Is(syscall.S_IFREG):
		return failure("Source %s is neither a regular file nor a directory", src.Path)
	}
	content := localSource(src)
	same, err := content.matches(ctx, dest)
	if err != nil {
		return err
	}
	if same {
		return c.attributes(ctx, dest, wanted)
	}
	file := &replace.File{
		Options: c.Options,
		Old:     dest,
		Wanted:  wanted.WithMode(fsattr.Exactly(wanted.Handed(src.Perm(), dest))),
		Fill:    content.copyTo,
	}
	write, err := file.Plan(c.node)
	if err != nil {
		return err
	}
	return c.take(write.By(func(ctx context.Context) error {
		if err := module.Apply(ctx, write); err != nil || dest.Exists() {
			return err
		}
		return dest.SetTimes([]unix.Timespec{src.Atim, src.Mtim}) // As in Ansible, only a new file gets them.
	}))
}

func (c *treeCopy) link(ctx context.Context, src, dest fsattr.Info, wanted fsattr.Wanted) error {
	text, err := src.Readlink()
	if err != nil {
		return err
	}
	if current, _ := dest.Readlink(); current == text {
		return c.attributes(ctx, dest, wanted)
	}
	change := module.Change("create link %s to %s", dest.Path, text).On(dest.Path)
	return c.take(change.By(func(ctx context.Context) error {
		if err := placeLink(symbolicLink, text, dest); err != nil {
			return err
		}
		return wanted.ApplyAt(ctx, dest)
	}))
}

func (c *treeCopy) attributes(ctx context.Context, dest fsattr.Info, wanted fsattr.Wanted) error {
	changes, err := wanted.Compare(ctx, dest)
	if err != nil {
		return err
	}
	return c.take(changes.Located().Plan())
}
