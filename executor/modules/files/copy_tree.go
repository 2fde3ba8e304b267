package files

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// treeCopy plans the copy of a directory on the node. As in Ansible, what is
// written takes its source's mode, and the task's mode is for the top alone.
type treeCopy struct {
	*copyTask
	plan module.Plan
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
	tree := treeCopy{copyTask: t}
	tree.root, err = fsattr.ObserveTarget(dest)
	if err != nil {
		return plan, err
	}
	if !tree.root.Exists() {
		tree.plan, err = planDirectories(replace.Parent(tree.root.Path), t.directories())
		if err != nil {
			return plan, err
		}
	}
	if err := tree.directory(ctx, src, tree.root, t.wanted); err != nil {
		return plan, err
	}
	return t.wanted.Require(tree.plan.Reporting(func(bool) (*value.Map, error) {
		values := t.identify(t.Dest).Set("checksum", value.Null{}).Set("md5sum", value.Null{})
		return fsattr.Describe(ctx, t.node, t.Dest, values), nil
	}), !tree.root.Exists())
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

	if !dest.Exists() {
		// It stays private while it fills: its final mode may forbid writing to it.
		c.plan = c.plan.And(planDirectory(dest.Path, wanted.Ownership().WithMode(fsattr.Exactly(0o700))))
	}
	err := eachEntry(ctx, src.Path, func(name string, entry fsattr.Info) error {
		return c.entry(ctx, entry, inside(dest.Path, name))
	})
	if err != nil {
		return err
	}
	if dest.Exists() {
		return c.attributes(ctx, dest, wanted)
	}
	perm := wanted.Mode.Apply(c.DirectoryMode.Apply(src.Perm(), true), true)
	c.plan = c.plan.And(module.Change("give %s mode %s", dest.Path, perm).By(func(ctx context.Context) error {
		return wanted.WithMode(fsattr.Exactly(perm)).Apply(ctx, dest.Path)
	}))
	return nil
}

func (c *treeCopy) entry(ctx context.Context, src fsattr.Info, path string) error {
	dest, err := fsattr.Observe(path)
	if err == nil && c.LocalFollow != nil && *c.LocalFollow {
		src, err = src.Target()
	}
	wanted := c.wanted.Ownership()
	switch {
	case err != nil:
		return err
	case src.Same(c.root): // A copy inside its own source is not copied again.
		return nil
	case src.State() == fsattr.Directory:
		dest, err = dest.Target()
		if err != nil {
			return err
		}
		return c.directory(ctx, src, dest, wanted)
	case dest.Exists() && !c.Force:
		return nil
	case dest.State() == fsattr.Directory:
		return failure("Destination %s is a directory, and its source is not", path)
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
		Wanted:  wanted.WithMode(fsattr.Exactly(src.Perm())),
		Fill:    content.copyTo,
	}
	write, err := file.Plan(c.node)
	c.plan = c.plan.And(write)
	return err
}

func (c *treeCopy) link(ctx context.Context, src, dest fsattr.Info, wanted fsattr.Wanted) error {
	text, err := os.Readlink(src.Path)
	if err != nil {
		return err
	}
	if current, _ := os.Readlink(dest.Path); current == text {
		return c.attributes(ctx, dest, wanted)
	}
	c.plan = c.plan.And(
		module.Change("create link %s to %s", dest.Path, text).On(dest.Path).By(func(ctx context.Context) error {
			if err := placeLink(os.Symlink, text, dest); err != nil {
				return err
			}
			return wanted.Apply(ctx, dest.Path)
		}),
	)
	return nil
}

func (c *treeCopy) attributes(ctx context.Context, dest fsattr.Info, wanted fsattr.Wanted) error {
	changes, err := wanted.Compare(ctx, dest)
	c.plan = c.plan.And(changes.Located().Plan())
	return err
}
