// Package bridge runs the modules that were written for Ansible.
package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/executor/internal/cache"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// Name is that of the module. No task names it.
const Name = "_bridge"

const jsonArgsMarker = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"

type bridgeArgs struct {
	Name        string     `arg:"name,required" doc:"The module's name."`
	Style       string     `arg:"style,required" choices:"binary,json_args,key_value,python,want_json" doc:"How the module takes its arguments. A Python module comes as a zip, with what it imports."`
	Interpreter string     `arg:"interpreter" doc:"The command that runs it. Without one, a Python is looked for."`
	Args        *value.Map `arg:"args" doc:"Its arguments."`
	Predicts    bool       `arg:"predicts" default:"false" doc:"Whether it knows of check mode. If not, a why-run skips it."`
}

// Module returns the node's half of the bridge. The foreign module comes as the call's content.
func Module() module.Module {
	files := &cache.Files{}
	return module.New(Name, func(ctx context.Context, node *module.Node, args bridgeArgs) (module.Plan, error) {
		return args.plan(ctx, node, files)
	}).Documented(module.Doc{
		Summary:  "Run a module that was written for Ansible.",
		Examples: "- _bridge: {name: flag, style: want_json, interpreter: /bin/sh, args: {path: /run/flag}}\n",
		Returns: []module.Return{
			{
				Name: "module_stdout",
				Type: value.TypeText,
				Doc:  "What it printed, if that was no result. Likewise module_stderr.",
			},
		},
	})
}

// plan lets the module do its work, since only it can tell what would change.
func (a bridgeArgs) plan(ctx context.Context, node *module.Node, files *cache.Files) (plan module.Plan, err error) {
	if node.Content() == nil || !filepath.IsLocal(a.Name) {
		return plan, errors.New("the module must come as the call's content")
	}
	if module.WhyRunning(node) && !a.Predicts {
		return module.Skip(node, a.Name+" never reads _ansible_check_mode, so it cannot be predicted"), nil
	}
	path, err := files.Install(ctx, node.Content())
	if err != nil {
		return plan, fmt.Errorf("the module %s could not be installed on the node: %w", a.Name, err)
	}
	dir, err := cache.Scratch()
	if err != nil {
		return plan, err
	}
	defer os.RemoveAll(dir)
	a.Args = a.Args.Clone().Set("_ansible_check_mode", value.Bool(module.Predicting(node))).
		Set("_ansible_diff", value.Bool(module.Diffing(node))).Set("_ansible_tmpdir", value.Text(dir+"/"))
	command, err := a.command(node, path, dir)
	if err != nil {
		return plan, err
	}
	exit, err := node.Run(ctx, command)
	hideNoLogValues(node, filepath.Join(dir, noLogFile))
	if errors.Is(err, os.ErrNotExist) && a.Style != "binary" {
		return plan, fmt.Errorf("the node has no %s to run the module %s; install it, or set %s", command.Argv[0],
			a.Name, interpreterVariable(command.Argv[0]))
	} else if err != nil {
		return plan, fmt.Errorf("the module %s: %w", a.Name, err)
	}
	return a.conclude(node, exit)
}

func interpreterVariable(program string) string {
	return "ansible_" + strings.TrimRight(filepath.Base(program), "0123456789.") + "_interpreter"
}

// noLogFile is where the launcher of a Python module lists its secrets.
const noLogFile = "no_log.json"

func hideNoLogValues(node *module.Node, path string) {
	data, _ := os.ReadFile(path) // Only Python modules leave one.
	if listed, err := value.ParseJSON(data); err == nil {
		value.EachScalar(listed, func(secret string) { module.Hide(node, secret) })
	}
}

// command keeps the arguments off the command line: they go through standard input, or a file in the private dir.
func (a bridgeArgs) command(node *module.Node, path, dir string) (command module.Command, err error) {
	interpreter, err := shellwords.Split(a.Interpreter)
	if err != nil {
		return command, fmt.Errorf("the interpreter %q: %w", a.Interpreter, err)
	}
	if len(interpreter) > 0 {
		interpreter[0] = node.ExpandPath(interpreter[0])
	} else if a.Style != "binary" {
		interpreter = []string{findPython(node)}
	}
	format := value.JSONFormat{ASCII: true}
	file := filepath.Join(dir, "args")
	data := format.Append(nil, a.Args)
	switch a.Style {
	case "python":
		input := format.Append(nil, value.NewMap(1).Set("ANSIBLE_MODULE_ARGS", a.Args))
		return module.Command{
			Argv:  append(interpreter, path, filepath.Join(dir, noLogFile)),
			Stdin: bytes.NewReader(input),
		}, nil
	case "json_args":
		source, err := os.ReadFile(path)
		file = filepath.Join(dir, a.Name)
		return module.Command{
			Argv: append(interpreter, file),
		}, cmp.Or(err, os.WriteFile(file, bytes.ReplaceAll(source, []byte(jsonArgsMarker), data), 0o600))
	case "key_value":
		data = nil
		for name, v := range a.Args.All() {
			if shellwords.Quote(name) != name { // Such modules source the file.
				return command, fmt.Errorf("%q cannot be the name of an argument of %s", name, a.Name)
			}
			data = fmt.Appendf(data, "%s=%s ", name, shellwords.Quote(value.String(v)))
		}
	}
	return module.Command{Argv: append(interpreter, path, file)}, os.WriteFile(file, data, 0o600)
}

// findPython prefers the system's, which has the bindings that modules import.
func findPython(node *module.Node) string {
	candidates := []string{"/usr/bin/python3", "/usr/libexec/platform-python", "python3"}
	at := slices.IndexFunc(candidates, func(name string) bool {
		path, err := node.LookPath(name)
		return err == nil && module.Exists(path)
	})
	if at < 0 {
		return "python3"
	}
	return candidates[at]
}
