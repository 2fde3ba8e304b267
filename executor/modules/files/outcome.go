// Package files holds the modules that read, make and edit files.
package files

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// failure words an error exactly as playbooks know it, which Go's habits for errors would not allow.
func failure(format string, args ...any) *module.Failure {
	return &module.Failure{Message: fmt.Sprintf(format, args...), Values: &value.Map{}}
}

// failureAt is a failure that also describes what is at path.
func failureAt(ctx context.Context, node *module.Node, path, format string, args ...any) *module.Failure {
	f := failure(format, args...)
	fsattr.Describe(ctx, node, path, f.Values.Set("path", value.Text(path)))
	return f
}

// requireParent returns a Missing when the plan makes path in a directory that does not exist.
func requireParent(plan module.Plan, path string, fail func(dir string) error) error {
	dir := replace.Parent(path)
	parent, err := fsattr.ObserveTarget(dir)
	switch {
	case err != nil || parent.State() == fsattr.Directory:
		return err
	case parent.Exists():
		return fail(dir)
	}
	return plan.FailsWithout(module.Missing{Err: fail(dir), Path: dir, What: "directory " + dir, Tolerated: true})
}

// attributeReturns documents what [fsattr.Describe] adds.
func attributeReturns(own ...module.Return) []module.Return {
	return append(
		own,
		module.Return{
			Name: "state",
			Type: value.TypeText,
			Doc:  "What is at the path: file, directory, link, hard or absent.",
		},
		module.Return{Name: "mode", Type: value.TypeText, Doc: "The permissions, in octal."},
		module.Return{Name: "owner", Type: value.TypeText, Doc: "The owner's name."},
		module.Return{Name: "group", Type: value.TypeText, Doc: "The group's name."},
		module.Return{Name: "uid", Type: value.TypeInt, Doc: "The owner's number."},
		module.Return{Name: "gid", Type: value.TypeInt, Doc: "The group's number."},
		module.Return{Name: "size", Type: value.TypeInt, Doc: "The size in bytes."},
		module.Return{Name: "secontext", Type: value.TypeText, Doc: "The SELinux label, where SELinux is enabled."},
	)
}
