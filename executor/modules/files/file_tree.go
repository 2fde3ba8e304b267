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
				By(func(context.Context) error { return t.times.set(info) }))
		}
	case fsattr.Directory:
		plan, err = t.planAttributes(ctx, info)
		if err == nil && t.Recurse {
			var beneath module.Plan
			beneath, err = t.planBeneath(ctx, info, plan.Changes())
			plan = plan.And(beneath)
		}
	default:
		return plan, t.fail(ctx, "%s already exists as a %s", info.Path, info.State())
	}
	if t.found.State() == fsattr.Link {
		return t.finish(ctx, plan, "path", info.Path), err
	}
	return t.finish(ctx, plan, "path", t.Path), err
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
	tree, err := os.OpenRoot(root)
	if err != nil {
		return &value.Map{}, true // Removing it will say what is wrong.
	}
	defer tree.Close()
	_ = fs.WalkDir(tree.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		size += len(path)
		switch {
		case size > module.MaxDiffSize || ctx.Err() != nil:
			return filepath.SkipAll
		case err != nil || name == ".": // What cannot be read is left out; removing it will say why.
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
