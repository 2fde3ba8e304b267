package inventory

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/musterfleet/muster/proto/value"
)

const estate = `
-- i --
loner
2001:db8::2
[web]
web[01:04]
[db]
db-[a:c]
[canary]
web03
db-a
[prod:children]
web
db
[none]
`

func TestPatterns(t *testing.T) {
	inv, warnings := load(t, estate, "i")
	for pattern, want := range map[string]string{
		"all":                  "loner 2001:db8::2 web03 db-a web01 web02 web04 db-b db-c",
		"*:!ungrouped:!db":     "web03 web01 web02 web04",
		"canary,web":           "web03 db-a web01 web02 web04",
		"loner db:web01,web02": "loner db-a db-b db-c web01 web02",
		"!canary:web":          "web01 web02 web04",
		"&canary:db":           "db-a",
		"!prod":                "loner 2001:db8::2",
		"web[0]:web[-1]":       "web01 web04",
		"web[1:2], db[2:]":     "web02 web03 db-c",
		"web[3:9]:web[7:8]":    "web04",
		"c*":                   "web03 db-a",
		"web0?:!web0[!2]*":     "web02",
		"~(web|db)-?[0a]1?$":   "web01 db-a",
		"~(?:lon)(?!g),":       "loner",
		"2001:db8::2":          "2001:db8::2",
		"localhost,127.0.0.1":  "localhost",
		"localhost:&all":       "",
		"none":                 "",
		"":                     "",
		"wbe,loner":            "loner",
	} {
		hosts, err := inv.Hosts(pattern)
		var names []string
		for _, h := range hosts {
			names = append(names, h.Name)
		}
		if got := strings.Join(names, " "); got != want || err != nil {
			t.Errorf("%q: got %q, %v, want %q", pattern, got, err, want)
		}
	}
	wantRepr(t, value.Texts(*warnings),
		`['Could not match supplied host pattern, ignoring: wbe (did you mean "web"?)']`)
	for _, pattern := range []string{"web[4]", "web[-5]", "~(", "[z-a]*"} {
		if _, err := inv.Hosts(pattern); err == nil {
			t.Errorf("%q: no error", pattern)
		}
	}
}

func TestPrecedence(t *testing.T) {
	inv, _ := load(t, `
-- inv/hosts --
[zone:children]
app
[app]
h v6=host v7=host
[alpha]
h
[omega]
h
[mid]
h
[unused]
[all:vars]
v1=all
[zone:vars]
depth=zone
ansible_group_priority=50
[app:vars]
depth=app
v1=group
v2=group
[alpha:vars]
priority=alpha
ansible_group_priority=10
[omega:vars]
name=omega
priority=omega
[mid:vars]
name=mid
-- inv/group_vars/all.yml --
{v2: inventory-all, v3: inventory-all}
-- inv/group_vars/unused.yml --
{ never read
-- group_vars/all.yaml --
{v3: playbook-all, v4: playbook-all}
-- inv/group_vars/app/1.yml --
{v4: first, v5: inventory-group}
-- inv/group_vars/app/2/deep --
{v4: inventory-group}
-- inv/group_vars/app/3.bak --
{v4: stale}
-- group_vars/mid.json --
{"v5": "playbook-group", "v6": "playbook-group"}
-- inv/host_vars/h --
{v7: inventory-host, v8: inventory-host}
-- inv/host_vars/h.yml --
{v7: shadowed}
-- host_vars/h.yml --
{v8: playbook-host}
-- host_vars/localhost.yml --
{v8: local}
`, "inv/hosts")
	h, _ := inv.Host("h")
	wantRepr(t, h.GroupNames(), "['alpha', 'app', 'mid', 'omega', 'zone']")
	must(t, inv.UsePlaybookDir("."))
	must(t, inv.UsePlaybookDir("inv/.."))
	wantRepr(
		t,
		varsOf(t, inv, "h"),
		"{'v1': 'group', 'name': 'omega', 'priority': 'alpha', 'depth': 'app', 'v2': 'inventory-all', 'v3': 'playbook-all', "+
			"'v4': 'inventory-group', 'v5': 'playbook-group', 'v6': 'host', 'v7': 'inventory-host', 'v8': 'playbook-host'}",
	)
	wantRepr(t, varsOf(t, inv, "localhost"),
		"{'v1': 'all', 'v2': 'inventory-all', 'v3': 'playbook-all', 'v4': 'playbook-all', 'ansible_connection': 'local', 'v8': 'local'}")
}

func TestListedLocalHostAnswersToEveryLocalName(t *testing.T) {
	inv, _ := load(t, "", "127.0.0.1,")
	if h, _ := inv.Host("localhost"); h.Name != "127.0.0.1" || varsOf(t, inv, h.Name).Len() != 0 {
		t.Errorf("got %s", h.Name)
	}
}

func TestChangesDuringARun(t *testing.T) {
	inv, _ := load(t, "-- i --\nh[1:2] a=1\n-- group_vars/pets --\nbowl: steel\n-- host_vars/new --\nb: file", "i")
	wantRepr(t, inv.Groups(), "{'all': ['h1', 'h2'], 'ungrouped': ['h1', 'h2']}")
	vars := value.NewMap(2).Set("a", value.Int(2)).Set("b", value.Int(2))
	for i, change := range []func() (bool, error){
		func() (bool, error) { return inv.AddHost("new", nil, vars) },
		func() (bool, error) { return inv.AddHost("h2", []string{"all"}, vars) },
		func() (bool, error) { return inv.AddHost("new:22", []string{"fresh"}, nil) },
		func() (bool, error) { return inv.AddToGroup("h1", "big cat", []string{"pets"}) },
		func() (bool, error) { return inv.AddToGroup("localhost", "here", []string{"all"}) },
	} {
		for _, want := range []bool{true, false} {
			if changed, err := change(); changed != want || err != nil {
				t.Errorf("change %d: got %v, %v", i, changed, err)
			}
		}
	}
	wantRepr(t, inv.Groups(),
		"{'all': ['new', 'h2', 'h1'], 'ungrouped': ['h2'], 'fresh': ['new'], 'big-cat': ['h1'], 'pets': ['h1'], 'here': ['localhost']}")
	wantRepr(t, varsOf(t, inv, "h1"), "{'bowl': 'steel', 'a': 1}")
	wantRepr(t, varsOf(t, inv, "new"), "{'a': 2, 'b': 'file', 'ansible_port': 22, 'ansible_ssh_port': 22}")
	for _, args := range [][3]string{{"h1", "pets", "big-cat"}, {"nobody", "g", "all"}, {"h1", "", "all"}} {
		if _, err := inv.AddToGroup(args[0], args[1], args[2:]); err == nil {
			t.Errorf("%q: no error", args)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	inv, _ := load(t, "-- i --\nh[0:49]\n-- group_vars/top --\na: 1", "i")
	var workers sync.WaitGroup
	for i := range 50 {
		workers.Go(func() {
			h, _ := inv.Host(fmt.Sprint("h", i))
			h.Var("a")
			_, err := inv.AddToGroup(h.Name, fmt.Sprint("g", i%3), []string{"top"})
			hosts, _ := inv.Hosts("top:&" + h.Name)
			if _, ok := h.Var("a"); !ok || err != nil || len(hosts) != 1 || !inv.Groups().Has("top") {
				t.Errorf("%s did not join its group: %v", h.Name, err)
			}
		})
	}
	workers.Wait()
}
