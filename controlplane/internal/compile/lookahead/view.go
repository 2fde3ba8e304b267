package lookahead

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// view is the variables of one task on one host, before the run. It implements [jinja.Scope].
type view struct {
	walker *walker
	task   *playbook.Task
	// host is nil in a play without hosts.
	host   *inventory.Host
	params *value.Map
	scope  *vars.Scope
	// asked holds what the inventory has answered, so that hosts which would answer the same can be passed over.
	asked map[string]string
}

// onlyInRun is the value of a parameter that is not known before the run.
type onlyInRun struct{}

func (onlyInRun) Kind() value.Kind { return value.KindOpaque }

// view stacks the variables as the engine does.
func (w *walker) view(t *playbook.Task, host *inventory.Host, params *value.Map) *view {
	v := &view{walker: w, task: t, host: host, params: params, asked: map[string]string{}}
	role := cmp.Or(t.Role, &playbook.Role{})
	magic := value.NewMap(3).Set("playbook_dir", value.Text(w.play.Dir))
	if t.Role != nil {
		magic.Set("role_path", value.Text(role.Path))
		magic.Set("role_name", value.Text(role.Name))
		magic.Set("ansible_role_name", value.Text(role.FullName()))
	}
	layers := []vars.Layer{magic, w.engine.Options.Magic, w.compiler.Extra, params, role.Params, t.Vars, role.Vars}
	for _, other := range slices.Backward(w.shared) {
		layers = append(layers, other.OwnVars)
	}
	for _, file := range slices.Backward(w.play.VarsFiles) {
		layers = append(layers, file.Vars)
	}
	layers = append(layers, w.play.Vars, vars.Funcs{Lookup: v.askInventory, List: v.inventoryNames}, role.Defaults)
	for _, other := range slices.Backward(w.shared) {
		layers = append(layers, other.OwnDefaults)
	}
	v.scope = &vars.Scope{Layers: layers, Rule: w.compiler.Rule}
	return v
}

// eachView calls visit for every way to a task, on every host whose variables make a difference to it.
func (w *walker) eachView(t *playbook.Task, fr frame, hosts []*inventory.Host, visit func(*view)) {
	// Past this many, hosts differ each from each, and comparing costs more than it saves.
	const mostCompared = 20
	for _, params := range fr.params {
		var visited []*view
		for _, host := range hosts {
			if slices.ContainsFunc(visited, func(earlier *view) bool { return earlier.holdsFor(host) }) {
				continue
			}
			v := w.view(t, host, params)
			visit(v)
			if len(visited) < mostCompared {
				visited = append(visited, v)
			}
		}
	}
}

func (v *view) holdsFor(host *inventory.Host) bool {
	for name, answer := range v.asked {
		if spell(hostVariable(host, name)) != answer {
			return false
		}
	}
	return true
}

func spell(v value.Value, defined bool) string {
	if !defined {
		return ""
	}
	return "=" + value.Repr(playbook.AsWritten(v))
}

func hostVariable(host *inventory.Host, name string) (value.Value, bool) {
	switch {
	case host == nil:
		return nil, false
	case name == "inventory_hostname":
		return value.Text(host.Name), true
	case name == "inventory_hostname_short":
		short, _, _ := strings.Cut(host.Name, ".")
		return value.Text(short), true
	case name == "group_names":
		return host.GroupNames(), true
	}
	return host.Var(name)
}

func (v *view) askInventory(name string) (value.Value, bool) {
	found, defined := hostVariable(v.host, name)
	if _, repeated := v.asked[name]; !repeated && len(v.walker.hosts) > 1 {
		v.asked[name] = spell(found, defined)
	}
	return found, defined
}

func (v *view) inventoryNames() []string {
	if v.host == nil {
		return nil
	}
	return v.host.VarNames()
}

// with returns the view under further parameters.
func (v *view) with(params *value.Map) *view {
	inner := *v
	inner.scope = v.scope.Under(params)
	return &inner
}

// written returns a variable as the files have it, unless the run will have replaced it.
func (v *view) written(name string) (found value.Value, defined bool) {
	w := v.walker
	outranks := w.compiler.Extra.Has(name) || v.params.Has(name) || v.task.Role != nil && v.task.Role.Params.Has(name)
	if w.setByRun[name] && !outranks {
		return onlyInRun{}, true
	}
	return v.scope.Lookup(name)
}

// Lookup notes a doubt in place of failing, since a template may pass over a failure with a default.
func (v *view) Lookup(name string) (value.Value, bool) {
	w := v.walker
	if name == "groups" {
		return w.engine.Inventory.Groups(), true
	}
	found, defined := v.written(name)
	_, later := found.(onlyInRun)
	if !defined && !slices.Contains(functions, name) {
		later = w.anySetByRun || strings.HasPrefix(name, "ansible_") || slices.Contains(runVariables, name)
	}
	if later {
		w.doubt = cmp.Or(w.doubt, name+" is only known in the run")
		return nil, false
	}
	return found, defined
}

// Names implements [jinja.Scope].
func (v *view) Names() []string { return v.scope.Names() }

var (
	// functions are looked for among the variables first.
	functions    = strings.Fields("omit range dict namespace cycler joiner now undef lookup query q")
	runVariables = strings.Fields("hostvars vars play_hosts role_names inventory_hostname group_names")
)

// evaluate fails if the answer rests on anything that only a run can tell.
func (v *view) evaluate(ask func(*jinja.Context) (value.Value, error)) (value.Value, error) {
	w := v.walker
	w.doubt = ""
	c := &jinja.Context{
		Ctx: w.ctx, Env: w.compiler.Env, Scope: v, Host: w.harmlessLookups(v.task.Search), Secrets: w.compiler.Secrets,
	}
	result, err := ask(c)
	if w.doubt != "" {
		return nil, errors.New(w.doubt)
	}
	return result, err
}

func (v *view) resolve(written value.Value) (value.Value, error) {
	return v.evaluate(func(c *jinja.Context) (value.Value, error) { return c.Resolve(written) })
}

// skips reports whether one of the task's conditions is known to be false.
func (v *view) skips() bool {
	return slices.ContainsFunc(v.task.When, func(condition *jinja.Expr) bool {
		holds, err := v.evaluate(func(c *jinja.Context) (value.Value, error) {
			holds, err := c.Test(condition)
			return value.Bool(holds), err
		})
		return err == nil && !value.Truthy(holds)
	})
}

func isTrue(v value.Value) bool {
	converted, ok := value.Convert(v, value.TypeBool)
	return ok && value.Truthy(converted)
}

// harmless lists the lookups that start no program, write no file and ask no server.
var harmless = strings.Fields(`config csvfile dict env file fileglob first_found flattened indexed_items ini
	inventory_hostnames items list nested sequence subelements together vars`)

type harmlessLookups struct {
	jinja.Host
	walker *walker
}

func (w *walker) harmlessLookups(search project.SearchPath) jinja.Host {
	return harmlessLookups{w.lookups(search), w}
}

func (h harmlessLookups) Lookup(
	c *jinja.Context, name string, terms []value.Value, options *value.Map,
) (value.List, error) {
	short := ansiblename.Short(name)
	if !slices.Contains(harmless, short) {
		h.walker.doubt = cmp.Or(h.walker.doubt, "the lookup "+name+" is left to the run")
		return nil, errors.New(h.walker.doubt)
	}
	// By its full name, since a project may have a lookup of its own under the short one.
	return h.Host.Lookup(c, "ansible.builtin."+short, terms, options)
}
