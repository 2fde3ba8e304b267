package lint

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// scope holds the variables of a step that are known without a host.
func (l *linter) scope(s step) *vars.Scope {
	layers := []vars.Layer{l.compiler.Extra}
	for _, include := range slices.Backward(s.around) {
		layers = append(layers, include.OwnVars)
	}
	layers = append(layers, s.Vars)
	if s.Role != nil {
		layers = append(layers, s.Role.Params, s.Role.Vars)
	}
	for _, file := range slices.Backward(s.play.VarsFiles) {
		layers = append(layers, file.Vars)
	}
	layers = append(layers, s.play.Vars, value.NewMap(1).Set("playbook_dir", value.Text(s.play.Dir)))
	if s.Role != nil {
		layers = append(layers, s.Role.Defaults)
	}
	return &vars.Scope{Layers: layers}
}

// symbolic gives each unknown variable a value that equals only itself.
type symbolic struct{ *vars.Scope }

func (s symbolic) Lookup(name string) (value.Value, bool) {
	if v, ok := s.Scope.Lookup(name); ok {
		return v, true
	}
	return value.Text("{{ " + name + " }}"), name != "lookup" && name != "query" && name != "q" && name != "omit"
}

// noLookups keeps a lint from running lookups.
type noLookups struct{}

var errInert = errors.New("not known without a run")

func (noLookups) Lookup(*jinja.Context, string, []value.Value, *value.Map) (value.List, error) {
	return nil, errInert
}
func (noLookups) LoadTemplate(string, *jinja.Template) (*jinja.Template, error) { return nil, errInert }
func (noLookups) Warn(string)                                                   {}

// paths spells the paths that v may stand for, so that equal ones compare equal: one for each item of a loop.
func (l *linter) paths(s step, v value.Value) (paths []string) {
	if value.IsNull(v) {
		return nil
	}
	scope := l.scope(s)
	render := func(scope *vars.Scope, v value.Value) value.Value {
		rendered, err := (&jinja.Context{Env: l.compiler.Env, Scope: symbolic{scope}, Host: noLookups{}}).Resolve(v)
		if err != nil {
			return value.Text(strings.Join(strings.Fields(value.String(v)), " "))
		}
		return rendered
	}
	scopes := []*vars.Scope{scope}
	if s.Loop != nil {
		scopes = nil
		items, _ := render(scope, s.Loop.Items.Value).(value.List)
		name, literal := s.Loop.Var.Literal()
		if !literal {
			name = "item"
		}
		for _, item := range items {
			scopes = append(scopes, scope.Under(value.NewMap(1).Set(name, item)))
		}
	}
	for _, scope := range scopes {
		paths = append(paths, filepath.Clean(value.String(render(scope, v))))
	}
	return paths
}

// reach calls visit with what a template uses, and with what the variables in it use in turn.
func (l *linter) reach(s step, template playbook.Analysable, visit func(jinja.Uses)) {
	scope := l.scope(s)
	seen := map[string]bool{}
	var follow func(playbook.Analysable)
	follow = func(template playbook.Analysable) {
		uses, _ := template.Uses() // The compiler has reported it.
		visit(uses)
		for _, variable := range uses.Variables {
			if v, defined := scope.Lookup(variable.Name); defined && !seen[variable.Name] {
				seen[variable.Name] = true
				playbook.EachTemplate(v, follow)
			}
		}
	}
	follow(template)
}

// variables names those that a template depends on.
func (l *linter) variables(s step, template playbook.Analysable) (names []string) {
	l.reach(s, template, func(uses jinja.Uses) {
		for _, variable := range uses.Variables {
			names = append(names, variable.Name)
		}
	})
	return names
}

func (s step) is(names ...string) bool { return slices.Contains(names, catalog.OwnName(s.Action)) }

func (s step) isCommand() bool { return s.is("command", "shell", "script", "raw") }

func (s step) arg(names ...string) value.Value {
	for _, name := range names {
		if v, ok := s.Args.Get(name); ok {
			return v
		} else if v, ok := s.Defaults.Get(name); ok {
			return v
		}
	}
	return nil
}

// registers names the variables that the step's result goes to.
func (s step) registers() (names []string) {
	if s.Register != "" {
		names = append(names, s.Register)
	}
	for _, projection := range s.Projections {
		names = append(names, projection.Name)
	}
	return names
}
