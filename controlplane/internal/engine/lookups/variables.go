package lookups

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/pyregex"
)

// with returns a context that knows only the given variables.
func (r request) with(variables *value.Map) *jinja.Context {
	return r.context.With(&vars.Scope{Layers: []vars.Layer{variables}})
}

// withDefault is builtin for a lookup whose default may be null, which an
// ordinary argument could not tell from none.
func withDefault(summary string, run func(r request, fallback value.Value) (value.List, error)) Builtin {
	type options struct {
		Default value.Value `arg:"default" doc:"What to give when there is no such variable."`
	}
	return Builtin{summary, value.SchemaOf[options](), func(r request, raw *value.Map) (value.List, error) {
		if _, err := value.Decode[options]("the lookup "+r.name, raw, nil); err != nil {
			return nil, err
		}
		fallback, _ := raw.Get("default")
		return run(r, fallback)
	}}
}

// CallerEnvironment is what a rollout knows of the shell that started it.
type CallerEnvironment struct {
	Passed map[string]string
	// Withheld names the variables that were set there, and not passed.
	Withheld []string
}

func env(r request, fallback value.Value) (value.List, error) {
	return r.each(func(name string) (value.List, error) {
		if v, set := r.registry.Environment.Get(name); set {
			return value.List{v}, nil
		}
		if caller := r.registry.Caller; caller != nil {
			if text, passed := caller.Passed[name]; passed {
				return value.List{value.Text(text)}, nil
			}
			if slices.Contains(caller.Withheld, name) {
				return nil, fmt.Errorf(
					"%s was set in the shell that started this rollout, and not passed on; add --env %s", name, name)
			}
		}
		if text, set := os.LookupEnv(name); set || fallback == nil {
			return value.List{value.Text(text)}, nil
		}
		return value.List{fallback}, nil
	})
}

func variables(r request, fallback value.Value) (value.List, error) {
	return r.each(func(name string) (value.List, error) {
		v, err := r.context.Variable(name)
		if errors.Is(err, jinja.ErrUndefined) && fallback != nil {
			v, err = fallback, nil
		}
		return value.List{v}, err
	})
}

func varnames(r request, _ none) (value.List, error) {
	for _, term := range r.terms {
		if term.Kind() != value.KindText {
			return nil, fmt.Errorf("it needs regular expressions as text, not %s", term.Kind())
		}
	}
	return r.each(func(pattern string) (names value.List, err error) {
		re, err := pyregex.Compile(pattern, 0)
		if err != nil {
			return nil, err
		}
		for _, name := range r.context.Scope.Names() {
			if match, err := re.Search(name); err != nil {
				return nil, err
			} else if match != nil {
				names = append(names, value.Text(name))
			}
		}
		return names, nil
	})
}

// inventoryHostnames takes its terms for the parts of one pattern.
func inventoryHostnames(r request, _ none) (names value.List, err error) {
	hosts, err := r.registry.Inventory.Matching(strings.Join(r.texts(), ","))
	names = value.List{}
	for _, host := range hosts {
		names = append(names, value.Text(host.Name))
	}
	return names, err
}

type configOptions struct {
	OnMissing  string `arg:"on_missing" default:"error" choices:"error,warn,skip" doc:"What to do about a setting that muster does not have."`
	PluginType string `arg:"plugin_type" choices:"connection,shell,callback" doc:"With plugin_name, for the settings of ssh, sh and the default callback."`
	PluginName string `arg:"plugin_name" doc:"Goes with plugin_type."`
	ShowOrigin bool   `arg:"show_origin" default:"false" doc:"Give each value in a pair, with where it comes from."`
}

// optionVariables gives the variables of the plugin options that are not named after them.
var optionVariables = map[string]string{"remote_user": "user", "executable": "shell_executable"}

// pluginVariable names the variable that overrides an option of a plugin, such as ansible_port, if one is set.
func (r request) pluginVariable(options configOptions, option string) string {
	if options.PluginName == "" || r.context.Scope == nil {
		return ""
	}
	option = cmp.Or(optionVariables[option], option)
	plugin := ansiblename.Short(options.PluginName)
	for _, name := range []string{"ansible_" + plugin + "_" + option, "ansible_" + option} {
		if _, set := r.context.Scope.Lookup(name); set {
			return name
		}
	}
	return ""
}

func setting(r request, options configOptions) (value.List, error) {
	found := func(v value.Value, origin string) value.List {
		if options.ShowOrigin {
			v = value.List{v, value.Text(origin)}
		}
		return value.List{v}
	}
	return r.each(func(name string) (value.List, error) {
		if variable := r.pluginVariable(options, name); variable != "" {
			v, err := r.context.Variable(variable)
			return found(v, "var: "+variable), err
		}
		v, known := r.registry.Setting(name)
		switch {
		case known:
			return found(v, r.registry.Origin(name)), nil
		case options.OnMissing == "error":
			return nil, fmt.Errorf("muster has no setting %s; the reference lists those that it has", name)
		case options.OnMissing == "warn":
			r.Warn("Skipping, did not find setting " + name + ".")
		}
		return nil, nil
	})
}
