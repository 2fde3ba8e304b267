package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// writeInventory writes hosts in groups of a hundred, each with a few variables of its own.
func (l *lab) writeInventory(hosts int) (ini, yaml string) {
	var plain, nested strings.Builder
	for i := range hosts {
		if i%100 == 0 {
			fmt.Fprintf(&plain, "[rack%d:vars]\nzone=z%d\n[rack%[1]d]\n", i/100, i/100%3)
			fmt.Fprintf(&nested, "rack%d:\n  vars: {zone: z%d}\n  hosts:\n", i/100, i/100%3)
		}
		address := fmt.Sprintf("10.%d.%d.%d", i>>16, i>>8&255, i&255)
		fmt.Fprintf(&plain, "node%d address=%s weight=%d label=\"{{ zone }}-{{ inventory_hostname }}\"\n", i, address,
			i%10)
		fmt.Fprintf(&nested, "    node%d: {address: %s, weight: %d, label: \"{{ zone }}-{{ inventory_hostname }}\"}\n",
			i, address, i%10)
	}
	ini = fmt.Sprint(hosts, ".ini")
	yaml = fmt.Sprint(hosts, ".yml")
	l.write(ini, plain.String())
	l.write(yaml, nested.String())
	return ini, yaml
}

func hostvarsTemplate(l *lab) {
	const renders = 4
	inventory, _ := l.writeInventory(1000)
	l.write("pool.j2", `{% for host in groups.all %}
server {{ hostvars[host].label }} {{ hostvars[host].address }}:{{ hostvars[host].port | default(8080) }} weight {{ hostvars[host].weight }}
{% endfor %}`)
	l.write("site.yml", `
- hosts: node0
  gather_facts: false
  tasks:
    - set_fact: {pool: "{{ lookup('template', 'pool.j2') }}"}
      loop: "{{ range(renders | int) | list }}"
    - copy: {content: "{{ pool }}", dest: "{{ playbook_dir }}/{{ out }}"}
`)
	args := func(out string, count int) []string {
		return []string{"-i", inventory, "-c", "local", "site.yml", "-e", fmt.Sprintf("out=%s renders=%d", out, count)}
	}
	ours := func(count int) func() {
		return func() { output(l.command("muster", append([]string{"run"}, args("ours", count)...)...)) }
	}
	theirs := func(count int) func() { return func() { output(l.ansible(args("theirs", count)...)) } }
	// A run of one render gives the cost of all the rest.
	took := slices.Concat(race(9, ours(1+renders), ours(1)), race(1, theirs(1+renders), theirs(1)))
	if !slices.Equal(must(os.ReadFile(l.path("ours"))), must(os.ReadFile(l.path("theirs")))) {
		check(errors.New("muster and Ansible rendered different bytes"))
	}
	each := func(many, one times) float64 { return (many.median() - one.median()).Seconds() * 1000 / renders }
	row("muster", "%.1f ms a render; a run of one takes %s", each(took[0], took[1]), took[1])
	row(l.ansibleVersion(), "%.1f ms a render; a run of one takes %s", each(took[2], took[3]), took[3])
	row("ratio", "%.0fx a render, %.0fx a run", each(took[2], took[3])/each(took[0], took[1]), took[3].over(took[1]))
}

func largeInventory(l *lab) {
	ini, yaml := l.writeInventory(10_000)
	l.write("site.yml", "- {hosts: all, tasks: []}\n")
	for _, inventory := range []string{ini, yaml} {
		args := []string{"-i", inventory, "site.yml", "--list-hosts"}
		took := slices.Concat(race(5, func() { output(l.command("muster", append([]string{"run"}, args...)...)) }),
			race(1, func() { output(l.ansible(args...)) }))
		row(inventory, "muster %s; Ansible %.1f s, %.0fx", took[0], took[1].median().Seconds(), took[1].over(took[0]))
	}
}

// growth runs tasks of the control plane and of a node, at one size and at ten times that.
func growth(l *lab) {
	measure := func(hosts, tasks int) (took times, peak float64) {
		inventory, _ := l.writeInventory(hosts)
		l.write("site.yml", "- hosts: all\n  gather_facts: false\n  tasks:\n"+strings.Repeat(
			`    - set_fact: {seen: "{{ label }}-{{ weight + 1 }}"}
    - {stat: {path: "/{{ seen }}"}, register: found}
    - {debug: {msg: "{{ groups.all | length }} {{ hostvars.node0.address }}"}, when: not found.stat.exists}
    - group_by: {key: "zone_{{ zone }}"}
    - {ping: {}, changed_when: "'zone_z0' in group_names"}
`,
			tasks/5,
		))
		took = race(3, func() {
			cmd := l.command("muster", "run", "-i", inventory, "-c", "local", "site.yml")
			cmd.Stdout = io.Discard
			output(cmd)
			peak = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6
			if runtime.GOOS == "linux" {
				peak *= 1024
			}
		})[0]
		row(fmt.Sprintf("%d hosts x %d tasks", hosts, tasks), "%s, %.0f MB", took, peak)
		return took, peak
	}
	for _, sizes := range [][4]int{{1000, 20, 10_000, 20}, {5, 1000, 5, 10_000}} {
		small, smallPeak := measure(sizes[0], sizes[1])
		large, largePeak := measure(sizes[2], sizes[3])
		row("ten times the work", "%.1fx the time, %.1fx the memory", large.over(small), largePeak/smallPeak)
	}
}
