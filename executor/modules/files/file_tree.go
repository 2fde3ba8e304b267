package files

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

func (t *fileTask) planDirectory(ctx context.Context) (plan module.Plan, err error) {
	info, err := t.subject()
	if err != nil {
		return plan, err
	}
	switch info.State() {
	case fsattr.Absent:
		t.showNewState()
		plan, err = planDirectories(info.Path, t.wanted)
		if t.times != (times{}) {
			plan = plan.And(module.Change("set the times of %s", info.Path).
				By(func(context.Context) error { return t.times.set(info.Path) }))
		}
	case fsattr.Directory:
		plan, err = t.planAttributes(ctx, info)
		if err == nil && t.Recurse {
			walk := treeWalk{task: t, seen: map[inode]bool{inodeOf(info): true}}
			err = walk.descend(ctx, info.Path)
			plan = plan.And(walk.changes.Plan())
		}
	default:
		return plan, t.fail(ctx, "%s already exists as a %s", info.Path, info.State())
	}
	if t.found.State() == fsattr.Link {
		return t.finish(ctx, plan, "path", info.Path), err
	}
	return t.finish(ctx, plan, "path", t.Path), err
}

type inode struct{ device, number uint64 }

func inodeOf(info fsattr.Info) inode {
	return inode{uint64(info.Dev), info.Ino} //nolint:unconvert // Its type differs between platforms.
}

// treeWalk compares everything beneath a directory, each file once however many links lead to it.
type treeWalk struct {
	task    *fileTask
	seen    map[inode]bool
	changes fsattr.Changes
}

func (w *treeWalk) descend(ctx context.Context, dir string) error {
	return eachEntry(ctx, dir, func(_ string, info fsattr.Info) error { return w.visit(ctx, info) })
}

func (w *treeWalk) visit(ctx context.Context, info fsattr.Info) error {
	if w.seen[inodeOf(info)] {
		return nil
	}
	w.seen[inodeOf(info)] = true
	changes, err := w.task.compare(ctx, info)
	if err != nil {
		return err
	}
	w.changes = append(w.changes, changes.Located()...)
	switch {
	case info.State() == fsattr.Directory:
		return w.descend(ctx, info.Path)
	case info.State() == fsattr.Link && w.task.Follow:
		// A link that leads nowhere has nothing more to converge.
		if target, err := info.Target(); err == nil && target.Exists() {
			return w.visit(ctx, target)
		}
	}
	return nil
}

func (t *fileTask) planRemoval(ctx context.Context) (plan module.Plan) {
	if path := t.found.Path; t.found.Exists() {
		noun := t.found.State()
		if noun == fsattr.Hard {
			noun = fsattr.File
		}
		t.showNewState()
		plan = module.Change("remove %s %s", noun, path).On(path).
			By(func(context.Context) error { return os.RemoveAll(path) })
	}
	if plan.Changes() {
		plan = plan.ReturningDiff(t.sides(t.Path))
	}
	return plan.Showing(func() module.Diff {
		if t.found.State() == fsattr.Directory {
			contents, fits := listTree(ctx, t.found.Path)
			if !fits {
				return module.Diff{Omitted: errTooLarge.Error()}
			}
			t.show("path_content", contents, nil)
		}
		return t.shown.Diff("", value.NewMap(1).Set("path", value.Text(t.Path)))
	}).Returning(value.NewMap(2).Set("path", value.Text(t.Path)).Set("state", value.Text(fsattr.Absent)))
}

// listTree gives up once the list has outgrown a diff.
func listTree(ctx context.Context, root string) (contents *value.Map, fits bool) {
	var directories, files []string
	size := 0
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		size += len(path)
		switch {
		case size > module.MaxDiffSize || ctx.Err() != nil:
			return filepath.SkipAll
		case err != nil || path == root: // What cannot be read is left out; removing it will say why.
		case entry.IsDir():
			directories = append(directories, path)
		default:
			files = append(files, path)
		}
		return nil
	})
	return value.NewMap(2).
			Set("directories", value.Texts(directories)).
			Set("files", value.Texts(files)),
		size <= module.MaxDiffSize
}
