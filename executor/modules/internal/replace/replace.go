// Package replace is the one way in which modules write a file: to a private
// file beside it, which is synced, given its attributes, validated and renamed.
package replace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/clock"
	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// Options is embedded in the arguments of every module that writes a file.
type Options struct {
	Backup   bool   `arg:"backup" default:"false" doc:"Keep the old content beside the file, under a name with a timestamp."`
	Validate string `arg:"validate" doc:"A command that must accept the new content before it goes live. %s stands for its path, and no shell is involved."`
}

// File is one write.
type File struct {
	Options
	// Old is the destination as it was observed. It may be absent.
	Old    fsattr.Info
	Wanted fsattr.Wanted
	Fill   func(context.Context, io.Writer) error
	// Edit says that the module edits a part of the file. Those word a failed validation in their own way.
	Edit bool
	// BackupPath is set by a write that made a backup.
	BackupPath string
	// StagedPath is where a write held the content before it went live.
	StagedPath string
}

// Plan returns the change that writes the file.
func (f *File) Plan(node *module.Node) (module.Plan, error) {
	if f.Validate != "" && !strings.Contains(f.Validate, "%s") {
		return module.Plan{}, fmt.Errorf("validate must contain %%s: %s", f.Validate)
	}
	description := "create file %s"
	if f.Old.Exists() {
		description = "change the content of %s"
	}
	return module.Change(description, f.Old.Path).On(f.Old.Path).By(func(ctx context.Context) error {
		return f.blameDestination(f.write(ctx, node))
	}), nil
}

// blameDestination keeps the name of a temporary file, which is gone, out of an error.
func (f *File) blameDestination(err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(filepath.Base(fault.Path), tempPrefix) {
		fault.Path = f.Old.Path
	}
	return err
}

func (f *File) write(ctx context.Context, node *module.Node) error {
	old, dir, err := f.Old.Hold()
	if err != nil {
		return err
	}
	defer dir.Close()
	like := old
	if like.State() == fsattr.Link { // A file that replaces a link inherits nothing from it.
		like = like.Vacant()
	}
	temp, err := stage(ctx, dir, old.Path, f.Fill)
	beside := !errors.Is(err, errNotWritable)
	if !beside && f.Wanted.UnsafeWrites && like.Exists() {
		var elsewhere *fsattr.Dir
		_, elsewhere, err = fsattr.Info{Path: filepath.Join(os.TempDir(), tempPrefix)}.Hold()
		if err != nil {
			return err
		}
		defer elsewhere.Close()
		temp, err = stage(ctx, elsewhere, old.Path, f.Fill)
	}
	if err != nil {
		return err
	}
	defer temp.discard()
	f.StagedPath = temp.place.Path
	if beside {
		if err := f.Wanted.ApplyToTemp(ctx, temp.file, temp.place, like); err != nil {
			return err
		}
	}
	if err := temp.file.Close(); err != nil {
		return err
	}
	if err := f.validate(ctx, node, temp.place.Path); err != nil {
		return err
	}
	if f.Backup {
		f.BackupPath, err = backUp(ctx, node, dir, old, f.Wanted.Nothing())
		if err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !beside {
		return f.overwrite(ctx, temp, old)
	}
	return f.commit(ctx, dir, temp, like)
}

func (f *File) commit(ctx context.Context, dir *fsattr.Dir, temp *staged, like fsattr.Info) error {
	flags, _, _ := like.Flags() // Without flags there are none to keep.
	err := temp.place.RenameTo(like)
	mounted := errors.Is(err, syscall.EBUSY) || errors.Is(err, syscall.EXDEV)
	switch {
	case err != nil && like.Exists() && (mounted || f.Wanted.UnsafeWrites):
		return f.overwrite(ctx, temp, like)
	case err != nil:
		return err
	}
	dir.Sync()
	return f.Wanted.RestoreFlags(like, flags)
}

func (f *File) validate(ctx context.Context, node *module.Node, temp string) error {
	if f.Validate == "" {
		return nil
	}
	argv, err := shellwords.Split(f.Validate)
	if err != nil {
		return fmt.Errorf("validate: %w", err)
	}
	fill := strings.NewReplacer("%%", "%", "%s", temp)
	for i, word := range argv {
		argv[i] = fill.Replace(node.ExpandPath(word))
	}
	exit, err := node.Run(ctx, module.Command{Argv: argv})
	if err != nil {
		return fmt.Errorf("validate: %w", err)
	}
	if exit.Code == 0 {
		return nil
	}
	values := value.NewMap(3).Set("exit_status", value.Int(exit.Code)).
		Set("stdout", value.Text(exit.Stdout)).Set("stderr", value.Text(exit.Stderr))
	if f.Edit {
		return &module.Failure{
			Message: fmt.Sprintf("failed to validate: rc:%d error:%s", exit.Code, exit.Stderr),
			Values:  values,
		}
	}
	return &module.Failure{Message: "failed to validate", Values: values}
}

func backUp(
	ctx context.Context, node *module.Node, dir *fsattr.Dir, old fsattr.Info, unchanged fsattr.Wanted,
) (string, error) {
	source, err := old.Target()
	if err != nil || !source.Is(syscall.S_IFREG) {
		return "", err
	}
	temp, err := stage(ctx, dir, old.Path, FromObserved(source))
	if err != nil {
		return "", err
	}
	defer temp.discard()
	if err := unchanged.ApplyToTemp(ctx, temp.file, temp.place, source); err != nil {
		return "", err
	}
	if err := temp.file.Close(); err != nil {
		return "", err
	}
	if err := temp.place.SetTimes([]unix.Timespec{source.Atim, source.Mtim}); err != nil {
		return "", err
	}
	// One executor can back up a file twice in a second, so its process ID is only where the numbers start.
	for number := os.Getpid(); ; number++ {
		suffix := fmt.Sprintf(".%d.%s~", number, clock.Now(node).Format("2006-01-02@15:04:05"))
		if taken, err := dir.Observe(old.Name() + suffix); err != nil {
			return "", err
		} else if !taken.Exists() {
			return old.Path + suffix, temp.place.RenameTo(taken)
		}
	}
}
