package files

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

type replaceArgs struct {
	Path     string `arg:"path,required,path" alias:"dest,destfile,name" doc:"The file to edit, of at most 64 MiB. A link is followed."`
	Regexp   string `arg:"regexp,required" doc:"A Python regular expression, in which ^ and $ match at every line."`
	Replace  string `arg:"replace" doc:"What takes the place of each match, with \\1 and \\g<name> filled in. Without it, matches are removed."`
	After    string `arg:"after" doc:"Edit only what follows the first match of this expression, in which a dot also matches a newline."`
	Before   string `arg:"before" doc:"Edit only what precedes a match of this expression: the next one with after, and otherwise the last."`
	Encoding string `arg:"encoding" default:"utf-8" doc:"The character set of the file: utf-8, utf-16, or a single-byte one such as latin-1."`
	replace.Options
	fsattr.Args
}

// Replace returns the replace module.
func Replace() module.Module {
	return module.New("replace", planReplace).Documented(module.Doc{
		Summary: "Replace every match of a regular expression in a text file. It converges only if the result no longer matches, or is the same.",
		Examples: `- name: Move to the new mirror
  replace: {path: /etc/apt/sources.list, regexp: '//old\.(example\.org)', replace: '//new.\1'}
`,
		Returns: editReturns("2 replacements made",
			module.Return{Name: "rc", Type: value.TypeInt, Doc: "0, unless the path is no file."}),
	})
}

func planReplace(ctx context.Context, node *module.Node, args replaceArgs) (plan module.Plan, err error) {
	pattern, err := pyregex.Compile(args.Regexp, pyregex.Multiline)
	if err != nil {
		return plan, fmt.Errorf("regexp: %w", err)
	}
	if _, _, err := pattern.Replace("", args.Replace, 0); err != nil { // It is wrong whatever the file holds.
		return plan, failure("Unable to process replace due to error: %v", err)
	}
	file, err := openText(ctx, node, args.Path, args.Encoding, args.Options, args.Args)
	if err != nil {
		return plan, err
	}
	if !file.Old.Exists() {
		return plan, file.absent("Path %s does not exist !")
	}
	start, end, err := args.stretch(file.text)
	if err != nil {
		return plan, fmt.Errorf("after or before: %w", err)
	}
	if start < 0 {
		message := "Pattern for before/after params did not match the given file: " + args.stretchPattern()
		return plan.Returning(value.NewMap(2).Set("msg", value.Text(message)).Set("rc", value.Int(0))), nil
	}
	replaced, count, err := pattern.Replace(file.text[start:end], args.Replace, 0)
	if err != nil {
		return plan, fmt.Errorf("replace: %w", err)
	}
	var message string
	if replaced != file.text[start:end] {
		message = fmt.Sprintf("%d replacements made", count)
	}
	file.supplied = args.Replace
	return file.plan(ctx, file.text[:start]+replaced+file.text[end:], message, func(values *value.Map) {
		file.reportBackup(values.Set("rc", value.Int(0)))
	})
}

func (a replaceArgs) stretchPattern() string {
	if a.After != "" && a.Before != "" {
		return a.After + "(?P<subsection>.*?)" + a.Before
	}
	return a.After + "(?P<subsection>.*)" + a.Before
}

// stretch returns the part of text that may be edited, or -1 if there is none.
func (a replaceArgs) stretch(text string) (start, end int, err error) {
	if a.After == "" && a.Before == "" {
		return 0, len(text), nil
	}
	pattern, err := pyregex.Compile(a.stretchPattern(), pyregex.DotAll)
	if err != nil {
		return -1, -1, err
	}
	find := pattern.Search
	if a.After == "" { // What cannot match from the start cannot match later, and trying takes quadratic time.
		find = pattern.Match
	}
	match, err := find(text)
	if match == nil {
		return -1, -1, err
	}
	start, end = match.Span(pattern.GroupNumber("subsection"))
	return start, end, nil
}
