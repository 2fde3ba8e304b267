package actions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

type setFactArgs struct {
	Cacheable bool       `arg:"cacheable" default:"false" doc:"Also put the variables under ansible_facts. muster keeps no cache between runs."`
	Variables *value.Map `arg:",rest"`
}

func setFactEntry() catalog.Entry {
	doc := module.Doc{
		Summary: "Set variables of the host for the rest of the run. Every other argument is one.", ReadOnly: true,
		Examples: "- set_fact:\n    release_dir: \"/srv/app/{{ version }}\"\n",
	}
	return entry("set_fact", doc, catalog.Traits{SetsArguments: true, Inert: true}, setFact)
}

func setFact(_ context.Context, engine Engine, _ action.Invocation, args setFactArgs) (action.Result, error) {
	if args.Variables.Len() == 0 {
		return action.Result{}, errors.New("set_fact needs at least one variable")
	}
	for name := range args.Variables.All() {
		if !playbook.ValidName(name) {
			return action.Result{}, fmt.Errorf(
				"%q is not a valid variable name; use letters, digits and underscores, and start with no digit", name)
		}
	}
	engine.Affect(func(e *Effects) { e.Cacheable = args.Cacheable })
	return action.Result{Facts: args.Variables}, nil
}

type includeVarsArgs struct {
	File          string   `arg:"file,freeform" exclusive:"source" doc:"A file of variables, looked for under vars/."`
	Dir           string   `arg:"dir" exclusive:"source" doc:"A directory of such files, read in name order."`
	Name          string   `arg:"name" doc:"Put all the variables in one map of this name."`
	Depth         int      `arg:"depth" default:"0" doc:"How many levels of dir to read; 0 is all."`
	FilesMatching string   `arg:"files_matching" doc:"Read only the files of dir whose names match this regular expression."`
	IgnoreFiles   []string `arg:"ignore_files" doc:"Leave out the files of dir whose names end in a match of one of these."`
	Extensions    []string `arg:"extensions" default:"json,yaml,yml" doc:"The extensions that files in dir may have."`
	IgnoreUnknown bool     `arg:"ignore_unknown_extensions" default:"false" doc:"Pass over files with other extensions, instead of failing."`
	HashBehaviour string   `arg:"hash_behaviour" choices:"replace,merge" doc:"Whether maps are merged into the variables of the same names that the task sees."`
}

func includeVarsEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Read variables from a file or a directory.",
		ReadOnly: true,
		Examples: "- include_vars: \"{{ ansible_facts.os_family }}.yml\"\n",
		Returns: []module.Return{
			{Name: "ansible_included_var_files", Type: value.TypeList, Doc: "The files that were read."},
		},
	}
	return entry("include_vars", doc, catalog.Traits{SearchDirectory: "vars", ReadsVariables: true}, includeVars)
}

// notFound is a failure that failed_when may overrule, as playbooks do for a file that is optional.
func notFound(err error) action.Result {
	values := value.NewMap(2).Set("message", value.Text(err.Error())).Set("ansible_included_var_files", value.List{})
	return action.Result{Failed: true, Message: err.Error(), Values: values}
}

func includeVars(ctx context.Context, engine Engine, _ action.Invocation, args includeVarsArgs) (action.Result, error) {
	if args.File+args.Dir == "" {
		return action.Result{}, errors.New("include_vars needs a file or a dir")
	}
	path, err := engine.FindFile(ctx, "vars", strings.TrimSpace(args.File+args.Dir))
	paths := []string{path}
	if err == nil && args.Dir != "" {
		paths, err = args.list(path)
	}
	if err != nil {
		return notFound(err), nil
	}
	included := IncludedVars{Name: args.Name, Merge: args.HashBehaviour == "merge"}
	for _, path := range paths {
		if project.IsVault(path) {
			engine.Hide()
		}
		version, err := engine.Versions().Remember(path)
		if err != nil {
			return action.Result{}, err
		}
		included.Files = append(included.Files, version)
	}
	variables, err := included.Read(engine.Versions())
	if err != nil {
		return action.Result{}, err
	}
	engine.Affect(func(e *Effects) { e.Included = append(e.Included, included) })
	// Rendering them now could run lookups, or fail for variables that are only defined later.
	values := value.NewMap(2).Set("ansible_included_var_files", value.Texts(paths))
	return action.Result{Values: values.Set("ansible_facts", playbook.AsWritten(variables))}, nil
}

func (args includeVarsArgs) list(root string) ([]string, error) {
	paths, err := args.beneath(root, nil)
	// A directory's own files come before those of its subdirectories.
	slices.SortStableFunc(paths, func(a, b string) int { return strings.Compare(filepath.Dir(a), filepath.Dir(b)) })
	return paths, err
}

// beneath follows links to directories, but not to one of those above, which lead to dir.
func (args includeVarsArgs) beneath(dir string, above []fs.FileInfo) (paths []string, err error) {
	self, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	looped := slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(self, other) })
	if looped || args.Depth > 0 && len(above) >= args.Depth {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			inner, err := args.beneath(path, append(slices.Clip(above), self))
			if err != nil {
				return nil, err
			}
			paths = append(paths, inner...)
			continue
		}
		wanted, err := args.wants(entry.Name())
		if err != nil {
			return nil, err
		}
		if wanted {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

func (args includeVarsArgs) wants(name string) (bool, error) {
	matches := func(pattern string) (bool, error) {
		re, err := pyregex.Compile(pattern, 0)
		if err != nil {
			return false, err
		}
		match, err := re.Search(name)
		return match != nil, err
	}
	if matched, err := matches(args.FilesMatching); !matched {
		return false, err
	}
	for _, pattern := range args.IgnoreFiles {
		if ignored, err := matches(pattern + "$"); ignored || err != nil {
			return false, err
		}
	}
	known := slices.Contains(args.Extensions, strings.TrimPrefix(filepath.Ext(name), "."))
	if !known && !args.IgnoreUnknown {
		return false, source.Errorf(source.Pos{}, "%s has none of the extensions %s", name,
			strings.Join(args.Extensions, ", ")).
			WithHint("set ignore_unknown_extensions")
	}
	return known, nil
}
