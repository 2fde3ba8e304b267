package files

import (
	"context"
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

func (t *fileTask) planSymbolicLink(ctx context.Context) (plan module.Plan, err error) {
	path := t.found.Path
	state := t.found.State()
	current := ""
	if state == fsattr.Link {
		current, err = os.Readlink(path)
		if err != nil {
			return plan, err
		}
	}
	srcGiven := t.Src != ""
	if !srcGiven {
		t.Src = current
		if current == "" {
			return plan, t.fail(ctx, "src is required for creating new symlinks")
		}
	}
	destination := fsattr.Locate(path, t.Src)
	target, _ := fsattr.ObserveTarget(destination) // What cannot be reached is as good as absent to a link.
	dangling := !target.Exists() || target.State() == fsattr.Link
	if err := t.checkLinkSite(ctx); err != nil {
		return plan, err
	}

	switch {
	case t.Src != current:
		description := "create link %s to %s"
		if state == fsattr.Link {
			description = "point link %s to %s"
			t.show("src", value.Text(current), value.Text(t.Src))
		} else {
			t.showNewState()
		}
		plan = module.Change(description, path, t.Src).On(path).By(func(ctx context.Context) error {
			if err := t.placeLink(symbolicLink); err != nil || t.Follow {
				return err
			}
			return t.applyAttributes(ctx, path, t.wanted)
		})
	case !t.Follow:
		plan, err = t.planAttributes(ctx, t.found)
	}
	if t.Follow && !dangling {
		var attributes module.Plan
		attributes, err = t.planAttributes(ctx, target)
		plan = plan.And(attributes)
	}
	if err != nil {
		return plan, err
	}
	plan = t.finishLink(ctx, plan)
	switch {
	case dangling && srcGiven && !t.Force:
		fault := t.failLink(ctx, "src file does not exist, use 'force=yes' if you really want to create the link: %s",
			destination)
		return plan, plan.FailsWithout(module.Missing{Err: fault, Path: destination, What: "file " + destination})
	case dangling && t.Follow && t.wanted.Asks():
		t.node.Warn("%s points to nothing, so its attributes were not set; follow: false sets them on the link itself",
			path)
	}
	return plan, t.requireLinkParent(ctx, plan)
}

func (t *fileTask) checkLinkSite(ctx context.Context) error {
	state := t.found.State()
	if state == fsattr.Absent || state == fsattr.Link {
		return nil
	}
	if !t.Force {
		return t.fail(ctx, "refusing to convert from %s to symlink for %s", state, t.Path)
	}
	if state != fsattr.Directory {
		return nil
	}
	entries, err := os.ReadDir(t.found.Path)
	if len(entries) > 0 {
		return t.fail(ctx, "the directory %s is not empty, refusing to convert it", t.Path)
	}
	return err
}

func (t *fileTask) planHardLink(ctx context.Context) (plan module.Plan, err error) {
	state := t.found.State()
	source := t.found
	if t.Src == "" && state != fsattr.Hard {
		return plan, t.fail(ctx, "src is required for creating new hardlinks")
	}
	if t.Src != "" {
		source, err = fsattr.Observe(t.Src)
		if err != nil {
			return plan, err
		}
	}
	if !source.Same(t.found) {
		t.showNewState()
		plan = module.Change("create hard link %s to %s", t.Path, t.Src).On(t.found.Path).
			By(func(context.Context) error { return t.placeLink(hardLink) })
		switch {
		case !source.Exists():
			fault := t.failLink(ctx, "src does not exist")
			return plan, t.finishLink(ctx, plan).
				FailsWithout(module.Missing{Err: fault, Path: t.Src, What: "file " + t.Src})
		case t.Force || state == fsattr.Absent || state == fsattr.Link:
		case state == fsattr.Hard:
			return plan, t.failLink(ctx, "Cannot link, different hard link exists at destination")
		default:
			return plan, t.failLink(ctx, "Cannot link, %s exists at destination", state)
		}
	}
	attributes, err := t.planAttributes(ctx, source) // Both names share them.
	if err != nil {
		return plan, err
	}
	plan = t.finishLink(ctx, plan.And(attributes))
	return plan, t.requireLinkParent(ctx, plan)
}

func (t *fileTask) requireLinkParent(ctx context.Context, plan module.Plan) error {
	if t.found.Exists() {
		return nil
	}
	return requireParent(plan, t.found.Path, func(dir string) error {
		return t.failLink(ctx, "Error while linking: No such file or directory: %s", dir)
	})
}

func (t *fileTask) failLink(ctx context.Context, format string, args ...any) error {
	fault := t.fail(ctx, format, args...)
	fault.Values.Set("src", value.Text(t.Src)).Set("dest", value.Text(t.Path))
	return fault
}

func (t *fileTask) finishLink(ctx context.Context, plan module.Plan) module.Plan {
	var src value.Value = value.Null{}
	if t.Src != "" {
		src = value.Text(t.Src)
	}
	return t.finish(ctx, plan, "dest", t.Path).Returning(value.NewMap(1).Set("src", src))
}

func (t *fileTask) placeLink(link linker) error {
	if err := placeLink(link, t.Src, t.found); err != nil {
		return failure("Error while linking: %v", err)
	}
	return nil
}

// placeLink puts a link where old is. The path is never without one, unless old is a directory.
func placeLink(link linker, src string, old fsattr.Info) error {
	if !old.Exists() {
		return link(src, old)
	}
	old, dir, err := old.Hold()
	if err != nil {
		return err
	}
	defer dir.Close()
	temp, err := dir.Observe(".muster-" + rand.Text())
	if err != nil {
		return err
	}
	if err := link(src, temp); err != nil {
		return err
	}
	if old.State() == fsattr.Directory {
		err = old.Remove()
	}
	if err == nil {
		err = temp.RenameTo(old)
	}
	if err != nil {
		return errors.Join(err, temp.Remove())
	}
	return nil
}

// linker makes a link to src at a place.
type linker func(src string, place fsattr.Info) error

func symbolicLink(src string, place fsattr.Info) error {
	dir, name := place.At()
	if err := unix.Symlinkat(src, dir, name); err != nil {
		return &os.LinkError{Op: "symlink", Old: src, New: place.Path, Err: err}
	}
	return nil
}

func hardLink(src string, place fsattr.Info) error {
	dir, name := place.At()
	if err := unix.Linkat(unix.AT_FDCWD, src, dir, name, 0); err != nil {
		return &os.LinkError{Op: "link", Old: src, New: place.Path, Err: err}
	}
	return nil
}
