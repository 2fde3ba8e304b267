// Package lookups serves the I/O of templates: lookups, and included templates.
package lookups

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/external/secretstore"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// Func is a lookup from a plugin.
type Func = func(c *jinja.Context, terms []value.Value, options *value.Map) (value.List, error)

// Python finds the lookups that were written for Ansible.
type Python interface {
	// OverridesLookup reports whether the project has its own, which comes before a built-in one.
	OverridesLookup(name string) bool
	Lookup(name string) (Func, bool)
}

// Registry holds every lookup. It is safe for concurrent use.
type Registry struct {
	Files     *project.Files
	Secrets   *mask.Set
	Inventory *inventory.Inventory
	// Plugin finds the lookups that are not built in.
	Plugin func(name string) (Func, bool)
	// Python may be nil.
	Python Python
	Warn   func(message string)
	// Setting and Origin serve the config lookup.
	Setting func(name string) (value.Value, bool)
	Origin  func(name string) string
	// Environment is laid over that of the process.
	Environment *value.Map
	// Caller is nil unless the run was started from another process.
	Caller *CallerEnvironment
	// KeepPassword is nil unless the project's files end with the run.
	KeepPassword KeepPassword
	// Store serves the secret_store lookup. If it is nil, the environment names one.
	Store *secretstore.Store

	opening sync.Mutex
	// passwords makes hosts that ask for one new password get the same.
	passwords sync.Mutex
}

// Builtin describes a lookup.
type Builtin struct {
	Summary string
	Options *value.Schema
	run     func(request, *value.Map) (value.List, error)
}

// request is one use of a lookup.
type request struct {
	site
	name    string
	context *jinja.Context
	terms   []value.Value
}

// texts returns the terms as text. A list among them stands for its items.
func (r request) texts() (texts []string) {
	for _, term := range flatten(r.terms, 1) {
		texts = append(texts, value.String(term))
	}
	return texts
}

