package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/shellwords"
	"github.com/musterfleet/muster/proto/value"
)

// makeDirectory prefers the executor's own place, since /tmp is often noexec.
const makeDirectory = `umask 077; d=${XDG_CACHE_HOME:-$HOME/.cache}/muster; ` +
	`{ mkdir -p "$d" && test -O "$d" && mktemp -d "$d/action-XXXXXXXXXX"; } 2>/dev/null || mktemp -d`

// halves are the modules whose src lies on the node, while that of the action of their name lies on the control plane.
var halves = []string{"copy", "assemble", "unarchive", "uri", "synchronize", "template", "script", "fetch"}

// cleanUpTime bounds the removal of an action's temporary directories.
const cleanUpTime = 10 * time.Second

// nodeCalls serves what one Python action asks of its node.
type nodeCalls struct {
	bridge *Bridge
	engine actions.Foreign
	task   actions.Circumstances
	talk   *conversation
	// directories are the temporary ones. They belong to the user that the task becomes.
	directories []string
}

func (n *nodeCalls) answer(ctx context.Context, verb string, details *value.Map) (value.Value, error) {
	switch verb {
	case "module":
		return n.runModule(ctx, details)
	case "action":
		return n.runAction(ctx, details)
	case "is_native":
		return value.Bool(n.isNative(builtin + "." + details.Text("name"))), nil
	case "command":
		return n.runCommand(ctx, details)
	case "put":
		dest := details.Text("dest")
		call := action.Call{
			Module: true, Args: value.NewMap(1).Set("dest", value.Text(dest)),
			Content: &action.Content{Path: details.Text("source")},
		}
		return value.Null{}, n.plumb(ctx, "copy", call, n.isOurs(dest))
	case "fetch":
		source := details.Text("source")
		args := value.NewMap(3).Set("src", value.Text(source)).Set("dest", value.Text(details.Text("dest"))).
			Set("flat", value.Bool(true))
		return value.Null{}, n.plumb(ctx, "fetch", action.Call{Args: args}, n.isOurs(source))
	case "make_directory":
		return n.makeDirectory(ctx)
	case "remove_directory":
		return value.Null{}, n.removeDirectory(ctx, details.Text("path"), details.Bool("force"))
	case "reset":
		return value.Null{}, n.engine.ResetConnection()
	}
	return nil, fmt.Errorf("an action cannot ask for %s", verb)
}

// isNative reports whether muster can stand in for an action of Ansible's.
func (n *nodeCalls) isNative(name string) bool {
	entry, _ := n.bridge.native.Find(name, nil) // An error means that it cannot.
	if entry == nil || entry.Expression != "" || n.bridge.callsProjectsCopy(name) {
		return false
	}
	return entry.Action != nil || entry.Module != ""
}

// isOurs reports whether text names a temporary directory, which the login user may be unable to reach.
func (n *nodeCalls) isOurs(text string) bool {
	return slices.ContainsFunc(n.directories, func(dir string) bool { return strings.Contains(text, dir) })
}

// runModule is _execute_module. Ansible's own module runs where muster's takes other arguments.
func (n *nodeCalls) runModule(ctx context.Context, details *value.Map) (value.Value, error) {
	args, err := n.talk.data(details.Map("args"))
	if err != nil {
		return nil, err
	}
	name := details.Text("name")
	entry, err := n.bridge.findModule(name, n.task.Task.Collections, modulesOnly)
	if err != nil {
		return nil, err
	}
	if entry == nil {
		return nil, fmt.Errorf("there is no module %q", name)
	}
	if entry.Bridged != "" {
		playbook.RegisterSecrets(entry.Schema, args, n.bridge.options.Secrets)
		return n.run(ctx, entry, args, details)
	}
	native, nativeArgs, misfit := n.admit(entry, args, details.Bool("lenient"))
	if misfit == nil && !slices.Contains(halves, native.Name) {
		return n.run(ctx, native, nativeArgs, details)
	}
	original, err := n.bridge.findModule(name, n.task.Task.Collections, pythonModulesOnly)
	if original == nil || err != nil {
		return nil, errors.Join(misfit, fmt.Errorf("%s cannot run as a module with these arguments", name), err)
	}
	playbook.RegisterSecrets(original.Schema, args, n.bridge.options.Secrets)
	if details.Bool("lenient") {
		args.Set("_ansible_ignore_unknown_opts", value.Bool(true))
	}
	return n.run(ctx, original, args, details)
}

// admit fits arguments as Ansible spells them to what muster has built in.
func (n *nodeCalls) admit(entry *catalog.Entry, given *value.Map, lenient bool) (*catalog.Entry, *value.Map, error) {
	args := given.Clone()
	if entry.Name == "command" && args.Bool("_uses_shell") {
		entry, _ = n.bridge.native.Find("shell", nil)
	}
	args.Delete("_uses_shell")
	for name, v := range given.All() {
		_, known := entry.Schema.Field(name)
		if lenient && !known && name != action.BareText || value.IsNull(v) && !entry.SetsArguments {
			args.Delete(name)
		}
	}
	// Ansible has split the key=value words off already.
	for _, field := range entry.Schema.Fields {
		if text, given := args.Get(action.BareText); given && field.FreeForm {
			args.Delete(action.BareText)
			args.Set(field.Name, text)
		}
	}
	playbook.RegisterSecrets(entry.Schema, args, n.bridge.options.Secrets)
	if _, faults := entry.Schema.Check(entry.Name, args); len(faults) > 0 {
		return entry, nil, faults[0]
	}
	return entry, args, nil
}

