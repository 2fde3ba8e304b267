package runner

import (
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

func (r Request) extraVars(files *project.Files) (*value.Map, error) {
	all, err := extraVars(r.ExtraVars, files, r.Rule)
	if err != nil || r.MoreVars == nil {
		return all, err
	}
	more, err := r.MoreVars(files)
	return r.Rule.Combine(all, more), err
}

// extraVars reads the values of -e, of which the last wins. Errors show none of
// them: this is where people pass passwords.
func extraVars(arguments []string, files *project.Files, rule vars.Rule) (all *value.Map, err error) {
	for i, argument := range arguments {
		file := &source.File{Path: fmt.Sprintf("-e number %d", i+1), Text: argument, Confidential: true}
		variables := &value.Map{}
		switch trimmed := strings.TrimSpace(argument); {
		case strings.HasPrefix(argument, "@"):
			variables, err = files.Vars(project.ExpandHome(argument[1:]))
		case strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "["):
			variables, err = structuredVars(file, files)
		default:
			rest := playbook.Pairs(argument,
				func(key, text string) { variables.Set(key, files.Decoder().Text(text, source.Pos{File: file})) })
			if rest != nil {
				err = source.Errorf(source.Pos{File: file}, "this is not key=value, JSON or @FILE").
					WithHint(`quote a value that holds spaces, as in -e 'name="two words"'`)
			}
		}
		if err != nil {
			return nil, err
		}
		all = rule.Combine(all, variables)
	}
	return all, nil
}

func structuredVars(file *source.File, files *project.Files) (*value.Map, error) {
	root, err := yaml.Parse(file)
	if err != nil {
		return nil, err
	}
	variables, ok := files.Decoder().Value(root).(*value.Map)
	if !ok {
		return nil, source.Errorf(root.Pos, "extra variables must be a map of names to values")
	}
	return variables, nil
}
