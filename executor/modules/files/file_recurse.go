package files

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
)

type inode struct{ device, number uint64 }

func inodeOf(info fsattr.Info) inode {
	return inode{uint64(info.Dev), info.Ino} //nolint:unconvert // Its type differs between platforms.
}

// treeWalk gives the task's attributes to everything beneath a directory.
type treeWalk struct {
	task *fileTask
	// top is the directory's path, without links and with a slash at its end.
	top  string
	take func(module.Plan) error
	// entered holds the top, and the directories outside it that links have led to.
	entered map[inode]bool
	// planning is set in the walk that only looks.
	planning bool
}

// planBeneath plans the recursion. Changing says that the top itself is about to change.
func (t *fileTask) planBeneath(ctx context.Context, top fsattr.Info, changing bool) (module.Plan, error) {
	resolved, err := resolve(top.Path)
	if err != nil {
		return module.Plan{}, err
	}
	walks := 0
	return module.Sweep(ctx, func(ctx context.Context, take func(module.Plan) error) error {
		walks++
		w := &treeWalk{
			task: t, top: inside(resolved, ""), take: take, planning: walks == 1,
			entered: map[inode]bool{inodeOf(top): true},
		}
		return w.descend(ctx, top, changing)
	})
}

func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func (w *treeWalk) descend(ctx context.Context, info fsattr.Info, changing bool) error {
	dir, err := info.OpenDir()
	if errors.Is(err, fs.ErrPermission) && w.planning && changing { // Its new mode may let us in.
		return w.take(module.Change("set the attributes of what is in %s", info.Path).On(info.Path))
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Each(ctx, func(entry fsattr.Info) error {
		if err := w.visit(ctx, entry); !fsattr.Gone(err) {
			return err
		}
		return nil
	})
}

func (w *treeWalk) visit(ctx context.Context, info fsattr.Info) error {
	if w.entered[inodeOf(info)] {
		return nil
	}
	if info.State() == fsattr.Link && w.task.Follow {
		return w.visitLink(ctx, info)
	}
	changing, err := w.converge(ctx, info)
	if err != nil || info.State() != fsattr.Directory {
		return err
	}
	return w.descend(ctx, info, changing)
}

func (w *treeWalk) converge(ctx context.Context, info fsattr.Info) (changing bool, err error) {
	changes, err := w.task.compare(ctx, info)
	if err != nil || len(changes) == 0 {
		return false, err
	}
	return true, w.take(changes.Located().Plan())
}

// visitLink converges a link, and what it leads to outside the tree. What is inside gets its own visit.
func (w *treeWalk) visitLink(ctx context.Context, link fsattr.Info) error {
	if path, err := resolve(link.Path); err != nil || strings.HasPrefix(inside(path, ""), w.top) {
		_, err = w.converge(ctx, link)
		return err
	}
	target, dir, err := link.Follow()
	if errors.Is(err, fsattr.ErrPlanted) {
		return w.passOver(ctx, link, err)
	}
	if err != nil {
		return err
	}
	defer dir.Close()
	if _, err := w.converge(ctx, link); err != nil || !target.Exists() || w.entered[inodeOf(target)] {
		return err
	}
	changing, err := w.converge(ctx, target)
	if err != nil || target.State() != fsattr.Directory {
		return err
	}
	w.entered[inodeOf(target)] = true
	return w.descend(ctx, target, changing)
}

// passOver leaves alone what a link leads to, and says so if that would have changed.
func (w *treeWalk) passOver(ctx context.Context, link fsattr.Info, reason error) error {
	target, _ := link.Target() // Follow has got this far.
	changes, _ := w.task.compare(ctx, target)
	if w.planning && (len(changes) > 0 || target.State() == fsattr.Directory) {
		w.task.node.Warn("did not follow the link %s out of the tree: %v", link.Path, reason)
	}
	if w.task.wanted.MakesLinksTrusted() { // The next run would follow it.
		return nil
	}
	_, err := w.converge(ctx, link)
	return err
}
