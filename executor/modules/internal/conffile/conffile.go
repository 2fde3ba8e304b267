// Package conffile reads and rewrites the small text files that configure a system.
package conffile

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// File is a file as it was observed. One that is absent is empty.
type File struct {
	replace.File
	Text string
	node *module.Node
	// named is what was at the path itself, and linkText what that said if it was a link.
	named    fsattr.Info
	linkText string
}

// Read observes the file that path leads to.
func Read(node *module.Node, path string) (*File, error) {
	named, err := fsattr.Observe(path)
	file := &File{File: replace.File{Old: named}, node: node, named: named}
	if err != nil {
		return file, err
	}
	file.linkText, _ = named.Readlink() // Most are no links.
	info, err := named.Target()
	file.Old = info
	if err != nil || !info.Exists() {
		return file, err
	}
	data, err := os.ReadFile(info.Path)
	file.Text = string(data)
	return file, err
}

// Edit is [Read] after waiting for other calls that edit path.
func Edit(ctx context.Context, node *module.Node, path string) (*File, error) {
	if err := node.Lock(ctx, path); err != nil {
		return nil, err
	}
	return Read(node, path)
}

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Lines splits text, and drops line endings and a byte order mark.
func Lines(text string) (lines []string) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// LinesOf reads a file that counts as empty where it cannot be read.
func LinesOf(path string) []string {
	data, _ := os.ReadFile(path)
	return Lines(string(data))
}

// Join is the inverse of [Lines].
func Join(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// Diff shows one text before and after.
func Diff(header, before, after string) func() module.Diff {
	return func() module.Diff {
		return module.Diff{BeforeHeader: header, AfterHeader: header, Before: []byte(before), After: []byte(after)}
	}
}

// Mode returns attributes that ask for a mode alone.
func Mode(perm fsattr.Perm) fsattr.Args { return fsattr.Args{Mode: fsattr.Exactly(perm)} }

// Write plans whatever gives the file this text and these attributes. It makes missing directories.
func (f *File) Write(ctx context.Context, text string, attributes fsattr.Args) (plan module.Plan, err error) {
	f.Wanted, err = attributes.Resolve(ctx, f.node)
	if err != nil {
		return plan, err
	}
	if f.Old.Exists() && text == f.Text {
		changes, err := f.Wanted.Compare(ctx, f.Old)
		if err != nil {
			return plan, err
		}
		return f.Wanted.Require(changes.Located().Plan(), false)
	}
	if err := f.Wanted.CheckExposure(f.Old, []byte(text)); err != nil {
		return plan, err
	}
	if dir := replace.Parent(f.Old.Path); !Exists(dir) {
		plan = module.Change("create directory %s", dir).
			On(dir).
			By(func(context.Context) error { return os.MkdirAll(dir, 0o755) })
	}
	f.Fill = func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	}
	write, err := f.Plan(f.node)
	if err != nil {
		return plan, err
	}
	return f.Wanted.Require(plan.And(write).Showing(Diff(f.Old.Path, f.Text, text)), true)
}

// WriteLines is [File.Write] for a file that keeps its attributes, and is left alone if it has these lines.
func (f *File) WriteLines(ctx context.Context, lines []string) (module.Plan, error) {
	if Join(lines) == Join(Lines(f.Text)) {
		return module.Plan{}, nil
	}
	return f.Write(ctx, Join(lines), fsattr.Args{})
}

// Comparison is the diff of a result that always has one.
func (f *File) Comparison(after string) *value.Map {
	diff := Diff(f.Old.Path, f.Text, after)()
	if !f.Old.Exists() {
		diff.BeforeHeader = os.DevNull
	}
	return diff.Value()
}

// Detach makes a write replace a link with a file, and leave alone what the link leads to.
func (f *File) Detach() { f.Old = f.named }

// Remove plans the file's removal, if it exists. Of a link it removes only the link: others may need its target.
func (f *File) Remove() module.Plan {
	if !f.Old.Exists() {
		return module.Plan{}
	}
	path := f.named.Path
	return module.Change("remove file %s", path).On(path).
		By(func(context.Context) error { return os.Remove(path) }).Showing(Diff(path, f.Text, ""))
}

// Restore puts back what was observed.
func (f *File) Restore(ctx context.Context) error {
	if !f.Old.Exists() {
		return os.Remove(f.Old.Path)
	}
	if f.linkText != "" && !Exists(f.named.Path) {
		return os.Symlink(f.linkText, f.named.Path)
	}
	now, err := Read(f.node, f.Old.Path)
	if err != nil {
		return err
	}
	plan, err := now.Write(ctx, f.Text, Mode(f.Old.Perm()))
	if err != nil {
		return err
	}
	return module.Apply(ctx, plan)
}