// runAction runs what muster has in place of one of Ansible's actions.
func (n *nodeCalls) runAction(ctx context.Context, details *value.Map) (value.Value, error) {
	args, err := n.talk.data(details.Map("args"))
	if err != nil {
		return nil, err
	}
	entry, err := n.bridge.native.Find(details.Text("name"), nil)
	if entry == nil {
		return nil, errors.Join(fmt.Errorf("there is no action %q", details.Text("name")), err)
	}
	entry, args, err = n.admit(entry, args, false)
	if err != nil {
		return asDictionary(action.Result{Failed: true, Message: err.Error()}, actions.Remarks{}), nil
	}
	return n.run(ctx, entry, args, details.Set("background", value.Bool(true)))
}

func (n *nodeCalls) run(ctx context.Context, entry *catalog.Entry, args, details *value.Map) (value.Value, error) {
	result, remarks, err := n.engine.RunAside(ctx, actions.Aside{
		Entry: entry, Call: action.Call{Args: args}, Scope: scopeIn(details),
		Environment: details.Map("environment"), Check: details.Bool("check"), Diff: details.Bool("diff"),
		Become: details.Bool("become"), Background: details.Bool("background"),
	})
	if _, down := errors.AsType[*transport.UnreachableError](err); down || ctx.Err() != nil {
		return nil, errors.Join(err, ctx.Err())
	}
	if err != nil {
		result = action.Result{Failed: true, Message: string(n.talk.refuse(err))}
	}
	return asDictionary(result, remarks), nil
}

// aside runs plumbing, which as in Ansible takes no notice of check mode.
func (n *nodeCalls) aside(ctx context.Context, name string, call action.Call, become bool) (action.Result, error) {
	entry, err := n.bridge.native.Find(name, nil)
	if entry == nil {
		return action.Result{}, errors.Join(fmt.Errorf("there is no module %q", name), err)
	}
	result, _, err := n.engine.RunAside(ctx, actions.Aside{Entry: entry, Call: call, Become: become, Unnoted: true})
	return result, err
}

func (n *nodeCalls) plumb(ctx context.Context, name string, call action.Call, become bool) error {
	result, err := n.aside(ctx, name, call, become)
	if err == nil && result.Failed {
		return errors.New(strings.TrimSpace(result.Message + " " + result.Values.Text("stderr")))
	}
	return err
}

func shellCall(command string) action.Call {
	return action.Call{Args: value.NewMap(5).
		Set("cmd", value.Text(command)).
		Set("stdin_add_newline", value.Bool(false)).
		Set("strip_empty_ends", value.Bool(false))}
}

// runCommand is _low_level_execute_command and exec_command.
func (n *nodeCalls) runCommand(ctx context.Context, details *value.Map) (value.Value, error) {
	command := details.Text("command")
	call := shellCall(command)
	switch stdin, _ := details.Get("stdin"); stdin := stdin.(type) {
	case value.Bytes:
		call.Args.Set("stdin", value.Text(stdin))
	case nil, value.Null:
	default:
		call.Args.Set("stdin", value.Text(value.String(stdin)))
	}
	if shell := details.Text("executable"); shell != "" {
		call.Args.Set("executable", value.Text(shell))
	}
	result, err := n.aside(ctx, "shell", call, details.Bool("become") || n.isOurs(command))
	if err != nil {
		return nil, err
	}
	rc, ran := result.Values.Get("rc")
	if !ran {
		return nil, errors.New(result.Message)
	}
	return value.NewMap(3).Set("rc", rc).
		Set("stdout", value.Bytes(result.Values.Text("stdout"))).
		Set("stderr", value.Bytes(result.Values.Text("stderr"))), nil
}

func (n *nodeCalls) makeDirectory(ctx context.Context) (value.Value, error) {
	result, err := n.aside(ctx, "shell", shellCall(makeDirectory), true)
	if err != nil {
		return nil, err
	}
	dir := strings.TrimSpace(result.Values.Text("stdout"))
	if result.Failed || !strings.HasPrefix(dir, "/") || dir == "/" {
		return nil, fmt.Errorf("no temporary directory could be made on the node: %s", result.Values.Text("stderr"))
	}
	n.directories = append(n.directories, dir)
	return value.Text(dir + "/"), nil
}

func (n *nodeCalls) removeDirectory(ctx context.Context, path string, force bool) error {
	path = strings.TrimSuffix(path, "/")
	ours := slices.Contains(n.directories, path)
	if !ours && !force {
		return nil
	}
	n.directories = slices.DeleteFunc(n.directories, func(dir string) bool { return dir == path })
	return n.plumb(ctx, "shell", shellCall("rm -rf -- "+shellwords.Quote(path)), ours)
}

// removeDirectories leaves those of a task whose job goes on.
func (n *nodeCalls) removeDirectories(ctx context.Context) {
	if n.directories == nil || n.task.Async > 0 && n.task.Poll == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
	defer cancel()
	for _, dir := range slices.Clone(n.directories) {
		if err := n.removeDirectory(ctx, dir, false); err != nil {
			_ = n.engine.Log(ctx, action.Warning, dir+" could not be removed from the node: "+err.Error())
		}
	}
}
