package jinja

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

func wantValues(t *testing.T, c *Context, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if v, err := inline(c, text); err != nil || value.Repr(v) != want {
			t.Errorf("%s gave %s, %v; want %s", text, value.Repr(v), err, want)
		}
	}
}

func fleet(size int) *Context {
	hosts := &value.Map{}
	for i := range size {
		own := scopeOf(fmt.Sprintf(
			`{id: %d, name: "h{{ id }}", net: {ip: 10.0.0.%[1]d, tags: ["{{ name }}"], bad: "{{ nope }}"}}`, i))
		hosts.Set(fmt.Sprint("h", i), Scoped{Scope: own, Own: true})
	}
	scope := scopeOf(`{id: mine, root: /srv}`)
	scope.Set("hostvars", Scoped{Scope: mapScope{hosts}}).Set("all", value.Texts(hosts.Names()))
	return &Context{Env: NewEnv(), Scope: scope, Host: &fakeHost{}}
}

func TestFromJSONPassesOverAByteOrderMark(t *testing.T) {
	if v, err := inline(newContext(), "{{ '\ufeff[1]' | from_json }}"); err != nil || value.Repr(v) != "[1]" {
		t.Errorf("got %v, %v", v, err)
	}
}

func TestHostVariablesRenderInTheirOwnScope(t *testing.T) {
	wantValues(t, fleet(2), map[string]string{
		"{{ hostvars.h1.name }}":                                                  "'h1'",
		"{{ hostvars.h1.net.tags }}":                                              "['h1']",
		"{% set n = hostvars.h1.net %}{{ n.tags[0] }}":                            "'h1'",
		"{{ all | map('extract', hostvars, ['net', 'tags']) | flatten }}":         "['h0', 'h1']",
		"{{ hostvars.values() | map(attribute='name') }}":                         "['h0', 'h1']",
		"{{ (hostvars.h1 | dict2items)[2].value.tags }}":                          "['h1']",
		"{{ hostvars.h0.get('net').bad | d('h9' in hostvars) }}":                  "False",
		"{% set t = hostvars.h1.net.tags %}{{ t.append(id) }}{{ t }}":             "['h1', 'mine']",
		"{{ hostvars.h1.net.tags.append(id) }}{{ hostvars.h1.net.tags }}":         "['h1']",
		"{{ [lookup('x', 'a', 'b'), lookup('x', 1, 2), q('x', 'a')] }}":           "['a,b', [1, 2], ['a']]",
		"{{ [lookup('broken', errors='ignore'), lookup('x', '{{ id }}')] }}":      "[None, 'mine']",
		"{{ q('first_found', [nope, 'a'], {'files': ['{{ nope }}.yml', 'b']}) }}": "[['a'], {'files': ['b']}]",
		"{{ 'x' if false }}": "''",
		"{{ omit }}":         "<<Omit>>",
	})
}

func TestConditionals(t *testing.T) {
	c := &Context{Env: NewEnv(), Scope: scopeOf(`{n: "5", word: "False", name: web, list: []}`)}
	c.Scope.(mapScope).Set("code", value.Text("1 == 2")) // As a node would give it.
	for text, want := range map[string]string{
		"name": "true", "list": "false", "word": "true", "{{ word }}": "false", "{{ n }} > 4": "true",
		"'{{ name }}' == 'web'": "true", "'{{' in name": "false", "{{ list | length == 0 }}\n": "true",
		"{% if list %}true{% else %}false{% endif %}": "false",
		"{{ code }}": "never evaluated", "nmae": `'nmae' is undefined; did you mean "name"?`, "n = 5": `write "=="`, "n > 4": "int or string filter",
	} {
		holds, err := c.Test(NewExpr(text, source.Pos{}))
		if got := fmt.Sprint(holds); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, %v; want %s", text, holds, err, want)
		}
	}
}

