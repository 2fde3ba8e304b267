package files

import (
	"context"
	"strings"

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
	file, err := openText(ctx, node, args.Path, args.Encoding, args.Options, args.Args)
	switch {
	case err != nil:
		return plan, err
	case !file.Old.Exists() && args.State == "absent":
		return plan.Returning(value.NewMap(1).Set("msg", value.Text("file not present"))), nil
	case !file.Old.Exists() && !args.Create:
		return plan, file.absent("Destination %s does not exist !")
	}
	lines := file.lines()
	var edit lineEdit
	if args.State == "absent" {
		edit, err = editor.remove(ctx, lines)
	} else {
		file.supplied = *args.Line
		edit, err = editor.ensure(ctx, lines)
	}
	if err != nil {
		return plan, err
	}
	file.shapeDiff = bothDiffs
	return file.plan(ctx, strings.Join(edit.lines, ""), edit.message, func(values *value.Map) {
		values.Set("backup", value.Text(file.BackupPath))
		if args.State == "absent" {
			values.Set("found", value.Int(edit.removed))
		}
	})
}
