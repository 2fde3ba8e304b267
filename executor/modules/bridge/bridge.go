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
	"github.com/musterfleet/muster/executor/internal/discovery"
	"github.com/musterfleet/muster/executor/internal/warm"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// Name is that of the module. No task names it.
const Name = "_bridge"

const jsonArgsMarker = "<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"

type bridgeArgs struct {
	Name        string           `arg:"name,required" doc:"The module's name."`
	Style       string           `arg:"style,required" choices:"binary,json_args,key_value,python,want_json" doc:"How the module takes its arguments. A Python module comes as a zip, with what it imports."`
	Interpreter string           `arg:"interpreter" doc:"The command that runs it. Without one, a Python is looked for."`
	Discovery   discovery.Search `arg:"discovery" doc:"How a Python is looked for."`
	Args        *value.Map       `arg:"args" doc:"Its arguments."`
	Predicts    bool             `arg:"predicts" default:"false" doc:"Whether it knows of check mode. If not, a why-run skips it."`
}

// Module returns the node's half of the bridge. The foreign module comes as the call's content.
func Module() module.Module {
	files := &cache.Files{}
	pool := warm.NewPool()
	m := module.New(Name, func(ctx context.Context, node *module.Node, args bridgeArgs) (module.Plan, error) {
		return args.plan(ctx, node, files, pool)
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
	m.Close = pool.Close
	return m
}

// plan lets the module do its work, since only it can tell what would change.
func (a bridgeArgs) plan(
	ctx context.Context, node *module.Node, files *cache.Files, pool *warm.Pool,
) (plan module.Plan, err error) {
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
	interpreter, facts, err := a.interpreter(node)
	if err != nil {
		return plan, err
	}
	var exit module.Exit
	if a.Style == "python" {
		exit, err = a.runPython(ctx, node, pool, warm.Call{
			Interpreter: interpreter, Payload: path, Args: []string{filepath.Join(dir, noLogFile)},
		})
	} else {
		exit, err = a.runOther(ctx, node, interpreter, path, dir)
	}
	hideNoLogValues(node, filepath.Join(dir, noLogFile))
	if errors.Is(err, os.ErrNotExist) && a.Style != "binary" {
		return plan, fmt.Errorf("the node has no %s to run the module %s; install it, or set %s", interpreter[0],
			a.Name, interpreterVariable(interpreter[0]))
	} else if err != nil {
		return plan, fmt.Errorf("the module %s: %w", a.Name, err)
	}
	return a.conclude(node, exit, facts)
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

// interpreter returns the command that runs the module, and the fact to report if it had to be looked for.
func (a bridgeArgs) interpreter(node *module.Node) (command []string, facts *value.Map, err error) {
	command, err = shellwords.Split(a.Interpreter)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("the interpreter %q: %w", a.Interpreter, err)
	case len(command) > 0:
		command[0] = node.ExpandPath(command[0])
		return command, nil, nil
	case a.Style == "binary":
		return nil, nil, nil
	}
	found := a.Discovery.Find()
	if a.Discovery.Known == "" {
		facts = a.Discovery.Facts(found)
	}
	return []string{cmp.Or(found, discovery.LastResort)}, facts, nil
}

// runPython passes the arguments through standard input, which keeps them off the command line and the disk.
func (a bridgeArgs) runPython(
	ctx context.Context, node *module.Node, pool *warm.Pool, call warm.Call,
) (module.Exit, error) {
	call.Stdin = value.JSONFormat{ASCII: true}.Append(nil, value.NewMap(1).Set("ANSIBLE_MODULE_ARGS", a.Args))
	exit, err := pool.Run(ctx, node, call)
	if !errors.Is(err, warm.ErrUnavailable) {
		return exit, err
	}
	argv := slices.Concat(call.Interpreter, []string{call.Payload}, call.Args)
	return node.Run(ctx, module.Command{Argv: argv, Stdin: bytes.NewReader(call.Stdin)})
}

func (a bridgeArgs) runOther(
	ctx context.Context, node *module.Node, interpreter []string, path, dir string,
) (module.Exit, error) {
	words, err := a.writeArguments(path, dir)
	if err != nil {
		return module.Exit{}, err
	}
	return node.Run(ctx, module.Command{Argv: slices.Concat(interpreter, words)})
}

// writeArguments puts them in a file of the private dir, and returns the words that follow the interpreter.
func (a bridgeArgs) writeArguments(path, dir string) (words []string, err error) {
	file := filepath.Join(dir, "args")
	data := value.JSONFormat{ASCII: true}.Append(nil, a.Args)
	switch a.Style {
	case "json_args":
		source, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		file = filepath.Join(dir, a.Name)
		return []string{file}, os.WriteFile(file, bytes.ReplaceAll(source, []byte(jsonArgsMarker), data), 0o600)
	case "key_value":
		data = nil
		for name, v := range a.Args.All() {
			if shellwords.Quote(name) != name { // Such modules source the file.
				return nil, fmt.Errorf("%q cannot be the name of an argument of %s", name, a.Name)
			}
			data = fmt.Appendf(data, "%s=%s ", name, shellwords.Quote(value.String(v)))
		}
	}
	return []string{path, file}, os.WriteFile(file, data, 0o600)
}
