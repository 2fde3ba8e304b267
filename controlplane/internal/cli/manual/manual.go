// Package manual documents modules, actions, custom resources, filters, tests
// and lookups, from the same schemas that check their use.
package manual

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/lookups"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/value"
)

// Kinds lists what a page can be about.
func Kinds() []string { return []string{"module", "action", "resource", "filter", "test", "lookup"} }

// Page documents one name.
type Page struct {
	Name        string     `json:"name"`
	OtherNames  []string   `json:"other_names,omitempty"`
	Kind        string     `json:"kind"`
	Summary     string     `json:"summary"`
	Deprecation string     `json:"deprecation,omitempty"`
	Arguments   []Argument `json:"arguments,omitempty"`
	Returns     []Argument `json:"returns,omitempty"`
	Examples    string     `json:"examples,omitempty"`
}

// Argument documents an argument, an option or a return value.
type Argument struct {
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Aliases  []string `json:"aliases,omitempty"`
	Required bool     `json:"required,omitempty"`
	Secret   bool     `json:"secret,omitempty"`
	FreeForm bool     `json:"free_form,omitempty"`
	Default  string   `json:"default,omitempty"`
	Choices  []string `json:"choices,omitempty"`
	// Excludes names the arguments that cannot be given with it.
	Excludes []string `json:"excludes,omitempty"`
	Doc      string   `json:"doc"`
}

// Pages lists all that a session can use, by kind and name. Custom resources
// are looked for in dirs, and in the roles beneath them.
func Pages(session *runner.Session, dirs []string) (pages []Page, err error) {
	compiler := session.Compiler
	for _, name := range compiler.Catalog.Names() {
		entry, err := compiler.Catalog.Find(name, nil)
		if err != nil {
			return nil, err
		} else if entry != nil {
			pages = append(pages, entryPage(entry))
		} else if path, ok := compiler.Catalog.ResourceFile(name); ok {
			pages = append(pages, resourcePage(compiler, path, name))
		}
	}
	for _, dir := range dirs {
		for _, pattern := range []string{"resources/*", "roles/*/resources/*"} {
			paths, _ := filepath.Glob(filepath.Join(dir, pattern)) // A directory whose name is no pattern holds none.
			for _, path := range slices.DeleteFunc(paths, func(path string) bool {
				return !playbook.IsResourceFile(path)
			}) {
				pages = append(pages, resourcePage(compiler, path, ""))
			}
		}
	}
	for kind, docs := range map[string][]jinja.Doc{
		"filter": append(compiler.Env.Filters(), runner.VaultFilters()...), "test": compiler.Env.Tests(),
	} {
		for _, doc := range docs {
			pages = append(pages, Page{Name: doc.Name, Kind: kind, Summary: doc.Summary})
		}
	}
	for name, lookup := range lookups.Builtins() {
		pages = append(pages,
			Page{Name: name, Kind: "lookup", Summary: lookup.Summary, Arguments: arguments(lookup.Options, "")})
	}
	for _, function := range session.Plugins.Functions() {
		page := entryPage(
			&catalog.Entry{Name: function.Name, Doc: function.Doc, Schema: cmp.Or(function.Schema, &value.Schema{})})
		page.Kind = function.Kind
		pages = append(pages, page)
	}
	slices.SortFunc(pages, func(a, b Page) int {
		return cmp.Or(slices.Index(Kinds(), a.Kind)-slices.Index(Kinds(), b.Kind), strings.Compare(a.Name, b.Name))
	})
	return pages, nil
}

func entryPage(entry *catalog.Entry) Page {
	page := Page{
		Name:        entry.Name,
		Kind:        "action",
		Summary:     entry.Doc.Summary,
		Deprecation: entry.Deprecation,
		Arguments:   arguments(entry.Schema, ""),
		Examples:    entry.Doc.Examples,
		OtherNames:  catalog.OtherNames(entry.Name),
	}
	if entry.Module != "" {
		page.Kind = "module"
	}
	for _, r := range entry.Doc.Returns {
		page.Returns = append(page.Returns, Argument{Name: r.Name, Type: string(r.Type), Doc: r.Doc})
	}
	return page
}

func resourcePage(compiler *playbook.Compiler, path, name string) Page {
	resource, err := compiler.Resource(path)
	page := entryPage(resource.Entry)
	page.Kind, page.Name = "resource", cmp.Or(name, page.Name)
	if err != nil {
		page.Summary = "cannot be read: " + err.Error()
	}
	for i, argument := range page.Arguments {
		if !argument.Secret {
			page.Arguments[i].Default = resource.Defaults.Text(argument.Name)
		}
	}
	return page
}

func arguments(schema *value.Schema, prefix string) (all []Argument) {
	for _, f := range schema.Fields {
		if strings.HasPrefix(f.Name, "_") {
			continue
		}
		argument := Argument{
			Name: prefix + f.Name, Type: string(f.Type), Aliases: f.Aliases, Required: f.Required, Secret: f.Secret,
			FreeForm: f.FreeForm, Default: f.Default, Choices: f.Choices, Doc: f.Doc,
		}
		if f.Type == value.TypeList && f.Elements != value.TypeRaw {
			argument.Type += " of " + string(f.Elements)
		}
		for _, other := range schema.Fields {
			if other.Name != f.Name &&
				slices.ContainsFunc(other.Exclusive,
					func(group string) bool { return slices.Contains(f.Exclusive, group) }) {
				argument.Excludes = append(argument.Excludes, other.Name)
			}
		}
		all = append(all, argument)
		if f.Options != nil {
			all = append(all, arguments(f.Options, argument.Name+".")...)
		}
	}
	return all
}

// traits spells all that is known of an argument, but for its description.
func (a Argument) traits() string {
	traits := []string{a.Type}
	add := func(applies bool, trait string) {
		if applies {
			traits = append(traits, trait)
		}
	}
	add(a.Required, "required")
	add(a.Secret, "secret")
	add(a.FreeForm, "free form")
	add(a.Default != "", "default "+a.Default)
	add(a.Choices != nil, "one of "+strings.Join(a.Choices, ", "))
	add(a.Aliases != nil, "also "+strings.Join(a.Aliases, ", "))
	add(a.Excludes != nil, "not with "+strings.Join(a.Excludes, ", "))
	return strings.Join(traits, "; ")
}
