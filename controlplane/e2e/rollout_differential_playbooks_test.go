package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var generatedNodes = []string{"n1", "n2", "n3", "n4", "n5"}

const generatedInventory = `
[nodes]
n[1:5]
[front]
n1 side=left
n2 side=right
n4 side=left
[back]
n3 side=right
n4
n5 side=left
`

// commandsFile has a line for every command that ran: its play, its host and some text.
const commandsFile = "commands"

type command struct {
	play       int
	host, text string
}

func parseCommands(t *testing.T, file string) (commands []command) {
	t.Helper()
	for line := range strings.Lines(file) {
		if !strings.HasSuffix(line, "\n") {
			break // It is being written.
		}
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		play, err := strconv.Atoi(fields[0])
		if err != nil || len(fields) < 3 {
			t.Fatalf("a command wrote %q", line)
		}
		commands = append(commands, command{play: play, host: fields[1], text: fields[2]})
	}
	return commands
}

// generatedProject has the playbook site.yml, the inventory hosts, and what those include.
type generatedProject struct {
	files map[string]string
	// local says, for each play, whether it may make a call on the server's own machine.
	local []bool
}

func (p generatedProject) String() (text string) {
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		text += "\n-- " + name + " --\n" + p.files[name]
	}
	return text
}

// mayBeLocal reports whether a rollout that has run these commands, of all, can be in such a call.
func (p generatedProject) mayBeLocal(ran, all []command) bool {
	current := 0
	if len(ran) > 0 {
		current = ran[len(ran)-1].play
	}
	// It may have gone on to any play up to that of the next command.
	last := len(p.local) - 1
	if len(ran) < len(all) {
		last = max(current, all[len(ran)].play)
	}
	return slices.Contains(p.local[current:last+1], true)
}

// legacy is what plays leave for later ones. No play reads its own from another host, which may be of a later wave.
type legacy struct {
	variables, projectFiles []string
	// groups hold enrolled nodes, and localGroups the hosts that add_host made.
	groups, localGroups []string
}

// playbookGenerator writes only what has one meaning, whichever host is quicker.
type playbookGenerator struct {
	random   *rand.Rand
	strategy string
	project  generatedProject
	names    int
	earlier  legacy
	current  legacy

	// The rest describes the play that is being written.
	play        int
	onLocalhost bool
	gathers     bool
	// own lists the variables that each host has set for itself.
	own []string
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (g *playbookGenerator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func (g *playbookGenerator) newName(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func (g *playbookGenerator) markLocal() { g.project.local[g.play] = true }

func generateProject(random *rand.Rand, strategy string, maxPlays int) generatedProject {
	plays := min(maxPlays, 2+random.IntN(maxPlays))
	g := &playbookGenerator{random: random, strategy: strategy}
	g.project = generatedProject{files: map[string]string{"hosts": generatedInventory}, local: make([]bool, plays)}
	// A rollout that selects no node is refused.
	overAllNodes := random.IntN(plays)
	for play := range plays {
		g.play = play
		g.project.files["site.yml"] += g.writePlay(play == overAllNodes)
		g.earlier = g.current
	}
	return g.project
}

func (g *playbookGenerator) writePlay(overAllNodes bool) string {
	hosts := "nodes"
	if !overAllNodes {
		hosts = g.pattern()
	}
	g.onLocalhost = hosts == "localhost"
	g.gathers = g.oneIn(4)
	g.own = nil
	keywords := []string{
		fmt.Sprint("name: play ", g.play),
		"hosts: " + strconv.Quote(hosts),
		"strategy: " + g.strategy,
		fmt.Sprint("gather_facts: ", g.gathers),
		"gather_subset: [min]",
	}
	// Under free, group_by adds hosts in the order in which they get there.
	if g.strategy == "free" && strings.Contains(hosts, "made") || g.oneIn(5) {
		keywords = append(keywords, "order: "+oneOf(g.random, "sorted", "reverse_sorted"))
	}
	if g.oneIn(4) {
		keywords = append(keywords, "serial: "+oneOf(g.random, "1", "2", "3", "'50%'", "[1, 3]"))
	}
	sections := []string{"tasks"}
	if g.oneIn(4) {
		sections = []string{"pre_tasks", "tasks", "post_tasks"}
	}
	for _, section := range sections {
		tasks := g.tasks((3+g.random.IntN(4))/len(sections), 0)
		keywords = append(keywords, section+":"+blockList(tasks, "    "))
	}
	handlers := []string{
		"name: first, " + g.note("") + ", notify: second",
		"name: second, listen: topic, " + g.note(""),
	}
	keywords = append(keywords, "handlers:"+blockList(handlers, "    "))
	return "- " + strings.Join(keywords, "\n  ") + "\n"
}

func (g *playbookGenerator) pattern() string {
	switch {
	case len(g.earlier.localGroups) > 0 && g.oneIn(2):
		g.markLocal()
		return oneOf(g.random, g.earlier.localGroups...) + oneOf(g.random, "", ":front")
	case len(g.earlier.groups) > 0 && g.oneIn(2):
		return oneOf(g.random, g.earlier.groups...) + oneOf(g.random, "", ":!n1", ":back")
	case g.oneIn(5):
		g.markLocal()
		return "localhost"
	}
	return oneOf(g.random, "nodes", "front", "back", "back:front", "front:&back", "nodes:!n1", "n5,n2,n3", "nodes[1:3]",
		"n*")
}

// A task is the inside of a YAML flow mapping, so that a keyword can be added to it.
func blockList(tasks []string, indent string) (list string) {
	for _, task := range tasks {
		list += "\n" + indent + "- {" + task + "}"
	}
	return list + "\n"
}

func flowList(tasks []string) string { return "[{" + strings.Join(tasks, "}, {") + "}]" }
