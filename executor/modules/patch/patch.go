// Package patch holds the module that applies patches.
package patch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/musterfleet/muster/executor/modules/internal/conffile"
	"github.com/musterfleet/muster/executor/modules/internal/returns"
	"github.com/musterfleet/muster/executor/modules/internal/runcmd"
	"github.com/musterfleet/muster/executor/modules/internal/scratch"
	"github.com/musterfleet/muster/proto/module"
)

type args struct {
	Src              string `arg:"src,required,path" alias:"patchfile" doc:"The patch. It is looked for under files/, unless remote_src is set."`
	RemoteSrc        bool   `arg:"remote_src" default:"false" doc:"The patch is on the node."`
	Dest             string `arg:"dest,path" alias:"originalfile" doc:"The file to patch. Left out, the patch names its files."`
	BaseDir          string `arg:"basedir,path" doc:"The directory from which those names count."`
	Strip            int    `arg:"strip" default:"0" doc:"How many leading parts of those names to drop."`
	State            string `arg:"state" default:"present" choices:"absent,present" doc:"Whether the patch must be applied or undone."`
	Backup           bool   `arg:"backup" default:"false" doc:"Keep a numbered copy of each old file."`
	Binary           bool   `arg:"binary" default:"false" doc:"Take carriage returns in the patch as they are."`
	IgnoreWhitespace bool   `arg:"ignore_whitespace" default:"false" doc:"Let any run of blanks match any other."`
}

// Module returns the patch module.
func Module() module.Module {
	return module.New("patch", planPatch).Documented(module.Doc{
		Summary:  "Apply a patch or undo it, with the program patch. One that does not fit changes nothing.",
		Examples: "- patch: {src: fix.patch, basedir: /srv/app, strip: 1}\n",
		Returns:  []module.Return{returns.Text("msg", "On failure, what the program said.")},
	})
}

// task is one call of the module.
type task struct {
	args
	node   *module.Node
	text   *io.SectionReader
	series series
}

func missing(path, message string) error {
	return &module.Missing{Err: errors.New(message), Path: path, What: "path " + path, Then: "apply a patch"}
}

func (t *task) open(ctx context.Context) (err error) {
	if content := t.node.Content(); content != nil {
		t.text, err = scratch.Hold(ctx, "", content.CopyTo)
		return err
	}
	t.text, err = scratch.Open(ctx, t.Src)
	if err != nil {
		return missing(t.Src, fmt.Sprintf("src %s doesn't exist or not readable", t.Src))
	}
	return nil
}

func (t *task) locate() (err error) {
	switch {
	case t.Dest == "" && t.BaseDir == "":
		return errors.New("one of the following is required: dest, basedir")
	case t.Dest != "" && unix.Access(t.Dest, unix.W_OK) != nil:
		return missing(t.Dest, fmt.Sprintf("dest %s doesn't exist or not writable", t.Dest))
	case t.BaseDir != "" && !conffile.Exists(t.BaseDir):
		return missing(t.BaseDir, fmt.Sprintf("basedir %s doesn't exist", t.BaseDir))
	case t.BaseDir == "":
		t.Dest, err = filepath.Abs(t.Dest)
		t.BaseDir = filepath.Dir(t.Dest)
	}
	return cmp.Or(err, runcmd.Operands("dest", t.Dest))
}

func (t *task) reader(reverse bool) io.Reader {
	if reverse && t.buildsOnItself() {
		return t.series.backwards()
	}
	return io.NewSectionReader(t.text, 0, t.text.Size())
}

// run gives the patch to the program. An exit status other than zero is no error.
func (t *task) run(ctx context.Context, reverse bool, options ...string) (runcmd.Result, error) {
	argv := slices.Concat(
		[]string{"patch", "--forward", "--batch", "--reject-file=-"},
		[]string{fmt.Sprint("--strip=", t.Strip), "--directory=" + t.BaseDir},
		runcmd.Flag(t.Binary, "--binary"),
		runcmd.Flag(t.IgnoreWhitespace, "--ignore-whitespace"),
		runcmd.Flag(reverse, "--reverse"),
		options,
		runcmd.Flag(t.Dest != "", t.Dest),
	)
	return runcmd.Exec(ctx, t.node, module.Command{Argv: argv, Stdin: t.reader(reverse)})
}

func planPatch(ctx context.Context, node *module.Node, a args) (plan module.Plan, err error) {
	t := &task{args: a, node: node}
	if err := t.locate(); err != nil {
		return plan, err
	}
	if err := t.open(ctx); err != nil {
		return plan, err
	}
	t.series, err = readSeries(t.text)
	if err != nil {
		return plan, err
	}
	place := cmp.Or(t.Dest, t.BaseDir)
	if err := node.Lock(ctx, place); err != nil {
		return plan, err
	}
	undo := a.State == "absent"
	// The work has been done if its opposite could be.
	opposite, err := t.try(ctx, !undo)
	if err != nil {
		return plan, err
	}
	tried, err := t.try(ctx, undo)
	if err == nil && opposite.Code == 0 && tried.Code == 0 {
		node.Warn("%s fits both ways, so %s was left as it is; make the patch with more lines of context",
			filepath.Base(a.Src), place)
	}
	if err != nil || opposite.Code == 0 {
		return plan, err
	}
	if tried.Code != 0 {
		return plan, tried.Err()
	}
	verb := "apply %s to %s"
	if undo {
		verb = "undo %s in %s"
	}
	plan = module.Change(verb, filepath.Base(a.Src), place).On(place).By(func(ctx context.Context) error {
		result, err := t.run(ctx, undo, runcmd.Flag(a.Backup, "--backup", "--version-control=numbered")...)
		if failure, failed := errors.AsType[*module.Failure](result.Err()); failed {
			failure.Changed = true // The hunks that fitted stay.
			return failure
		}
		return err
	})
	return plan, nil
}
