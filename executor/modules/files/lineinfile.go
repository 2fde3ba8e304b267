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
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type lineArgs struct {
	Path         string  `arg:"path,required,path" alias:"dest,destfile,name" doc:"The file to edit, of at most 64 MiB. A link is followed."`
	State        string  `arg:"state" default:"present" choices:"absent,present" doc:"Whether the line must be there."`
	Line         *string `arg:"line" alias:"value" doc:"The line."`
	Regexp       *string `arg:"regexp" alias:"regex" exclusive:"search" doc:"A Python regular expression. The last line that matches is replaced, or with absent all are removed."`
	SearchString *string `arg:"search_string" exclusive:"search" doc:"As regexp, but plain text to find within a line."`
	Backrefs     bool    `arg:"backrefs" default:"false" doc:"Fill \\1 and \\g<name> in line from regexp. When that matches nothing, the file stays as it is."`
	InsertAfter  string  `arg:"insertafter" exclusive:"anchor" doc:"A new line goes after the last match of this expression. EOF, or no match, means the end."`
	InsertBefore string  `arg:"insertbefore" exclusive:"anchor" doc:"A new line goes before the last match of this expression. BOF means the start, and no match the end."`
	FirstMatch   bool    `arg:"firstmatch" default:"false" doc:"Go by the first match instead of the last."`
	Create       bool    `arg:"create" default:"false" doc:"Make the file, and its directories, if it does not exist."`
	Encoding     string  `arg:"encoding" default:"utf-8" doc:"The character set of the file: utf-8, utf-16, or a single-byte one such as latin-1."`
	replace.Options
	fsattr.Args
}

// LineInFile returns the lineinfile module.
func LineInFile() module.Module {
	return module.New("lineinfile", planLine).Documented(module.Doc{
		Summary: "Add, replace or remove one line of a text file. A file that changes is written with LF endings.",
		Examples: `- name: Forbid root to log in
  lineinfile:
    path: /etc/ssh/sshd_config
    regexp: '^#?PermitRootLogin '
    line: PermitRootLogin no
    validate: sshd -t -f %s
`,
		Returns: []module.Return{
			{Name: "msg", Type: value.TypeText, Doc: "What was done, such as line added or line replaced."},
			{Name: "found", Type: value.TypeInt, Doc: "How many lines were removed, with absent."},
			{Name: "backup", Type: value.TypeText, Doc: "Where the old content was saved, if it was."},
		},
	})
}

func planLine(ctx context.Context, node *module.Node, args lineArgs) (plan module.Plan, err error) {
	editor, err := newLineEditor(node, args)
	if err != nil {
		return plan, err
	}
	if err := node.Lock(ctx, args.Path); err != nil {
		return plan, err
	}
	old, err := fsattr.ObserveTarget(args.Path)
	switch {
	case err != nil:
		return plan, err
	case old.State() == fsattr.Directory:
		return plan, withCode(256, failure("Path %s is a directory !", args.Path))
	case old.Exists() && !old.Is(syscall.S_IFREG):
		return plan, failure("Path %s is not a regular file", args.Path)
	case !old.Exists() && args.State == "absent":
		return plan.Returning(value.NewMap(1).Set("msg", value.Text("file not present"))), nil
	case !old.Exists() && !args.Create:
		fault := withCode(257, failure("Destination %s does not exist !", args.Path))
		return plan, module.Change("change the content of %s", args.Path).On(args.Path).
			Lacking(module.Missing{Err: fault, Path: args.Path, What: "file " + args.Path})
	}
	file := &replace.File{Options: args.Options, Old: old, Edit: true}
	if file.Wanted, err = args.Resolve(ctx, node); err != nil {
		return plan, err
	}
	if plan, err = editor.plan(ctx, node, file); err != nil {
		return plan, err
	}
	if !old.Exists() && plan.Changes() {
		parents, err := planDirectories(replace.Parent(old.Path), file.Wanted.Nothing())
		if plan = parents.And(plan); err != nil {
			return plan, err
		}
	}
	return file.Wanted.Require(plan, !old.Exists())
}

func withCode(rc int, fault *module.Failure) error {
	fault.Values.Set("rc", value.Int(rc))
	return fault
}

func (e *lineEditor) plan(ctx context.Context, node *module.Node, file *replace.File) (plan module.Plan, err error) {
	before, err := readText(ctx, file.Old, e.Encoding)
	if err != nil {
		return plan, err
	}
	edit, err := e.edit(ctx, slices.Collect(strings.Lines(before)))
	if err != nil {
		return plan, err
	}
	if edit.message != "" {
		if plan, err = e.planWrite(node, file, before, strings.Join(edit.lines, "")); err != nil {
			return plan, err
		}
	}
	var supplied []byte
	if e.State == "present" {
		supplied = []byte(*e.Line)
	}
	var attributes fsattr.Changes
	if file.Old.Exists() || plan.Changes() {
		if attributes, err = planFileAttributes(ctx, file, plan.Changes(), supplied); err != nil {
			return plan, err
		}
	}
	if attributes != nil {
		plan = plan.And(attributes.Plan()).Showing(func() module.Diff { return attributes.Diff(e.Path+" (file attributes)", nil) })
	}
	if attributes != nil || !file.Old.Exists() && plan.Changes() && file.Wanted.Asks() {
		edit.message = strings.TrimPrefix(edit.message+" and ownership, perms or SE linux context changed", " and ")
	}
	return plan.Reporting(func(bool) (*value.Map, error) {
		values := value.NewMap(3).Set("msg", value.Text(edit.message)).Set("backup", value.Text(file.BackupPath))
		if e.State == "absent" {
			values.Set("found", value.Int(edit.removed))
		}
		return values, nil
	}), nil
}

func (e *lineEditor) planWrite(node *module.Node, file *replace.File, before, after string) (module.Plan, error) {
	set, err := charset(e.Encoding)
	if err != nil {
		return module.Plan{}, err
	}
	encoded, err := set.NewEncoder().String(after)
	if err != nil {
		return module.Plan{}, fmt.Errorf("%s would hold a character that the encoding %s lacks", e.Path, e.Encoding)
	}
	file.Fill = func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, encoded)
		return err
	}
	plan, err := file.Plan(node)
	return plan.Showing(func() module.Diff {
		header := e.Path + " (content)"
		return module.Diff{BeforeHeader: header, AfterHeader: header, Before: []byte(before), After: []byte(after)}
	}), err
}

// readText decodes a file, and reads CRLF and CR as LF, as Python's text mode does.
func readText(ctx context.Context, info fsattr.Info, encoding string) (text string, err error) {
	set, err := charset(encoding)
	if err != nil || !info.Exists() {
		return "", err
	}
	if text, err = readWhole(ctx, info.Path); err != nil {
		return "", err
	}
	text, err = set.NewDecoder().String(text)
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), err
}
