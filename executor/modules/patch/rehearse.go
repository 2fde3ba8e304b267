package patch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
)

// buildsOnItself reports whether a part of the patch may need what an earlier one did.
func (t *task) buildsOnItself() bool {
	return t.Dest != "" && len(t.series.parts) > 1 || t.series.repeatsAFile(t.Strip)
}

// try finds out whether the patch fits, and changes nothing. In a dry run, later parts do not see what the earlier
// ones did, so a patch that builds on itself is applied to copies of its files.
func (t *task) try(ctx context.Context, reverse bool) (runcmd.Result, error) {
	if !t.buildsOnItself() {
		return t.run(ctx, reverse, "--dry-run")
	}
	dir, err := os.MkdirTemp("", ".muster-")
	if err != nil {
		return runcmd.Result{}, err
	}
	defer os.RemoveAll(dir)

	rehearsal := *t
	rehearsal.BaseDir = dir
	if t.Dest == "" {
		err = t.copyFiles(dir)
	} else {
		rehearsal.Dest = filepath.Join(dir, filepath.Base(t.Dest))
		err = copyFile(t.inBaseDir(t.Dest), rehearsal.Dest)
	}
	if err != nil {
		return runcmd.Result{}, err
	}
	return rehearsal.run(ctx, reverse)
}

func (t *task) inBaseDir(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(t.BaseDir, name)
}

func (t *task) copyFiles(dir string) error {
	for _, p := range t.series.parts {
		for _, name := range p.files(t.Strip) {
			if !filepath.IsLocal(name) { // The program ignores such a name.
				continue
			}
			if err := copyFile(t.inBaseDir(name), filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFile passes over what is no regular file, which a patch then does not fit, and over one that it has copied.
func copyFile(from, to string) error {
	if info, _ := os.Lstat(from); info == nil || !info.Mode().IsRegular() {
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return cmp.Or(err, copied.Close())
}
