package jinja

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// marks holds a way to make each type of marked text.
var marks = map[string]func(string) value.Value{
	"trusted": func(text string) value.Value { return Trusted{Text: text} },
	"vaulted": func(text string) value.Value { return Vaulted(text) },
}

// plainScopeOf is scopeOf without marks.
func plainScopeOf(text string) mapScope {
	node := must(yaml.Parse(&source.File{Path: "vars.yml", Text: text}))
	return mapScope{yaml.Decoder{Text: Defer}.Value(node).(*value.Map)}
}

// markConstants marks the text literals of a parsed template, so that the cases try marked text everywhere.
func markConstants(body []*syntax.Stmt, mark func(string) value.Value) {
	var markIn func(expressions ...*syntax.Expr)
	markIn = func(expressions ...*syntax.Expr) {
		for _, e := range expressions {
			if e == nil {
				continue
			}
			text, isText := e.Value.(value.Text)
			if isText && e.Op == syntax.Const {
				e.Value = mark(string(text))
			}
			markIn(e.X, e.Y)
			markIn(e.Args...)
		}
	}
	for _, stmt := range body {
		markIn(stmt.X)
		markConstants(stmt.Body, mark)
		markConstants(stmt.Else, mark)
	}
}

func spellResult(v value.Value, err error) string { return fmt.Sprint(value.Repr(v), " ", err) }

func TestAMarkChangesNoResult(t *testing.T) {
	plain := newContext()
	marked := newContext()
	plain.Scope = plainScopeOf(string(must(os.ReadFile("testdata/vars.yml"))))
	for name, mark := range marks {
		for _, tc := range readCases() {
			template, isTemplate := Defer(tc.template, source.Pos{}).(*Template)
			if !isTemplate {
				continue
			}
			tree, err := template.parsed()
			if err != nil {
				continue
			}
			want := spellResult(plain.Resolve(template))
			if want != spellResult(plain.Resolve(template)) {
				continue // It depends on chance or on the clock.
			}
			markConstants(tree.Body, mark)
			got := spellResult(marked.Resolve(template))
			if got != want {
				t.Errorf("%s, %s: %s\n got %s\nwant %s", tc.name, name, tc.template, got, want)
			}
		}
	}
}

// The cases do not reach every argument of every builtin.
func TestEveryBuiltinTakesMarkedText(t *testing.T) {
	c := &Context{Env: NewEnv(), Host: &fakeHost{}}
	tables := c.Env.tables()
	byChance := []string{"random", "shuffle", "password_hash", "vault", "lipsum", "now", "strftime"}
	run := func(b *builtin, inputs value.List) string {
		return spellResult(c.run(func(s *state) value.Value {
			s.tmpl = &Template{}
			return s.plain(s.invoke(b, inputs[0], inputs[1:], nil))
		}))
	}
	trusted := marks["trusted"]
	plain := func(text string) value.Value { return value.Text(text) }
	for _, table := range []map[string]*builtin{tables.filters, tables.tests, tables.textMethods, tables.globals} {
		for name, b := range table {
			if slices.Contains(byChance, name) {
				continue
			}
			marked := sampleInputs(trusted)
			for i, inputs := range sampleInputs(plain) {
				got := run(b, marked[i])
				want := run(b, inputs)
				if got != want {
					t.Errorf("%s of %s\n got %s\nwant %s", name, value.Repr(inputs), got, want)
				}
			}
		}
	}
}

// sampleInputs returns operands, each followed by up to two arguments.
func sampleInputs(text func(string) value.Value) (all []value.List) {
	samples := value.List{
		text(""), text("a"), text("1"), text("10.0.0.1/8"), value.Int(1),
		value.List{text("b"), text("a"), text("None")}, value.List{new(value.Map).Put(text("a"), text("b"))},
	}
	for _, operand := range samples {
		all = append(all, value.List{operand})
		for _, first := range samples {
			all = append(all, value.List{operand, first})
			all = append(all, value.List{operand, first, text("a")}, value.List{operand, first, value.Int(1)})
		}
	}
	return all
}

