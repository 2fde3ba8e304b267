package playbook

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Resource is a custom resource: tasks and handlers that are called like a module.
type Resource struct {
	Path  string
	Entry *catalog.Entry
	// Defaults are those of its properties, which may be templates.
	Defaults        *value.Map
	tasks, handlers *yaml.Node
}

func resourceDirs(at place) []string {
	var dirs []string
	for _, dir := range slices.Concat(at.Search, *at.resourceDirs) {
		dirs = append(dirs, filepath.Join(dir, "resources"))
	}
	return dirs
}

func (u *unit) findResource(name string, at place) (string, bool) {
	if at.resourceDirs != nil && !strings.ContainsAny(name, "./") {
		for _, dir := range resourceDirs(at) {
			if path, found := withExtension(filepath.Join(dir, name)); found && IsResourceFile(path) {
				return path, true
			}
		}
	}
	for _, candidate := range catalog.Candidates(name, at.Collections) {
		if path, found := u.Catalog.ResourceFile(candidate); found {
			return path, true
		}
	}
	return "", false
}

// IsResourceFile reports whether a file in a resources directory defines one.
func IsResourceFile(path string) bool {
	return filepath.Ext(path) == ".yml" || filepath.Ext(path) == ".yaml"
}

func resourceName(path string) string {
	return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
}

func resourceNames(at place) (names []string) {
	for _, dir := range resourceDirs(at) {
		paths, _ := filepath.Glob(filepath.Join(dir, "*.y*ml")) // No files, no hint.
		for _, path := range paths {
			names = append(names, resourceName(path))
		}
	}
	return names
}

// Resource reads the definition of a custom resource.
func (c *Compiler) Resource(path string) (*Resource, error) {
	u := c.newUnit()
	resource := u.resource(path)
	return resource, u.err()
}

func (u *unit) resource(path string) *Resource {
	r := &Resource{
		Path:     path,
		Defaults: &value.Map{},
		Entry:    &catalog.Entry{Name: resourceName(path), Schema: &value.Schema{}},
	}
	root, err := u.Files.Document(path)
	if err != nil {
		u.fail(source.Pos{}, err)
		r.Entry.Schema.Open = true
		return r
	}
	u.onlyKeywords(root, "a custom resource", "description", "properties", "tasks", "handlers")
	r.tasks = root.Get("tasks")
	r.handlers = root.Get("handlers")
	if r.tasks.IsNull() {
		u.failf(root.Pos, "a custom resource needs tasks")
	}
	r.Entry.Doc = module.Doc{Summary: strings.Join(u.words(root.Get("description"), "description"), " ")}
	for _, pair := range u.pairs(root.Get("properties"), "properties") {
		r.Entry.Schema.Fields = append(r.Entry.Schema.Fields, u.property(r, pair))
	}
	return r
}

func (u *unit) property(r *Resource, pair yaml.Pair) value.Field {
	n := pair.Value
	u.checkVariableName(pair.Key)
	u.onlyKeywords(n, "a property", "type", "elements", "required", "default", "choices", "secret", "description")
	typeOf := func(keyword string) value.Type {
		if n.Get(keyword).IsNull() {
			return value.TypeRaw
		}
		return value.Type(
			u.choice(n.Get(keyword), keyword, "str", "path", "bool", "int", "float", "list", "dict", "raw"))
	}
	flag := func(keyword string) bool {
		s := u.typed(n.Get(keyword), keyword, value.TypeBool)
		return s != nil && value.Truthy(s.Value)
	}
	field := value.Field{
		Name:     pair.Key.Text,
		Type:     typeOf("type"),
		Elements: typeOf("elements"),
		Required: flag("required"),
		Secret:   flag("secret"),
		Doc:      strings.Join(u.words(n.Get("description"), "description"), " "),
	}
	for _, choice := range oneOrMore(n.Get("choices")) {
		field.Choices = append(field.Choices, value.String(u.decode(choice)))
	}
	if fallback := u.setting(n.Get("default")); fallback != nil {
		r.Defaults.Set(field.Name, fallback.Value)
		_, faults := (&value.Schema{Fields: []value.Field{field}}).Check(r.Entry.Name,
			value.NewMap(1).Set(field.Name, fallback.Value))
		for _, fault := range faults {
			u.failf(fallback.Pos, "the default does not fit: %s", fault.Message).hint(fault.Hint)
		}
	}
	return field
}

// prepareResource readies a call. The steps inside run where, how and as whom
// the call says; whether they run, and what follows, is the call's own business.
func (u *unit) prepareResource(t *Task, at place) {
	if t.SecretResults != nil {
		u.failf(t.Node.Get("secret_results").Pos, "a custom resource has no return values to make secret").
			hint("put secret_results on the step inside it")
	}
	t.Defaults = t.resource.Defaults.Clone().Update(t.Defaults)
	t.inner = at
	inner := &t.inner
	inner.When = nil
	inner.Notify = nil
	inner.open = nil
	inner.IgnoreErrors = nil
	inner.IgnoreUnreachable = nil
	inner.AnyErrorsFatal = nil
	inner.RunOnce = nil
	inner.Throttle = nil
	inner.Timeout = nil
	inner.Tags = []string{"always"}
	if t.resource.tasks != nil {
		inner.dir = ""
		u.preload(t, nil, t.resource.Path)
	}
}
