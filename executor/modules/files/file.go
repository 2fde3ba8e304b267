package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const stateTouch fsattr.State = "touch"

type fileArgs struct {
	Path    string       `arg:"path,required,path" alias:"dest,name" doc:"The path to manage."`
	State   fsattr.State `arg:"state" choices:"absent,directory,file,hard,link,touch" doc:"What must be there. file only sets attributes, and touch also creates. Left out, it is what is there now."`
	Src     string       `arg:"src,path" doc:"What a link points to. For a symbolic link, a relative path starts from the link's directory."`
	Recurse bool         `arg:"recurse" default:"false" doc:"Give the attributes to everything inside the directory too."`
	Force   bool         `arg:"force" default:"false" doc:"Make a link even when src does not exist, or when a file or an empty directory is in the way."`
	Follow  bool         `arg:"follow" default:"true" doc:"Set attributes on what a symbolic link points to, instead of on the link."`
	timeArgs
	fsattr.Args
	OriginalBasename string `arg:"_original_basename" doc:"The name to use inside path when that is a directory."`
}

// File returns the file module.
func File() module.Module {
	return module.New("file", planFile).Documented(module.Doc{
		Summary: "Make or remove directories, links and empty files, and set their attributes.",
		Examples: `- name: Make the application's directory
  file: {path: /srv/app, state: directory, owner: app, mode: "0750"}
- name: Switch to the new release
  file: {path: /srv/app/current, src: releases/2, state: link}
`,
		Returns: attributeReturns(
			module.Return{
				Name: "path",
				Type: value.TypeText,
				Doc:  "The path, for the states absent, directory and file.",
			},
			module.Return{Name: "dest", Type: value.TypeText, Doc: "The path, for the states touch, link and hard."},
			module.Return{Name: "src", Type: value.TypeText, Doc: "What the link points to."},
		),
	})
}

// fileTask is one call of the file module.
type fileTask struct {
	fileArgs
	node   *module.Node
	wanted fsattr.Wanted
	times  times
	// found is what is at Path.
	found fsattr.Info
	// shown collects the diff.
	shown fsattr.Changes
}

func planFile(ctx context.Context, node *module.Node, args fileArgs) (plan module.Plan, err error) {
	t := &fileTask{fileArgs: args, node: node}
	if err := t.observe(ctx); err != nil {
		return plan, err
	}
	if t.State == fsattr.Absent {
		return t.planRemoval(ctx), nil
	}
	t.wanted, err = args.Resolve(ctx, node)
	if err != nil {
		return plan, err
	}
	t.times, err = args.parse(node, t.State == stateTouch)
	if err != nil {
		return plan, err
	}
	switch t.State {
	case fsattr.Directory:
		plan, err = t.planDirectory(ctx)
	case fsattr.Link:
		plan, err = t.planSymbolicLink(ctx)
	case fsattr.Hard:
		plan, err = t.planHardLink(ctx)
	case stateTouch:
		plan, err = t.planTouch(ctx)
	default:
		plan, err = t.planExisting(ctx)
	}
	if err != nil {
		return plan, err
	}
	return t.wanted.Require(plan, !t.found.Exists())
}

func (t *fileTask) observe(ctx context.Context) (err error) {
	if t.Path == "" {
		return errors.New("path is empty; a variable in it may have no value")
	}
	if t.State != fsattr.Link && t.State != fsattr.Absent && t.OriginalBasename+t.Src != "" {
		if dir, _ := fsattr.ObserveTarget(t.Path); dir.State() == fsattr.Directory {
			t.Path = inside(t.Path, cmp.Or(t.OriginalBasename, filepath.Base(t.Src)))
		}
	}
	if err := t.node.Lock(ctx, t.Path); err != nil {
		return err
	}
	t.found, err = fsattr.Observe(withoutSlash(t.Path))
	if err != nil {
		return err
	}
	switch {
	case t.State != "":
	case t.found.Exists():
		t.State = t.found.State()
	case t.Recurse:
		t.State = fsattr.Directory
	default:
		t.State = fsattr.File
	}
	if t.Recurse && t.State != fsattr.Directory {
		return t.fail(ctx, "recurse option requires state to be 'directory'")
	}
	if t.Src != "" && t.State != fsattr.Link && t.State != fsattr.Hard {
		return t.fail(ctx, "src option requires state to be 'link' or 'hard'")
	}
	return nil
}

func (t *fileTask) fail(ctx context.Context, format string, args ...any) *module.Failure {
	return failureAt(ctx, t.node, t.Path, format, args...)
}