func TestTrustSurvivesOnlyBeingHandedOn(t *testing.T) {
	scope := scopeOf(`{c: 1 < 2, via: "{{ c }}", line: "1 < 2\n", rows: [{name: a, when: 1 < 2}]}`)
	scope.Set("hostvars", Scoped{Scope: mapScope{new(value.Map).Set("h", Scoped{Scope: scope, Own: true})}})
	// It shares its memory with the trusted text, which must make no difference.
	scope.Set("said", value.Text(scope.Text("c")))
	c := &Context{Env: NewEnv(), Scope: scope, Host: &fakeHost{}}

	handedOn := []string{
		"c", "via", "line", "[c, via]", "rows[0].when", "hostvars.h.via", "nope | default(c)", "true | ternary(c, 0)",
		"c if true else 0", "'' or c", "(rows | selectattr('name', 'eq', 'a') | first).when",
		"rows | map(attribute='when')", "(rows[0] | dict2items)[1].value", "(rows[0] | combine({})).when",
		"[[c]] | flatten | unique | sort", "[c] | union([])", "{c: 1} | first", "c | string", "c | expanduser",
		"rows | json_query('[0].when')", "lookup('items', c)", "rows[0].get('when')",
	}
	for _, text := range handedOn {
		holds, err := c.Test(NewExpr("{{ "+text+" }}", source.Pos{}))
		if !holds || err != nil {
			t.Errorf("%s gave %v, %v", text, holds, err)
		}
	}

	built := []string{
		"said", "[c, said]", "said | string", "'1 < 2'", "c | lower", "c | upper | lower", "c | trim", "c ~ ''",
		"c + ''", "c * 1", "c[:]", "c.strip()", "[c] | join", "c | replace('z', 'y')", "c | split(',') | first",
		"c | to_json | from_json", "'{}'.format(c)", "said if said == c else c", "[c, said] | path_join",
	}
	for _, text := range built {
		_, err := c.Test(NewExpr("{{ "+text+" }}", source.Pos{}))
		if err == nil || !strings.Contains(err.Error(), "text is never evaluated") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestFewFiltersKeepTheMarkOfText(t *testing.T) {
	c := &Context{Env: NewEnv(), Scope: scopeOf(`{c: 1 < 2}`)}
	var keeping []string
	for _, name := range slices.Sorted(maps.Keys(c.Env.tables().filters)) {
		v, _ := inline(c, "{{ c | "+name+" }}")
		if implements[Trusted](v) {
			keeping = append(keeping, name)
		}
	}
	want := "d default expanduser expandvars ipwrap mandatory mask_secrets path_join register_secret string truncate"
	got := strings.Join(keeping, " ")
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnErrorInANamedConditionPointsAtItsText(t *testing.T) {
	c := &Context{Env: NewEnv(), Scope: scopeOf("a: 1\nc: a < nope\n")}
	_, err := c.Test(NewExpr("{{ c }}", source.Pos{}))
	if err == nil || !strings.HasPrefix(err.Error(), "vars.yml:2:8") {
		t.Errorf("got %v", err)
	}
}

func TestVaultedTextIsKnownButNotTrusted(t *testing.T) {
	scope := scopeOf(`{via: "{{ sealed }}", same: 1 < 2}`)
	scope.Set("sealed", Vaulted("1 < 2"))
	c := &Context{Env: NewEnv(), Scope: scope}
	wantValues(t, c, map[string]string{
		"{{ [sealed, via, sealed | string] | select('vault_encrypted') | length }}":  "3",
		"{{ [same, sealed | trim, via ~ ''] | select('vault_encrypted') | length }}": "0",
	})
	_, err := c.Test(NewExpr("{{ sealed }}", source.Pos{}))
	if err == nil {
		t.Error("the text of a vault was evaluated")
	}
}

func TestSecretsAreDerivedFromMarkedText(t *testing.T) {
	for name, mark := range marks {
		secrets := &mask.Set{}
		scope := mapScope{new(value.Map).Set("token", mark("hunter22"))}
		c := &Context{Env: NewEnv(), Scope: scope, Secrets: secrets}
		wantValues(t, c, map[string]string{
			"{{ [token | register_secret | upper, token[::-1], [token] | mask_secrets] }}": "['HUNTER22', '22retnuh', ['$REDACTED$']]",
		})
		for _, secret := range []string{"hunter22", "HUNTER22", "22retnuh"} {
			if !secrets.Has(secret) {
				t.Errorf("%s: %s is no secret", name, secret)
			}
		}
	}
}
