package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// testLoader marks trusted text that holds a template with a leading "T:".
func testLoader(warnings *[]string) Loader {
	decoder := yaml.Decoder{Text: func(text string, _ source.Pos) value.Value {
		if strings.Contains(text, "{{") {
			text = "T:" + text
		}
		return value.Text(text)
	}}
	return Loader{
		Decoder: decoder,
		Warn:    func(message string) { *warnings = append(*warnings, message) },
		ReadVars: func(path string) (*value.Map, error) {
			file, err := source.Read(path)
			if err != nil {
				return nil, err
			}
			root, err := yaml.Parse(file)
			vars, _ := decoder.Value(root).(*value.Map)
			return vars, err
		},
	}
}

// enter unpacks an archive into a new working directory. Files named *.sh are executable.
func enter(t testing.TB, archive string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, f := range txtar.Parse([]byte(archive)).Files {
		mode := os.FileMode(0o600)
		if strings.HasSuffix(f.Name, ".sh") {
			mode = 0o700
		}
		must(t, os.MkdirAll(filepath.Dir(f.Name), 0o700))
		must(t, os.WriteFile(f.Name, f.Data, mode))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, archive string, sources ...string) (*Inventory, *[]string) {
	t.Helper()
	enter(t, archive)
	warnings := new([]string)
	inv, err := testLoader(warnings).Load(t.Context(), sources)
	must(t, err)
	return inv, warnings
}

func wantRepr(t *testing.T, got value.Value, want string) {
	t.Helper()
	if value.Repr(got) != want {
		t.Errorf("got  %s\nwant %s", value.Repr(got), want)
	}
}

// varsOf leaves out the variables that hold paths.
func varsOf(t *testing.T, inv *Inventory, name string) *value.Map {
	t.Helper()
	h, ok := inv.Host(name)
	if !ok {
		t.Fatalf("no host %s", name)
	}
	vars := &value.Map{}
	for _, name := range h.VarNames() {
		if v, _ := h.Var(name); !strings.HasPrefix(name, "inventory_") {
			vars.Set(name, v)
		}
	}
	return vars
}

func TestINI(t *testing.T) {
	const text = `u1
w2 x=first
[p:children]
c2
c1  # comment
[c1]
w1:22 city=Zürich q="7" twice="'7'" eq=a=b empty= tpl="{{ x }}" list="['{{ y }}']" cut=a#b gone=1
w2:23 a="x#y\"\q" b=a\ b
; comment
[c2] # comment
r[08:12:2].[a:b]
[2001:db8::1]:2200
2001:db8::2
[9:10].lan:33
n[:1]
[p:hosts]
own
[ungrouped]
w1
[all]
u2
[c1:vars]
spaced = a b  c
k="a" # comment
`
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n\r\n")} {
		inv, _ := load(t, "-- hosts --\n"+saved, "hosts", "cl:5, [::2]:6")
		c2 := "'r08.a', 'r08.b', 'r10.a', 'r10.b', 'r12.a', 'r12.b', '2001:db8::1', '2001:db8::2', '9.lan', '10.lan', 'n0', 'n1'"
		wantRepr(
			t,
			inv.Groups(),
			"{'all': ['u2', 'u1', 'cl', '::2', 'own', 'w1', 'w2', "+c2+"], 'ungrouped': ['u1', 'cl', '::2', 'u2'], "+
				"'p': ['own', 'w1', 'w2', "+c2+"], 'c1': ['w1', 'w2'], 'c2': ["+c2+"]}",
		)
		wantRepr(
			t,
			varsOf(t, inv, "w1"),
			"{'spaced': 'a b  c', 'k': 'a', 'ansible_port': 22, 'city': 'Zürich', 'q': 7, 'twice': '7', "+
				"'eq': 'a=b', 'empty': '', 'tpl': 'T:{{ x }}', 'list': ['T:{{ y }}'], 'cut': 'a'}",
		)
		wantRepr(t, varsOf(t, inv, "w2"), `{'spaced': 'a b  c', 'k': 'a', 'x': 'first', 'a': 'x#y"\\q', 'b': 'a b'}`)
		for name, port := range map[string]int{"2001:db8::1": 2200, "10.lan": 33, "cl": 5, "::2": 6} {
			wantRepr(t, varsOf(t, inv, name), fmt.Sprintf("{'ansible_port': %d}", port))
		}
	}
}