// subject is what attributes apply to: what was found, or under follow what that leads to.
func (t *fileTask) subject() (fsattr.Info, error) {
	if t.Follow {
		return t.found.Target()
	}
	return t.found, nil
}

// sides shapes the diff of the result, which has maps where others have text.
func (t *fileTask) sides(path string) func(bool, value.List) value.Value {
	return func(asked bool, _ value.List) value.Value {
		if !asked {
			return nil
		}
		return t.shown.Sides(value.NewMap(1).Set("path", value.Text(path)))
	}
}

// finish adds the diff, and the return values under the given name for the path.
func (t *fileTask) finish(ctx context.Context, plan module.Plan, key, path string) module.Plan {
	return plan.ReturningDiff(t.sides(path)).Showing(func() module.Diff {
		return t.shown.Diff("", value.NewMap(1).Set("path", value.Text(path)))
	}).Reporting(func(bool) (*value.Map, error) {
		return fsattr.Describe(ctx, t.node, path, value.NewMap(10).Set(key, value.Text(path))), nil
	})
}

func (t *fileTask) show(key string, before, after value.Value) {
	t.shown = append(t.shown, fsattr.Change{Key: key, Before: before, After: after})
}

func (t *fileTask) showNewState() { t.show("state", value.Text(t.found.State()), value.Text(t.State)) }

// compare lists the attributes and times that differ.
func (t *fileTask) compare(ctx context.Context, info fsattr.Info) (fsattr.Changes, error) {
	changes, err := t.wanted.Compare(ctx, info)
	if t.wanted.Attributes != "" && t.wanted.Attributes[0] != '-' { // An immutable file takes no new times.
		return append(t.times.compare(info), changes...), err
	}
	return append(changes, t.times.compare(info)...), err
}

func (t *fileTask) planAttributes(ctx context.Context, info fsattr.Info) (module.Plan, error) {
	changes, err := t.compare(ctx, info)
	t.shown = append(t.shown, changes...)
	return changes.Plan(), err
}

// applyAttributes gives the times and attributes to something that was just made.
func (t *fileTask) applyAttributes(ctx context.Context, path string, wanted fsattr.Wanted) error {
	if err := t.times.set(fsattr.Info{Path: path}); err != nil {
		return err
	}
	return wanted.Apply(ctx, path)
}

func (t *fileTask) planExisting(ctx context.Context) (plan module.Plan, err error) {
	info, err := t.subject()
	if err != nil {
		return plan, err
	}
	if state := info.State(); state != fsattr.File && state != fsattr.Hard {
		fault := failureAt(ctx, t.node, info.Path, "file (%s) is %s, cannot continue", info.Path, state)
		fault.Values.Set("state", value.Text(state))
		if info.Exists() {
			return plan, fault
		}
		if t.wanted.Asks() || t.times != (times{}) {
			plan = module.Change("set the attributes of %s", info.Path).On(info.Path)
		}
		return module.Plan{}, plan.FailsWithout(module.Missing{Err: fault, Path: info.Path, What: "file " + info.Path})
	}
	plan, err = t.planAttributes(ctx, info)
	return t.finish(ctx, plan, "path", info.Path), err
}

func (t *fileTask) planTouch(ctx context.Context) (plan module.Plan, err error) {
	info, err := t.subject()
	if err != nil {
		return plan, err
	}
	if info.Exists() {
		plan, err = t.planAttributes(ctx, info)
		return t.finish(ctx, plan, "dest", t.Path), err
	}
	refusal := func(reason string) error {
		fault := t.fail(ctx, "Error, could not touch target.")
		fault.Values.Set("reason", value.Text(reason))
		return fault
	}
	t.showNewState()
	plan = module.Change("create file %s", info.Path).On(info.Path).By(func(ctx context.Context) error {
		perm := fs.FileMode(0o666)
		wanted := t.wanted
		if wanted.Mode.Given() {
			perm = 0o600
			wanted = wanted.WithMode(fsattr.Exactly(wanted.FilePerm(info)))
		}
		file, err := os.OpenFile(info.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
		if err != nil {
			return refusal(err.Error())
		}
		if err = errors.Join(file.Close(), t.applyAttributes(ctx, info.Path, wanted)); err != nil {
			os.Remove(info.Path)
		}
		return err
	})
	plan = t.finish(ctx, plan, "dest", t.Path)
	return plan, requireParent(plan, info.Path,
		func(dir string) error { return refusal("there is no directory " + dir) })
}
