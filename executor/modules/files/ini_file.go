package files

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/executor/modules/internal/replace"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type iniArgs struct {
	Path                 string         `arg:"path,required,path" alias:"dest" doc:"The file to edit, of at most 64 MiB."`
	Section              string         `arg:"section" doc:"The section, which is added if need be. Without one, the option stands before the first section."`
	SectionHasValues     []iniCondition `arg:"section_has_values" doc:"Of several sections with the name, take the first that has all these options."`
	Option               string         `arg:"option" doc:"The option. Without one, the task is about the whole section."`
	Value                *string        `arg:"value" exclusive:"value" doc:"The value."`
	Values               []string       `arg:"values" exclusive:"value" doc:"Several values, each on a line of its own."`
	State                string         `arg:"state" default:"present" choices:"absent,present" doc:"Whether it must be there."`
	Exclusive            bool           `arg:"exclusive" default:"true" doc:"Also replace or remove the lines that give the option another value."`
	NoExtraSpaces        bool           `arg:"no_extra_spaces" default:"false" doc:"Write no spaces around the equals sign."`
	IgnoreSpaces         bool           `arg:"ignore_spaces" default:"false" doc:"Leave a line alone that differs only in those spaces."`
	AllowNoValue         bool           `arg:"allow_no_value" default:"false" doc:"Allow an option that is only a name."`
	ModifyInactiveOption bool           `arg:"modify_inactive_option" default:"true" doc:"Reuse a line where the option is commented out."`
	Create               bool           `arg:"create" default:"true" doc:"Make the file, and its directories, if it does not exist."`
	Follow               bool           `arg:"follow" default:"false" doc:"Write to what a link at path points to, instead of replacing the link."`
	Backup               bool           `arg:"backup" default:"false" doc:"Keep the old content beside the file, under a name with a timestamp."`
	fsattr.Args
}

type iniCondition struct {
	Option string   `arg:"option,required" doc:"An option of the section."`
	Value  *string  `arg:"value" exclusive:"value" doc:"The value that it must have."`
	Values []string `arg:"values" exclusive:"value" doc:"Values of which it must have one."`
}

// IniFile returns the ini_file module.
func IniFile() module.Module {
	return module.New("ini_file", planIni).Documented(module.Doc{
		Summary: "Set or remove an option or a section of an INI file, and keep the rest as it is written.",
		Examples: `- ini_file: {path: /etc/php/php.ini, section: PHP, option: memory_limit, value: 256M}
`,
		Returns: attributeReturns(
			editReturns("option added or option changed",
				module.Return{Name: "path", Type: value.TypeText, Doc: "The file."})...),
	})
}

func planIni(ctx context.Context, node *module.Node, args iniArgs) (plan module.Plan, err error) {
	if args.State == "present" && args.Option != "" && !args.AllowNoValue && args.Value == nil &&
		len(args.Values) == 0 {
		//nolint:staticcheck,revive // Playbooks match on it.
		return plan, errors.New(
			"Parameter 'value(s)' must be defined if state=present and allow_no_value=False.")
	}
	file, err := openText(ctx, node, args.Path, "utf-8", replace.Options{Backup: args.Backup}, args.Args)
	if err != nil {
		return plan, err
	}
	if !file.Old.Exists() && !args.Create {
		return plan, file.absent("Destination %s does not exist!")
	}
	editor := newIniEditor(args)
	before := terminated(file.text) // As in Ansible, a new file starts with a blank line.
	after, message := editor.edit(before)
	if after == before {
		message = ""
	}
	if file.text != "" && before != file.text {
		message = cmp.Or(message, "OK")
	}
	if message != "" && !args.Follow {
		file.Old, err = fsattr.Observe(args.Path)
		if err != nil {
			return plan, err
		}
	}
	file.supplied = strings.Join(editor.Values, "\n")
	file.mark = "" // As in Ansible, a file that is written loses it.
	file.shapeDiff = func(content, _ *value.Map) value.Value { return content }
	return file.plan(ctx, after, message, func(values *value.Map) {
		file.reportBackup(values.Set("msg", value.Text(cmp.Or(message, "OK"))).Set("path", value.Text(args.Path)))
		fsattr.Describe(ctx, node, args.Path, values)
	})
}
