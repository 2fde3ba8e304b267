package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

var (
	runsOnce      = regexp.MustCompile(`(?m)^\s+BYPASS_HOST_LOOP\s*=\s*True`)
	runsCommands  = regexp.MustCompile(`_low_level_execute_command|exec_command|put_file|_transfer_(file|data)`)
	errNotForeign = errors.New("a Python action cannot run here")
)

// OverridesAction implements [playbook.Bridge].
func (b *Bridge) OverridesAction(name string) bool {
	return b.plugins().named["action"][strings.TrimPrefix(name, legacy)] != "" || b.callsProjectsCopy(name)
}

// callsProjectsCopy reports whether Ansible's own action must run, since it hands its file to a copy that the project
// has replaced.
func (b *Bridge) callsProjectsCopy(name string) bool {
	local := b.plugins().named["action"]
	if local["copy"] == "" || ansiblename.Short(name) != "template" {
		return false
	}
	return local["template"] == "" || strings.HasPrefix(name, builtin)
}

// pythonAction is an action plugin that was written for Ansible.
type pythonAction struct {
	bridge *Bridge
	plugin located
	// name is that of the task's action in full. Several modules may share one plugin.
	name string
	// blind is set if it runs commands and knows nothing of check mode.
	blind bool
}

// actionEntry describes an action. Module is the entry of the module of its name, if there is one.
func (b *Bridge) actionEntry(name string, plugin located, module *catalog.Entry) *catalog.Entry {
	return b.entries.get("action "+name+" "+plugin.path, func() found {
		text := b.source(plugin.path)
		a := &pythonAction{
			bridge: b, plugin: plugin, name: name,
			blind: runsCommands.MatchString(text) && !strings.Contains(text, "check_mode"),
		}
		schema := &value.Schema{Open: true}
		if module != nil && module.Bridged != "" {
			schema = module.Schema // It names the module's secret arguments.
		} else if module != nil {
			schema.Fields = freeFormOf(module.Schema)
		}
		return found{entry: &catalog.Entry{
			Name: name, Schema: schema, Deprecation: plugin.deprecation,
			Bridged: "the Python action " + plugin.path + "; the control plane needs Ansible",
			Action:  &action.Action{Name: name, Schema: schema, Run: a.run},
			Traits:  catalog.Traits{Detachable: true, WritesHere: true, Once: runsOnce.MatchString(text)},
		}}
	}).entry
}

// freeFormOf lets an action that replaces command and its like take bare text, under the name that Ansible gives it.
func freeFormOf(schema *value.Schema) (fields []value.Field) {
	for _, field := range schema.Fields {
		if field.FreeForm {
			fields = append(fields, value.Field{Name: action.BareText, Type: value.TypeRaw, FreeForm: true})
		}
	}
	return fields
}

func (a *pythonAction) run(ctx context.Context, host action.Host, invocation action.Invocation) (action.Result, error) {
	engine, ok := host.(actions.Foreign)
	if !ok {
		return action.Result{}, errNotForeign
	}
	if a.blind && engine.Unpredictable() {
		message := a.name + " runs commands and never reads check_mode, so it cannot be predicted"
		return action.Result{Skipped: true, Message: message}, nil
	}
	task, err := engine.Circumstances()
	if err != nil {
		return action.Result{}, err
	}
	engine.ManyCalls()
	variables := engine.Context(ctx)
	talk := a.bridge.converse(variables.Lend())
	node := &nodeCalls{bridge: a.bridge, engine: engine, task: task, talk: talk}
	defer node.removeDirectories(ctx)
	talk.more = node.answer
	talk.log = engine.Log

	scope := variables.Scope
	if task.Delegate != "" {
		delegated := value.NewMap(1).Set(task.Delegate, jinja.Scoped{Scope: task.DelegateScope, Own: true})
		scope = overlay{under: scope, set: value.NewMap(1).Set("ansible_delegated_vars", delegated)}
	}
	details := a.describe(task, invocation).Set("variables", written{scope}).
		Set("basedir", playbookDir(variables))
	wire, err := talk.run(ctx, "action", a.plugin.name, details)
	if _, placed := errors.AsType[*source.Error](err); err != nil && !placed && ctx.Err() == nil {
		err = fmt.Errorf("the Python action %s failed: %w", task.Task.Action, err)
	}
	if err != nil {
		return action.Result{}, err
	}
	parts, _ := wire.(value.List)
	values, err := talk.data(talk.decode(at(parts, 1)))
	if err != nil {
		return action.Result{}, err
	}
	if givesSecrets("action", a.plugin.name) {
		registerFetched(a.bridge.options.Secrets, "", values.Map("ansible_facts"))
		registerFetched(a.bridge.options.Secrets, "", values.Map("ansible_included_var_files_content"))
	}
	return conclude(engine, value.String(at(parts, 0)), values)
}

