package jinja

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

type mapScope struct{ *value.Map }

func (s mapScope) Lookup(name string) (value.Value, bool) { return s.Get(name) }

// fakeHost reads testdata/templates, and has lookups that return their terms.
type fakeHost struct{ warnings []string }

func (*fakeHost) Lookup(_ *Context, name string, terms []value.Value, _ *value.Map) (value.List, error) {
	if name == "broken" {
		return nil, os.ErrPermission
	}
	return terms, nil
}

func (*fakeHost) LoadTemplate(name string, from *Template) (*Template, error) {
	f, err := source.Read(filepath.Join("testdata/templates", filepath.Base(name)))
	if err != nil {
		return nil, err
	}
	return ParseFile(f, from.Syntax())
}

func (h *fakeHost) Warn(message string) { h.warnings = append(h.warnings, message) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func scopeOf(text string) mapScope {
	node := must(yaml.Parse(&source.File{Path: "vars.yml", Text: text}))
	return mapScope{yaml.Decoder{Text: Trust}.Value(node).(*value.Map)}
}

func newContext() *Context {
	return &Context{Env: NewEnv(), Host: &fakeHost{}, Scope: scopeOf(string(must(os.ReadFile("testdata/vars.yml"))))}
}

func inline(c *Context, text string) (value.Value, error) {
	return c.Resolve(Defer(text, source.Pos{}))
}

// A case is two lines. The first is "yaml" or "file" and a template, with ⏎ for a
// newline. The second is what ansible-core 2.20.3 gave: "=" and the value as
// JSON, or "!" and part of the error. The values in hardware.cases are worked out, not recorded.
type testCase struct{ name, kind, template, want string }

func readCases() (cases []testCase) {
	for _, path := range must(filepath.Glob("testdata/*.cases")) {
		line := 1
		for pair := range slices.Chunk(strings.Split(strings.TrimSpace(string(must(os.ReadFile(path)))), "\n"), 2) {
			kind, template, _ := strings.Cut(pair[0], " ")
			cases = append(cases,
				testCase{fmt.Sprintf("%s:%d", path, line), kind, strings.ReplaceAll(template, "⏎", "\n"), pair[1]})
			line += 2
		}
	}
	return cases
}

func (tc testCase) run(c *Context) (value.Value, error) {
	if tc.kind == "yaml" {
		return inline(c, tc.template)
	}
	t, err := ParseFile(&source.File{Path: "case.j2", Text: tc.template}, DefaultSyntax())
	if err != nil {
		return nil, err
	}
	return c.Resolve(t)
}

func TestCasesMatchAnsible(t *testing.T) {
	c := newContext()
	before := value.Repr(c.Scope.(mapScope).Map)
	for _, tc := range readCases() {
		v, err := tc.run(c)
		got := "= " + string(value.JSONFormat{SortKeys: true}.Append(nil, v))
		if err != nil {
			got = "! " + err.Error()
		}
		if got != tc.want &&
			(err == nil || tc.want[0] != '!' || !strings.Contains(got, tc.want[1:]) || strings.Contains(got, "internal error")) {
			t.Errorf("%s: %s\n got %s\nwant %s", tc.name, tc.template, got, tc.want)
		}
	}
	if value.Repr(c.Scope.(mapScope).Map) != before {
		t.Error("a template changed the scope")
	}
}
