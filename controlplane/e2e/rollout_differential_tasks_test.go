package e2e

import (
	"fmt"
	"strconv"
)

// tasks writes count steps, each of one task or of a few that belong together.
func (g *playbookGenerator) tasks(count, depth int) (tasks []string) {
	for range count {
		kinds := []func() []string{
			g.plainCommand, g.loop, g.notification, g.setFact, g.register, g.readHostvars, g.readHostvars,
			g.nodeFile, g.settledFiles, g.writeProjectFile, g.readProjectFile, g.delegation, g.groupBy, g.includeRole,
			func() []string { return g.interruption(depth) },
		}
		// Under free, run_once has no effect and add_host has no first host.
		if g.strategy == "linear" {
			kinds = append(kinds, g.runOnce, g.runOnce, g.addHost)
		}
		if depth < 2 {
			kinds = append(kinds,
				func() []string { return g.block(depth + 1) },
				func() []string { return g.includeTasks(depth + 1) },
			)
		}
		tasks = append(tasks, oneOf(g.random, kinds...)()...)
	}
	return tasks
}

// note is a command that records itself with some text, and prints something of its host.
// It then lingers, so that kills find calls under way.
func (g *playbookGenerator) note(text string) string {
	const format = `echo "%d {{ inventory_hostname }} %s %s" >> {{ out }}/%s; sleep 0.02; echo of-{{ inventory_hostname }}`
	return "shell: " + strconv.Quote(fmt.Sprintf(format, g.play, g.newName("task"), text, commandsFile))
}

func (g *playbookGenerator) node() string { return oneOf(g.random, generatedNodes...) }

func (g *playbookGenerator) when() string {
	return ", when: " + strconv.Quote(oneOf(g.random,
		"inventory_hostname != '"+g.node()+"'",
		"inventory_hostname in ['"+g.node()+"', '"+g.node()+"']",
		"side | default('left') == 'left'",
		"'back' in group_names",
	))
}

func (g *playbookGenerator) maybeWhen() string {
	if g.oneIn(3) {
		return g.when()
	}
	return ""
}

// ownValue is a template for something that the host knows of itself or of its play.
func (g *playbookGenerator) ownValue() string {
	choices := []string{"side", "ansible_play_hosts_all | join(',')"}
	if g.gathers {
		choices = append(choices, "ansible_system")
	}
	choices = append(choices, g.own...)
	choices = append(choices, g.earlier.variables...)
	return "{{ " + oneOf(g.random, choices...) + " | default('unset') }}"
}

func (g *playbookGenerator) newVariable() string {
	name := g.newName("variable")
	g.own = append(g.own, name)
	g.current.variables = append(g.current.variables, name)
	return name
}

func (g *playbookGenerator) plainCommand() []string {
	return []string{g.note(g.ownValue()) + g.maybeWhen()}
}

func (g *playbookGenerator) loop() []string {
	return []string{g.note("{{ item }}") + oneOf(g.random,
		", loop: [1, 2, 3]",
		", loop: [1, 2, 3], when: item != 2",
		`, with_items: ["{{ inventory_hostname }}", [x, y]]`,
	)}
}

func (g *playbookGenerator) notification() []string {
	tasks := []string{g.note("") + ", notify: " + oneOf(g.random, "first", "second", "topic") + g.maybeWhen()}
	if g.oneIn(3) {
		tasks = append(tasks, "meta: flush_handlers")
	}
	return tasks
}

func (g *playbookGenerator) setFact() []string {
	value := strconv.Quote("{{ inventory_hostname }}+" + g.ownValue())
	return []string{"set_fact: {" + g.newVariable() + ": " + value + "}" + g.maybeWhen()}
}

// keepOutput puts a command's output in a variable, since its whole result holds times.
func (g *playbookGenerator) keepOutput(task string) []string {
	result := g.newName("result")
	output := "{{ " + result + ".stdout | default('skipped') }}"
	return []string{
		task + ", register: " + result,
		"set_fact: {" + g.newVariable() + ": " + strconv.Quote(output) + "}",
		g.note(output),
	}
}

func (g *playbookGenerator) register() []string { return g.keepOutput(g.note("") + g.maybeWhen()) }

func (g *playbookGenerator) runOnce() []string {
	return g.keepOutput(g.note(g.ownValue()) + ", run_once: true" + g.maybeWhen())
}

func (g *playbookGenerator) readHostvars() []string {
	names := append([]string{"side"}, g.earlier.variables...)
	// Run gathers a batch at a time, and a rollout from the whole play, so only earlier plays' facts are alike.
	if !g.gathers {
		names = append(names, "ansible_system")
	}
	name := oneOf(g.random, names...)
	return []string{g.note(oneOf(g.random,
		"{{ hostvars."+g.node()+"."+name+" | default('unset') }}",
		"{{ hostvars.localhost."+name+" | default('unset') }}",
		"{% for host in groups.nodes %}{{ hostvars[host]."+name+" | default('unset') }},{% endfor %}",
	))}
}

func (g *playbookGenerator) nodeFile() []string {
	path := `"{{ out }}/{{ inventory_hostname }}.` + g.newName("file") + `"`
	content := strconv.Quote("is " + g.ownValue())
	template := g.newName("template") + ".j2"
	g.project.files["templates/"+template] = "{{ inventory_hostname }} has " + g.ownValue() + "\n"
	return []string{oneOf(g.random,
		"copy: {dest: "+path+", content: "+content+"}",
		"template: {dest: "+path+", src: "+template+"}",
		"lineinfile: {path: "+path+", line: "+content+", create: true}",
	) + ", notify: first"}
}