// each gathers what one makes of each term.
func (r request) each(one func(term string) (value.List, error)) (value.List, error) {
	all := value.List{}
	for _, term := range r.texts() {
		found, err := one(term)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func builtin[O any](summary string, run func(request, O) (value.List, error)) Builtin {
	schema := value.SchemaOf[O]()
	return Builtin{summary, schema, func(r request, raw *value.Map) (value.List, error) {
		options, err := value.Decode[O]("the lookup "+r.name, r.configured(schema, raw), nil)
		if err != nil {
			return nil, err
		}
		return run(r, options)
	}}
}

// inline is builtin for a lookup whose terms may carry options, as "term key=value".
func inline[O any](summary string, run func(r request, term string, options O) (value.List, error)) Builtin {
	schema := value.SchemaOf[O]()
	return Builtin{summary, schema, func(r request, raw *value.Map) (value.List, error) {
		if len(r.terms) == 0 {
			r.terms = value.List{value.Text("")}
		}
		return r.each(func(line string) (value.List, error) {
			term, given := splitOptions(line, schema, raw.Clone())
			if r.name != "ini" { // That one takes quotes for part of a value.
				unquote(given, raw)
			}
			options, err := value.Decode[O]("the lookup "+r.name, given, nil)
			if err != nil {
				return nil, err
			}
			return run(r, term, options)
		})
	}}
}

// splitOptions moves the key=value words of line into options. A word without a
// key belongs to what stands before it, so that terms and values may hold spaces.
func splitOptions(line string, schema *value.Schema, options *value.Map) (string, *value.Map) {
	var term []string
	last := ""
	for word := range strings.SplitSeq(line, " ") {
		key, text, isPair := strings.Cut(word, "=")
		_, known := schema.Field(key)
		switch {
		case isPair && (known || len(term) > 0 && suggest.Hint(key, schema.Names()) != ""):
			last = key
			options.Set(key, value.Text(text))
		case last == "":
			term = append(term, word)
		case word != "":
			options.Set(last, value.Text(options.Text(last)+" "+word))
		}
	}
	return strings.TrimSpace(strings.Join(term, " ")), options
}

type none struct{}

// Builtins returns the built-in lookups by name.
var Builtins = sync.OnceValue(func() map[string]Builtin {
	return map[string]Builtin{
		"config":              builtin("A setting of ansible.cfg, by the name that Ansible gives it.", setting),
		"url":                 builtin("The lines that a URL gives.", fetchURL),
		"csvfile":             inline("A column of the row that starts with the term, in a CSV or TSV file.", csvfile),
		"dict":                builtin("The entries of a map, each with key and value.", dict),
		"env":                 withDefault("An environment variable of the control plane.", env),
		"file":                builtin("The content of a file on the control plane.", file),
		"fileglob":            builtin("The files that match a pattern.", fileglob),
		"first_found":         builtin("The first of some files that exists.", firstFound),
		"flattened":           builtin("The terms, with all their lists opened.", flattened),
		"indexed_items":       builtin("Each item with its position.", indexedItems),
		"ini":                 inline("A value in an INI or properties file.", iniValue),
		"inventory_hostnames": builtin("The hosts that match a pattern.", inventoryHostnames),
		"items":               builtin("The terms, with one level of lists opened.", items),
		"lines":               builtin("The lines that a command prints on the control plane.", lines),
		"list":                builtin("The terms as they are.", list),
		"nested":              builtin("Every combination of one item from each list.", nested),
		"password":            inline("A random password, kept in the named file. It becomes a secret.", password),
		"pipe":                builtin("What a command prints on the control plane.", pipe),
		"random_choice":       builtin("One of the terms.", randomChoice),
		"secret_store": builtin("A secret in HashiCorp Vault or OpenBao, as MOUNT/PATH or MOUNT/PATH#FIELD.",
			secretStore),
		"sequence":    inline("Numbers, as text.", sequence),
		"subelements": builtin("Each map with each item of one of its lists.", subelements),
		"template":    builtin("A template file, rendered.", template),
		"together":    builtin("The lists, side by side.", together),
		"unvault":     builtin("The content of a vault. It becomes a secret.", unvault),
		"varnames":    builtin("The names of the variables that match a regular expression.", varnames),
		"vars":        withDefault("The variable of that name.", variables),
	}
})

// builtinName is the key of a lookup in [Builtins].
func builtinName(name string) string {
	if name == "community.general.flattened" {
		return "flattened"
	}
	return ansiblename.Short(name)
}

// Has reports whether there is a lookup of that name.
func (l *Registry) Has(name string) bool {
	_, ok := Builtins()[builtinName(name)]
	if !ok {
		_, ok = l.external(name)
	}
	return ok
}

// InPython reports whether a lookup runs in Python.
func (l *Registry) InPython(name string) bool {
	if l.overridden(name) {
		return true
	}
	_, builtIn := Builtins()[builtinName(name)]
	_, fromPlugin := l.Plugin(name)
	return !builtIn && !fromPlugin && l.Has(name)
}

func (l *Registry) overridden(name string) bool {
	return l.Python != nil && l.Python.OverridesLookup(name)
}

func (l *Registry) external(name string) (Func, bool) {
	lookup, ok := l.Plugin(name)
	if !ok && l.Python != nil {
		return l.Python.Lookup(name)
	}
	return lookup, ok
}

// Names lists the built-in lookups.
func Names() []string { return slices.Sorted(maps.Keys(Builtins())) }

// At serves templates whose files lie along search.
func (l *Registry) At(search project.SearchPath) jinja.Host { return site{l, search} }

type site struct {
	registry *Registry
	search   project.SearchPath
}

func (s site) Lookup(c *jinja.Context, name string, terms []value.Value, options *value.Map) (value.List, error) {
	if lookup, ok := Builtins()[builtinName(name)]; ok && !s.registry.overridden(name) {
		found, err := lookup.serve(request{s, builtinName(name), c, terms}, options)
		_, placed := err.(*source.Error) //nolint:errorlint // Only the outermost error's position counts.
		if err != nil && !placed {
			return nil, fmt.Errorf("the lookup %s failed: %w", builtinName(name), err)
		}
		return found, err
	}
	if lookup, ok := s.registry.external(name); ok {
		return lookup(c, terms, options)
	}
	return nil, source.Errorf(source.Pos{}, "there is no lookup %q", name).WithHint(suggest.Hint(name, Names()))
}

func (s site) LoadTemplate(name string, from *jinja.Template) (*jinja.Template, error) {
	search := s.search
	syntax := jinja.DefaultSyntax()
	if from != nil && from.Pos().File != nil {
		search = append(slices.Clip(search), filepath.Dir(from.Pos().File.Path))
		syntax = from.Syntax()
	}
	syntax.Included = true
	path, err := search.Find("templates", name)
	if err != nil {
		return nil, err
	}
	return s.registry.Files.Template(path, syntax)
}

func (s site) Warn(message string) { s.registry.Warn(message) }
