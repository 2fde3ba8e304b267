package files

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
)

// planDirectories makes whichever of path and its ancestors are absent, each with the wanted attributes.
func planDirectories(path string, wanted fsattr.Wanted) (plan module.Plan, err error) {
	var absent []string
	for dir := path; ; dir = replace.Parent(dir) {
		info, err := fsattr.Observe(dir)
		if err != nil {
			return plan, err
		}
		if !info.Exists() && dir != replace.Parent(dir) {
			absent = append(absent, dir)
			continue
		}
		if target, err := info.Target(); err != nil {
			return plan, err
		} else if target.State() != fsattr.Directory {
			return plan, failure("There was an issue creating %s as requested: %s is not a directory", path, dir)
		}
		break
	}
	for _, dir := range slices.Backward(absent) {
		plan = plan.And(planDirectory(fsattr.Info{Path: dir}, wanted))
	}
	return plan, nil
}

func planDirectory(place fsattr.Info, wanted fsattr.Wanted) module.Plan {
	path := place.Path
	return module.Change("create directory %s", path).On(path).By(func(ctx context.Context) error {
		dir, name := place.At()
		if err := unix.Mkdirat(dir, name, 0o777); err != nil {
			// Another call may have made the same ancestor meanwhile.
			if info, _ := place.Again(); !errors.Is(err, fs.ErrExist) || info.State() != fsattr.Directory {
				return failure("There was an issue creating %s as requested: %v", path, err)
			}
		}
		return wanted.ApplyAt(ctx, place)
	})
}

// inside joins without cleaning, so that results spell a path as the task did.
func inside(dir, name string) string { return strings.TrimRight(dir, "/") + "/" + name }

// withoutSlash drops the slashes at the end of path, which would make the kernel follow a link there.
func withoutSlash(path string) string {
	if trimmed := strings.TrimRight(path, "/"); trimmed != "" {
		return trimmed
	}
	return path
}