// settledFiles mostly finds nothing to do, so it is observed ahead, past a change that must void that.
func (g *playbookGenerator) settledFiles() []string {
	path := `"{{ out }}/{{ inventory_hostname }}.` + g.newName("settled") + `"`
	first := "copy: {content: first, dest: " + path + "}"
	second := "copy: {content: second, dest: " + path + "}"
	return []string{first, first, first, first, second + g.maybeWhen(), first + ", notify: second", first}
}

// writeProjectFile leaves a file for each host in the project.
func (g *playbookGenerator) writeProjectFile() []string {
	name := g.newName("kept")
	g.current.projectFiles = append(g.current.projectFiles, name)
	inProject := `"{{ playbook_dir }}/` + name + `-{{ inventory_hostname }}"`
	content := strconv.Quote("is " + g.ownValue())
	if g.onLocalhost {
		return []string{"copy: {dest: " + inProject + ", content: " + content + "}"}
	}
	onNode := `"{{ out }}/{{ inventory_hostname }}.` + name + `"`
	return []string{
		"copy: {dest: " + onNode + ", content: " + content + "}",
		"fetch: {src: " + onNode + ", dest: " + inProject + ", flat: true}",
	}
}

func (g *playbookGenerator) readProjectFile() []string {
	if len(g.earlier.projectFiles) == 0 {
		return g.writeProjectFile()
	}
	pattern := oneOf(g.random, g.earlier.projectFiles...) + "-*"
	files := `, loop: "{{ query('fileglob', playbook_dir ~ '/` + pattern + `') | sort }}"`
	return []string{oneOf(
		g.random,
		g.note("{{ item | basename }} {{ lookup('file', item) }}"),
		`copy: {src: "{{ item }}", dest: "{{ out }}/{{ inventory_hostname }}.`+g.newName(
			"copy")+`.{{ item | basename }}"}`,
	) + files}
}

func (g *playbookGenerator) delegation() []string {
	delegate := g.node()
	if g.oneIn(3) {
		delegate = "localhost"
		g.markLocal()
	}
	return g.keepOutput(g.note(g.ownValue()) + ", delegate_to: " + delegate)
}

func (g *playbookGenerator) groupBy() []string {
	// A group that may get a local host would make local plays of those that name it.
	if g.project.local[g.play] {
		return g.plainCommand()
	}
	group := g.newName("made")
	g.current.groups = append(g.current.groups, group+"_left")
	return []string{`group_by: {key: "` + group + `_{{ side }}"}`}
}

func (g *playbookGenerator) addHost() []string {
	group := g.newName("made")
	variable := g.newName("variable")
	g.current.variables = append(g.current.variables, variable)
	rest := ", groups: " + group + ", " + variable + `: "added-by-{{ inventory_hostname }}"}`
	if g.oneIn(2) {
		g.current.groups = append(g.current.groups, group)
		return []string{"add_host: {name: " + g.node() + rest}
	}
	g.current.localGroups = append(g.current.localGroups, group)
	return []string{"add_host: {ansible_connection: local, name: " + g.newName("added") + rest}
}

// interruption takes hosts out of the play, or out of the run.
func (g *playbookGenerator) interruption(depth int) []string {
	choices := []string{
		"meta: end_host" + g.when(),
		`fail: {}, when: "inventory_hostname == '` + g.node() + `'"`,
		"command: 'false', ignore_errors: true",
	}
	// A play must end where every host is: not under free, nor on a path that only some of them take.
	if g.strategy == "linear" && depth == 0 {
		choices = append(choices, "meta: end_play")
	}
	return []string{g.note(""), oneOf(g.random, choices...)}
}

func (g *playbookGenerator) block(depth int) []string {
	body := append(g.tasks(1, depth), "command: 'false'"+g.when(), g.note(""))
	rescue := append([]string{g.note("{{ ansible_failed_result.rc | default('none') }}")}, g.tasks(1, depth)...)
	return []string{"block: " + flowList(body) + ", rescue: " + flowList(rescue) + ", always: [{" + g.note("") + "}]"}
}

func (g *playbookGenerator) includeTasks(depth int) []string {
	file := g.newName("included") + ".yml"
	g.project.files[file] = blockList(g.tasks(2, depth), "")
	return []string{oneOf(g.random, "include_tasks: ", "import_tasks: ") + file + g.maybeWhen()}
}

// includeRole gives each host an item of its own, and so its own inclusion of the role's handler.
func (g *playbookGenerator) includeRole() []string {
	role := g.newName("role")
	tasks := []string{g.note("{{ shard }}") + ", notify: restart " + role}
	g.project.files["roles/"+role+"/tasks/main.yml"] = blockList(tasks, "")
	g.project.files["roles/"+role+"/handlers/main.yml"] = blockList(
		[]string{"name: restart " + role + ", " + g.note("")}, "")
	items := oneOf(g.random, `["{{ inventory_hostname }}"]`, `["{{ side | default('none') }}"]`, "[one, two]")
	return []string{"include_role: {name: " + role + "}, loop: " + items + ", loop_control: {loop_var: shard}"}
}