func TestDirectoryMergesEveryKindOfSource(t *testing.T) {
	inv, warnings := load(t, `
-- inv/10-base --
[app]
a1 size=1 zone=north
-- inv/20-more --
# No extension, but YAML.
site:
  host: a9
  vars: {ansible_group_priority: 3}
  children:
    app:
      hosts:
        a[1:2]: {size: 4}
    lone: {hosts: l1}
-- inv/30-meta.sh --
#!/bin/sh
echo '{"store": {"hosts": ["s1"], "vars": {"t": "{{ a }}"}}, "_meta": {"hostvars": {"s1": {"u": {"__ansible_unsafe": "{{ b }}"}}}}}'
-- inv/40-old.sh --
#!/bin/sh
if [ "$1" = --list ]; then echo '{"old": ["o1"], "top": {"children": ["old"]}}'; else echo "{\"me\": \"$2\"}"; fi
-- inv/50-no-script.sh --
[text]
t1
-- inv/sub/more.json --
{"json": {"hosts": {"j1": null}}}
-- inv/empty.yml --
-- inv/stale.bak --
ghost
-- inv/.hidden --
ghost
-- inv/group_vars/json --
from: file
`, "inv")
	wantRepr(
		t,
		inv.Groups(),
		"{'all': ['s1', 't1', 'j1', 'a1', 'a2', 'l1', 'o1'], 'ungrouped': [], 'app': ['a1', 'a2'], 'site': ['a1', 'a2', 'l1'], "+
			"'lone': ['l1'], 'store': ['s1'], 'old': ['o1'], 'top': ['o1'], 'text': ['t1'], 'json': ['j1']}",
	)
	for name, want := range map[string]string{
		"a1": "{'size': 4, 'zone': 'north'}", "a2": "{'size': 4}", "s1": "{'t': 'T:{{ a }}', 'u': '{{ b }}'}",
		"o1": "{'me': 'o1'}", "j1": "{'from': 'file'}",
	} {
		wantRepr(t, varsOf(t, inv, name), want)
	}
	h, _ := inv.Host("a1")
	file, _ := h.Var("inventory_file")
	want, _ := filepath.Abs("inv/10-base")
	wantRepr(t, file, "'"+want+"'")
	wantRepr(t, value.Texts(*warnings),
		`['inv/20-more:3:3: skipping the key "host" in group "site"; did you mean "hosts"?']`)
}

