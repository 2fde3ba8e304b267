package files

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/charset"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

const byteOrderMark = "\ufeff"

// textFile is a file of which a module edits a part. It may be absent.
type textFile struct {
	replace.File
	node           *module.Node
	path, encoding string
	// written is the content without the byte order mark, which an edit keeps. Text is that with LF endings.
	written, text, mark string
	// supplied is what the task puts into the file, and may hold a secret.
	supplied string
	// shapeDiff, if set, makes the result's diff of that of the content and that of the attributes.
	shapeDiff func(content, attributes *value.Map) value.Value
}

// openText locks and reads the file that path leads to.
func openText(
	ctx context.Context, node *module.Node, path, encoding string, options replace.Options, attributes fsattr.Args,
) (*textFile, error) {
	if err := node.Lock(ctx, path); err != nil {
		return nil, err
	}
	old, err := fsattr.ObserveTarget(path)
	switch {
	case err != nil:
		return nil, err
	case old.State() == fsattr.Directory:
		return nil, withCode(256, failure("Path %s is a directory !", path))
	case old.Exists() && !old.Is(syscall.S_IFREG):
		return nil, failure("Path %s is not a regular file", path)
	}
	f := &textFile{
		File:     replace.File{Options: options, Old: old, Edit: true},
		node:     node,
		path:     path,
		encoding: encoding,
	}
	f.Wanted, err = attributes.Resolve(ctx, node)
	if err != nil {
		return nil, err
	}
	f.written, err = readText(ctx, old, encoding)
	if rest, marked := strings.CutPrefix(f.written, byteOrderMark); marked {
		f.written, f.mark = rest, byteOrderMark
	}
	f.text = withLF(f.written)
	return f, err
}

// lines keeps the newline on each, as the patterns of playbooks expect.
func (f *textFile) lines() []string { return slices.Collect(strings.Lines(f.text)) }

// absent is the error for a file that the module may not create. The format takes its path.
func (f *textFile) absent(format string) error {
	return module.Change("change the content of %s", f.path).On(f.path).
		FailsWithout(module.Missing{Err: withCode(257, failure(format, f.path)), Path: f.path, What: "file " + f.path})
}

func withCode(rc int, fault *module.Failure) error {
	fault.Values.Set("rc", value.Int(rc))
	return fault
}

// plan writes after, unless there is no message to say what changed, and
// converges the attributes. Report adds the module's own return values.
func (f *textFile) plan(
	ctx context.Context, after, message string, report func(*value.Map),
) (plan module.Plan, err error) {
	rewritten := message != ""
	if rewritten {
		plan, err = f.planWrite(f.mark + after)
		if err != nil {
			return plan, err
		}
	}
	created := !f.Old.Exists() && plan.Changes()
	var attributes fsattr.Changes
	if f.Old.Exists() || created {
		attributes, err = planFileAttributes(ctx, &f.File, plan.Changes(), []byte(f.supplied))
		if err != nil {
			return plan, err
		}
	}
	if attributes != nil {
		plan = plan.And(attributes.Plan()).
			Showing(func() module.Diff { return attributes.Diff(f.path+" (file attributes)", nil) })
	}
	if attributes != nil || created && f.Wanted.Asks() {
		message = strings.TrimPrefix(message+" and ownership, perms or SE linux context changed", " and ")
	}
	if created {
		parents, err := planDirectories(replace.Parent(f.Old.Path), f.Wanted.Nothing())
		plan = parents.And(plan)
		if err != nil {
			return plan, err
		}
	}
	if f.shapeDiff != nil {
		if !rewritten {
			after = f.text
		}
		plan = plan.ReturningDiff(func(asked bool, _ value.List) value.Value {
			return f.shapeDiff(f.contentDiff(asked, after), f.attributeDiff(attributes))
		})
	}
	return f.Wanted.Require(plan.Reporting(func(bool) (*value.Map, error) {
		values := value.NewMap(3).Set("msg", value.Text(message))
		report(values)
		return values, nil
	}), !f.Old.Exists())
}

// contentDiff has empty sides unless the task asks for a diff.
func (f *textFile) contentDiff(asked bool, after string) *value.Map {
	header := f.path + " (content)"
	diff := module.Diff{BeforeHeader: header, AfterHeader: header}
	if asked {
		diff.Before = []byte(f.text)
		diff.After = []byte(withLF(after))
	}
	return diff.Value()
}

func (f *textFile) attributeDiff(changes fsattr.Changes) *value.Map {
	diff := &value.Map{}
	if changes != nil {
		diff = changes.Sides(nil)
	}
	header := value.Text(f.path + " (file attributes)")
	return diff.Set("before_header", header).Set("after_header", header)
}

func bothDiffs(content, attributes *value.Map) value.Value { return value.List{content, attributes} }

func (f *textFile) reportBackup(values *value.Map) {
	if f.BackupPath != "" {
		values.Set("backup_file", value.Text(f.BackupPath))
	}
}

func (f *textFile) planWrite(after string) (module.Plan, error) {
	set, err := charset.Find(f.encoding)
	if err != nil {
		return module.Plan{}, err
	}
	encoded, err := set.NewEncoder().String(after)
	if err != nil {
		return module.Plan{}, fmt.Errorf("%s would hold a character that the encoding %s lacks", f.path, f.encoding)
	}
	f.Fill = func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, encoded)
		return err
	}
	plan, err := f.Plan(f.node)
	return plan.Showing(func() module.Diff {
		header := f.path + " (content)"
		return module.Diff{
			BeforeHeader: header,
			AfterHeader:  header,
			Before:       []byte(f.mark + f.text),
			After:        []byte(withLF(after)),
		}
	}), err
}

func readText(ctx context.Context, info fsattr.Info, encoding string) (text string, err error) {
	set, err := charset.Find(encoding)
	if err != nil || !info.Exists() {
		return "", err
	}
	text, err = readWhole(ctx, info.Path)
	if err != nil {
		return "", err
	}
	return set.NewDecoder().String(text)
}

// withLF reads CRLF and CR as LF, as Python's text mode does.
func withLF(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func terminated(text string) string { return strings.TrimSuffix(text, "\n") + "\n" }

func editReturns(message string, own ...module.Return) []module.Return {
	return append(own,
		module.Return{Name: "msg", Type: value.TypeText, Doc: "What was done, such as " + message + "."},
		module.Return{Name: "backup_file", Type: value.TypeText, Doc: "Where the old content was saved, if it was."},
	)
}
