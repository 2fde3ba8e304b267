package selinux

import (
	"context"
	"slices"
	"strconv"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/proto/module"
)

// semanage changes the local file contexts of one target.
type semanage struct {
	node             *module.Node
	target, fileType string
	reload           bool
}

// callLibrary runs one method of the library behind semanage. Red Hat and Debian package the two apart, and
// playbooks that were written for Ansible may install only the library.
const callLibrary = `import seobject, sys
records = seobject.fcontextRecords("")
records.set_reload(sys.argv[1] == "true")
getattr(records, sys.argv[2])(*sys.argv[3:])`

// step takes a change in both spellings: as the program's options, and as a method with its arguments.
func (s semanage) step(options, call []string) func(context.Context) error {
	return func(ctx context.Context) error {
		if !runcmd.Has(s.node, "semanage") {
			for _, python := range []string{"/usr/libexec/platform-python", "/usr/bin/python3"} {
				if _, err := runcmd.Output(ctx, s.node, python, "-I", "-c", "import seobject"); err == nil {
					argv := []string{python, "-I", "-c", callLibrary, strconv.FormatBool(s.reload)}
					return runcmd.Step(s.node, append(argv, call...)...)(ctx)
				}
			}
		}
		noReload := runcmd.Flag(!s.reload, "--noreload")
		argv := slices.Concat([]string{"semanage", "fcontext"}, noReload, options, []string{s.target})
		return runcmd.Step(s.node, argv...)(ctx)
	}
}

func verb(exists bool) string {
	if exists {
		return "modify"
	}
	return "add"
}

func (s semanage) setRule(l label, exists bool) func(context.Context) error {
	return s.step(
		[]string{"--" + verb(exists), "--ftype", s.fileType, "--type", l.kind, "--range", l.level, "--seuser", l.user},
		[]string{verb(exists), s.target, l.kind, s.fileType, l.level, l.user},
	)
}

func (s semanage) setSubstitute(path string, exists bool) func(context.Context) error {
	return s.step([]string{"--" + verb(exists), "--equal", path}, []string{verb(exists) + "_equal", s.target, path})
}

// remove takes the target's substitute if it has one, and otherwise its rule.
func (s semanage) remove() func(context.Context) error {
	return s.step([]string{"--delete", "--ftype", s.fileType}, []string{"delete", s.target, s.fileType})
}

// removeRuleBehind removes the rule of a target that must keep its substitute.
func (s semanage) removeRuleBehind(substitute string) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, step := range []func(context.Context) error{s.remove(), s.remove(), s.setSubstitute(substitute, false)} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}
