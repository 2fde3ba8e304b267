package jinja

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// Func is a filter or a test from outside this package. It takes and returns plain data.
type Func func(c *Context, operand value.Value, args []value.Value, kwargs *value.Map) (value.Value, error)

// Extension resolves the names that an [Env] lacks. It is asked on use, without
// an ansible.builtin. or ansible.legacy. prefix.
type Extension interface {
	Filter(name string) (Func, bool)
	Test(name string) (Func, bool)
}

// Env holds the filters, tests and functions. It is safe for concurrent use once built.
type Env struct {
	tables     func() *tables
	extensions []Extension
	bridge     Bridge
	hashes     passwordHashes
}

type tables struct {
	filters, tests, globals                                map[string]*builtin
	textMethods, listMethods, mapMethods, timestampMethods map[string]*builtin
}

// NewEnv returns an environment with everything built in.
func NewEnv() *Env {
	return &Env{tables: sync.OnceValue(func() *tables {
		return &tables{
			filters: index(deep, valueFilters(), textFilters(), layoutFilters(), listFilters(), setFilters(),
				mapFilters(), numberFilters(), regexFilters(), encodingFilters(), dataFilters(), webFilters(),
				pathFilters(), timeFilters(), secretFilters(), networkFilters(), hardwareFilters()),
			tests: index(neutral, valueTests(), resultTests(), regexTests(), pathTests(), versionTests(),
				networkTests()),
			globals:          index(neutral, globals()),
			textMethods:      index(deep, textMethods()),
			listMethods:      index(neutral, listMethods()),
			mapMethods:       index(neutral, mapMethods()),
			timestampMethods: index(neutral, timestampMethods()),
		}
	})}
}

// Extend adds a source of further filters and tests.
func (e *Env) Extend(x Extension) {
	if x != nil {
		e.extensions = append(e.extensions, x)
	}
}

// nativeName drops the collection from a name that is built in here.
func nativeName(name string) string {
	if name == "community.general.json_query" {
		return "json_query"
	}
	for _, collection := range []string{"ansible.utils.", "ansible.netcommon."} {
		if short, found := strings.CutPrefix(name, collection); found {
			return short
		}
	}
	return name
}

// table returns the filters or the tests, and the word for one.
func (e *Env) table(op syntax.Op) (map[string]*builtin, string) {
	if op == syntax.Test {
		return e.tables().tests, "test"
	}
	return e.tables().filters, "filter"
}

func (e *Env) findNative(op syntax.Op, name string) *builtin {
	table, _ := e.table(op)
	if b := table[name]; b != nil {
		return b
	}
	name = ansiblename.Short(name)
	if b := table[nativeName(name)]; b != nil {
		return b
	}
	for _, x := range e.extensions {
		find := x.Filter
		if op == syntax.Test {
			find = x.Test
		}
		if f, ok := find(name); ok {
			return external(name, f)
		}
	}
	if op == syntax.Filter &&
		slices.Contains(
			[]string{"changed", "failed", "succeeded", "success", "skipped", "version_compare", "match", "search"},
			name) {
		// Older releases took these tests as filters too.
		return e.tables().tests[name]
	}
	return nil
}

func external(name string, f Func) *builtin {
	return &builtin{name: name, rest: true, takesMore: true, plugin: true, run: func(c *call) value.Value {
		defer c.notePlugin()
		result, err := f(c.outside(), c.plain(c.in), mapItems(c.rest, c.plain), c.plain(c.more.Clone()).(*value.Map))
		c.check(err)
		return result
	}}
}

func (s *state) notePlugin() {
	if ran := s.context.PluginRan; ran != nil {
		ran()
	}
}

func (e *Env) unknown(op syntax.Op, name string, pos source.Pos) *source.Error {
	table, what := e.table(op)
	hint := suggest.Hint(ansiblename.Short(name), slices.Collect(maps.Keys(table)))
	if op == syntax.Filter && e.findNative(syntax.Test, name) != nil {
		hint = `it is a test: write "is" in place of "|"`
	} else if op == syntax.Test && e.findNative(syntax.Filter, name) != nil {
		hint = `it is a filter: write "|" in place of "is"`
	}
	return source.Errorf(pos, "no %s named '%s'", what, name).WithHint(hint)
}

// looksOutside reports whether a filter or a test may depend on more than its operands, such as on a file.
func (b *builtin) looksOutside() bool {
	return b.bridged || b.plugin || slices.Contains(fileReaders, b.name)
}

// LooksOutside reports whether any of what a template uses may do so.
func (e *Env) LooksOutside(uses Uses) bool {
	anyOf := func(op syntax.Op, refs []Ref) bool {
		return slices.ContainsFunc(refs, func(ref Ref) bool {
			b := e.find(op, ref.Name)
			return b == nil || b.looksOutside()
		})
	}
	return len(uses.Lookups) > 0 || anyOf(syntax.Filter, uses.Filters) || anyOf(syntax.Test, uses.Tests)
}

// function returns a filter or a test.
func (s *state) function(op syntax.Op, name string) *builtin {
	b := s.context.Env.find(op, name)
	if b == nil {
		s.abort(s.context.Env.unknown(op, name, s.pos()))
	}
	if admit := s.context.AdmitPlugin; admit != nil && (b.bridged || b.plugin) {
		s.check(admit())
	}
	if before := s.context.BeforeLookingOutside; before != nil && b.looksOutside() {
		before()
	}
	return b
}

func (s *state) methodOf(v value.Value, name string) *builtin {
	switch tables := s.context.Env.tables(); v.(type) {
	case value.Text, Trusted, Vaulted, markup, value.Bytes:
		return tables.textMethods[name]
	case value.List, *value.List, tuple, grouping:
		return tables.listMethods[name]
	case *value.Map, Scoped:
		return tables.mapMethods[name]
	case yaml.Timestamp:
		return tables.timestampMethods[name]
	}
	return nil
}

// Check returns an error for each filter and test in u that does not exist.
func (e *Env) Check(u Uses) []error {
	var errs []error
	check := func(op syntax.Op, refs []Ref) {
		for _, ref := range refs {
			if e.find(op, ref.Name) != nil {
				continue
			}
			err := e.unknown(op, ref.Name, ref.Locate())
			if ref.InBranch {
				err.Cause = ErrInBranch
			}
			errs = append(errs, err)
		}
	}
	check(syntax.Filter, u.Filters)
	check(syntax.Test, u.Tests)
	return errs
}

// Doc describes a filter or a test in one line.
type Doc struct{ Name, Summary string }

// Filters lists the built-in filters by name.
func (e *Env) Filters() []Doc { return docs(e.tables().filters) }

// Tests lists the built-in tests by name.
func (e *Env) Tests() []Doc { return docs(e.tables().tests) }

func docs(table map[string]*builtin) []Doc {
	var list []Doc
	for _, name := range slices.Sorted(maps.Keys(table)) {
		list = append(list, Doc{name, table[name].summary})
	}
	return list
}