func orNull(text string) value.Value {
	if text == "" {
		return value.Null{}
	}
	return value.Text(text)
}

// describe gives what Python makes its Task, PlayContext and connection of.
func (a *pythonAction) describe(task actions.Circumstances, invocation action.Invocation) *value.Map {
	t := task.Task
	route := task.Route
	keywords := value.NewMap(16).
		Set("name", value.Text(task.Name)).
		Set("action", value.Text(t.Action)).
		Set("args", invocation.Args.Clone()).
		Set("check_mode", value.Bool(invocation.Check)).
		Set("diff", value.Bool(invocation.Diff)).
		Set("no_log", value.Bool(task.NoLog)).
		Set("async_val", value.Int(task.Async)).
		Set("poll", value.Int(task.Poll)).
		Set("become", value.Bool(route.BecomeUser != "")).
		Set("become_user", orNull(route.BecomeUser)).
		Set("become_method", orNull(route.BecomeMethod)).
		Set("delegate_to", orNull(task.Delegate)).
		Set("environment", value.List{task.Environment}).
		Set("register", orNull(t.Register)).
		Set("tags", value.Texts(t.Tags)).
		Set("collections", value.Texts(t.Collections))
	var role value.Value = value.Null{}
	if r := t.Role; r != nil {
		role = value.NewMap(6).
			Set("name", value.Text(r.Name)).
			Set("path", value.Text(r.Path)).
			Set("collection", orNull(r.Collection)).
			Set("defaults", unread{r.Defaults}).
			Set("vars", unread{r.Vars}).
			Set("params", unread{r.Params})
	}
	position := ""
	if file := t.Pos.File; file != nil {
		path, _ := filepath.Abs(file.Path) // It was read, so the working directory is known.
		position = fmt.Sprintf("%s:%d", path, t.Pos.Line)
	}
	return value.NewMap(10).
		Set("keywords", keywords).
		Set("id", value.Text(invocation.TaskID)).
		Set("role", role).
		Set("loops", value.Bool(t.Loop != nil)).
		Set("own", value.NewMap(1).Set("vars", unread{t.Vars})).
		Set("position", value.Text(position)).
		Set("search", value.Texts(t.Search)).
		Set("resolved_action", value.Text(strings.TrimPrefix(a.name, legacy))).
		Set("route", describeRoute(route, cmp.Or(task.Address, task.Delegate, invocation.Host)))
}

func describeRoute(route actions.Route, host string) *value.Map {
	target := route.Runner
	// Ansible has no name for an enrolled node, which to a plugin is a machine like one behind SSH.
	kind := target.Kind
	if kind == transport.Enrolled {
		kind = transport.SSH
	}
	port, isNumber := value.Convert(value.Text(target.SSH.Port), value.TypeInt)
	if !isNumber {
		port = value.Null{}
	}
	return value.NewMap(10).
		Set("connection", value.Text(kind)).
		Set("host", value.Text(cmp.Or(target.Address, host))).
		Set("remote_addr", value.Text(cmp.Or(target.Address, host))).
		Set("port", port).
		Set("remote_user", orNull(target.User)).
		Set("private_key_file", orNull(target.SSH.KeyFile)).
		Set("ssh_common_args", value.Text(target.SSH.CommonArguments)).
		Set("ssh_extra_args", value.Text(target.SSH.ExtraArguments)).
		Set("become_user", orNull(route.BecomeUser)).
		Set("become_method", orNull(route.BecomeMethod))
}