func TestBadSources(t *testing.T) {
	var deep strings.Builder
	for i := range 200 {
		fmt.Fprintf(&deep, "[g%d:children]\ng%d\n", i, i+1)
	}
	for _, c := range []struct{ name, text, want string }{
		{"i", "[a:var]", `i:1:1: a group has no section "var"; did you mean "vars"?`},
		{"i", "[a b]", "i:1:1: this is not a valid section"},
		{"i", "[web]\n[wbe:vars]", `i:2:1: the group "wbe" is not defined; did you mean "web"?`},
		{"i", "[a:children]\n  b", `i:2:3: the group "b" is not defined`},
		{"i", "[a:children]\nb c", "i:2:1: this is not the name of a group"},
		{"i", "[a:children]\nb\n[b:children]\na", "i:4:1: group \"a\" cannot be a child of \"b\""},
		{"i", "[a:children]\nall", "would contain itself"},
		{"i", deep.String(), "limit of 100"},
		{"i", "[all:vars]\nx", "i:2:1: a variable of group"},
		{"i", "[all:vars]\nansible_group_priority=high", "whole number"},
		{"i", "é a=1 b", "i:1:7: a variable of host"},
		{"i", "h a='b", "i:1:3: the line ends inside quotes"},
		{"i", "h:70000", "from 0 to 65535"},
		{"i", "h[1:99999999999999999999]", "limit of 100000"},
		{"i", "h[1:1000][1:1000]", "limit of 100000"},
		{"i", "h[01:100]", "as many digits"},
		{"i", "h[1:2:0]", "step"},
		{"i", "h[a:5]", "in numbers or in letters"},
		{"i", "h[2:1]", "ends before it starts"},
		{"i", "h[1:2", "no closing bracket"},
		{"i", "#!/bin/sh", "chmod +x i"},
		{"i.ini", "all:", "looks like YAML"},
		{"i.toml", "a = 1", "must be a table"},
		{"i.yml", "plugin: amazon.aws.aws_ec2", `i.yml:1:9: the inventory plugin "amazon.aws.aws_ec2"`},
		{"i.yml", "- a", "i.yml:1:1: an inventory must be a map"},
		{"i.yml", "all: {hosts: [a]}", "i.yml:1:14: hosts must be a map"},
		{"i.yml", "all: {hosts: {a: b}}", "i.yml:1:18: the variables of host"},
		{"i.yml", "a: {children: {b: {children: {a: }}}}", "would contain itself"},
		{"i.sh", "#!/bin/sh\necho no token >&2; exit 4", "i.sh: the inventory script ended with exit status 4 on --list; no token"},
		{"i.sh", "#!/bin/sh\necho '[]'", "did not print a JSON object"},
		{"i.sh", "#!/bin/sh\necho '{\"g\": {\"hosts\": 1}}'", "lists of names"},
		{"i.sh", "#!/no/such/shell", "interpreter"},
		{"i.inj", "", `the inventory i.ini does not exist; did you mean "i.inj"?`},
	} {
		enter(t, "-- "+c.name+" --\n"+c.text)
		_, err := testLoader(new([]string)).Load(t.Context(), []string{strings.Replace(c.name, "inj", "ini", 1)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestLinkLoopIsRefused(t *testing.T) {
	enter(t, "-- inv/hosts --\nh")
	must(t, os.Symlink(".", "inv/self"))
	_, err := (Loader{}).Load(t.Context(), []string{"inv"})
	if err == nil || !strings.Contains(err.Error(), "contains it") {
		t.Errorf("got %v", err)
	}
}

func FuzzINI(f *testing.F) {
	f.Add("[a]\nh[1:3]:22 x=\"[1, {'a': 2}]\"\n[b:children]\na\n[b:vars]\ny = 'z'", "b[0:1]:!h2,~h,h[!1]*")
	f.Fuzz(func(t *testing.T, text, pattern string) {
		inv := newInventory(testLoader(new([]string)))
		if (reader{Inventory: inv}).readINI(&source.File{Text: text}) != nil ||
			inv.complete(inv.groupOrder, inv.hostOrder) != nil {
			return
		}
		_, _ = inv.Hosts(pattern)
		if all := inv.members(inv.all); len(all) != len(inv.hosts) {
			t.Errorf("all has %d of %d hosts", len(all), len(inv.hosts))
		}
	})
}

func fleet(format, line string) string {
	var text strings.Builder
	for i := range 10_000 {
		if i%100 == 0 {
			fmt.Fprintf(&text, format, i/100)
		}
		fmt.Fprintf(&text, line, i, i)
	}
	return text.String()
}

func BenchmarkLoad(b *testing.B) {
	enter(b, "-- i.ini --\n"+fleet("[g%d]\n", "h%d rack=%d zone=north\n")+
		"-- i.yml --\n"+fleet("g%d:\n  hosts:\n", "    h%d: {rack: %d, zone: north}\n")+"-- group_vars/all --\na: 1")
	for _, name := range []string{"i.ini", "i.yml"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := testLoader(nil).Load(b.Context(), []string{name})
				must(b, err)
			}
		})
	}
}

func BenchmarkVar(b *testing.B) {
	inv, _ := load(b, "-- i --\n[g]\nh a=1\n[g:vars]\nb=2\n-- group_vars/all --\nc: 3", "i")
	h, _ := inv.Host("h")
	for b.Loop() {
		h.Var("absent")
	}
}