func TestErrorsPointIntoTheTemplate(t *testing.T) {
	c := &Context{
		Env: NewEnv(),
		Scope: scopeOf(
			"quoted: \"é {{ qouted }}\"\nfolded: >\n  a\n  {{ 1 | uper }}\nopen: |\n  a\n  {% if 1 %}\nvia: '{{ quoted }}'"),
	}
	for name, want := range map[string]string{
		"via":    `vars.yml:1:15: 'qouted' is undefined; did you mean "quoted"?`,
		"folded": `vars.yml:4:10: no filter named 'uper'; did you mean "upper"?`,
		"open":   `vars.yml:7:6: syntax error in template: unexpected end of template: this 'if' is never closed; add {% endif %}`,
	} {
		if _, err := c.Variable(name); fmt.Sprint(err) != want || errors.Is(err, ErrUndefined) != (name == "via") {
			t.Errorf("%s gave %v, want %s", name, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	c := newContext()
	for _, text := range []string{
		"{{ range(10 ** 10) }}", "{{ 'x' * 10 ** 10 }}", "{{ [1] * 10 ** 10 }}", "{{ 9 ** (9 ** 9) }}", "{{ '%999999999d' % 1 }}",
		"{{ range(20) | permutations }}", "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{{ l.append(l) }}{{ l }}",
		"{{ " + strings.Repeat("(", 5000) + strings.Repeat(")", 5000) + " }}", "{{ 1" + strings.Repeat("+1", 5000) + " }}", strings.Repeat("{% if 1 %}", 5000),
		"{% set n = namespace(a=1) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}{{ n.a }}",
	} {
		if _, err := inline(c, text); err == nil || !strings.Contains(err.Error(), "limit of") {
			t.Errorf("%.60s gave %v", text, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c.Ctx = ctx
	if _, err := inline(c, "{% for i in range(99) %}{% endfor %}"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled render gave %v", err)
	}
}

func TestConcurrentRendersShareNothing(t *testing.T) {
	c := newContext()
	template := Defer("{{ m.k.append(2) }}{{ m.update(z=via) }}{{ m }}", source.Pos{})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if v, err := c.Resolve(template); err != nil || value.Repr(v) != "{'k': [1, 2], 'z': [1, 2]}" {
				t.Errorf("got %s, %v", value.Repr(v), err)
			}
		})
	}
	group.Wait()
}

func TestUses(t *testing.T) {
	uses := must(
		Defer("{% for x in l | map('uper') if x is odd %}{{ x | e }}{{ lookup('env', (m.k ~ '!')) }}{% endfor %}", source.Pos{}).(*Template).Uses())
	var got []string
	for _, refs := range [][]Ref{uses.Variables, uses.Filters, uses.Tests, uses.Lookups} {
		for _, ref := range refs {
			got = append(got, ref.Name+value.Repr(must(newContext().Resolve(value.List(ref.Args)))))
		}
	}
	if want := "l[] m[] map[[1, 2]] uper[[1, 2]] e[None] odd[None] env['[1]!']"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if errs := NewEnv().Check(uses); len(errs) != 1 || !strings.Contains(errs[0].Error(), `did you mean "upper"`) {
		t.Errorf("Check gave %v", errs)
	}
}

func benchmark(b *testing.B, c *Context, text string) {
	template := Defer(text, source.Pos{})
	b.ReportAllocs()
	for b.Loop() {
		must(c.Resolve(template))
	}
}

func BenchmarkSimple(b *testing.B) { benchmark(b, fleet(0), "{{ root }}/x") }

func BenchmarkHostVariables(b *testing.B) {
	benchmark(b, fleet(1000),
		"{% for h in all %}{{ hostvars[h].net.ip }} {{ hostvars[h].name | upper }} {{ hostvars[h].port | default(80) }}\n{% endfor %}")
}

func TestSyntaxOptions(t *testing.T) {
	const loop = "list:\r\n  {% for x in [1, 2] %}\r\n  - {{ x }}\n  {% endfor %}\n  {# note #}\nend\n"
	for _, c := range []struct {
		text  string
		style Syntax
		want  string
	}{
		{loop, DefaultSyntax(), "list:\n    - 1\n    - 2\n    end\n"},
		{loop, Syntax{}, "list:\n  \n  - 1\n  \n  - 2\n  \n  \nend\n"},
		{loop, Syntax{TrimBlocks: true, LstripBlocks: true, Newline: "\r\n"}, "list:\r\n  - 1\r\n  - 2\r\nend\r\n"},
		{"<% if 1 %><< 1 >> {{ x }}<% endif %>.\n\n", Syntax{VariableStart: "<<", VariableEnd: ">>", BlockStart: "<%", BlockEnd: "%>"}, "1 {{ x }}.\n\n"},
		{"#jinja2: trim_blocks: False\r\n{% if 1 %}\r\nx{% endif %}", DefaultSyntax(), "\nx"},
		{"{% if false %}x{% endif %}\n", DefaultSyntax(), ""},
	} {
		got, err := newContext().Render(must(ParseFile(&source.File{Text: c.text}, c.style)))
		if err != nil || got != c.want {
			t.Errorf("%q gave %q, %v; want %q", c.text, got, err, c.want)
		}
	}
	_, err := ParseFile(&source.File{Path: "t.j2", Text: "#jinja2: trim_block: True\n"}, DefaultSyntax())
	if err == nil || !strings.Contains(err.Error(), `did you mean "trim_blocks"`) {
		t.Errorf("a misspelt header gave %v", err)
	}
}
