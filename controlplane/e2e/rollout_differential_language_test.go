package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// casesLeftOut cannot be turned into rollouts on enrolled nodes.
var casesLeftOut = map[string]string{
	"local-tasks-run-beside-the-playbook": "it is about the local connection",
}

// casesOfOneWave rightly do something else when their hosts are divided.
var casesOfOneWave = map[string]string{
	"add-host-group-by-and-meta": "it lists a group that its own play is still filling",
	"any-errors-fatal":           "a failure cannot stop the waves that have ended",
	"max-fail-percentage":        "a failure cannot stop the waves that have ended",
	"run-once-and-delegation":    "it reads what its own play sets on later hosts",
	"serial-batches":             "it writes down which hosts work at once",
}

var (
	scriptedRun = regexp.MustCompile(`^(?:! )?exec (?:sh -c ')?muster run (.*?)(?:; echo exit=\$\?')?$`)
	// scriptedCheck matches the lines of a script that prepare nothing for a later run.
	scriptedCheck   = regexp.MustCompile(`^(! )?(#|$|stdout|stderr|cmp|grep|exists|rm|exec (stat|cmp))`)
	scriptedWord    = regexp.MustCompile(`'[^']*'|\S+`)
	localConnection = regexp.MustCompile(`ansible_connection(=local|: local, )`)
	localWork       = regexp.MustCompile(`local_action|delegate_to: localhost|add_host`)
	recapLine       = regexp.MustCompile(`(?m)^(\S+) +: (ok=.*\S)`)
)

func languageCases(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob("testdata/language/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	return paths
}

// scriptedRuns returns the arguments of each muster run, up to the first line that only testscript can prepare.
func scriptedRuns(script string) (runs [][]string) {
	for line := range strings.SplitSeq(script, "\n") {
		if scriptedCheck.MatchString(line) {
			continue
		}
		match := scriptedRun.FindStringSubmatch(line)
		if match == nil || !strings.HasPrefix(match[1], "-i ") {
			break
		}
		if strings.Contains(line, "--list-hosts") {
			continue
		}
		// No node can be called localhost.
		args := scriptedWord.FindAllString(strings.Replace(match[1], "-i localhost,", "-i node,", 1), -1)
		for i, arg := range args {
			args[i] = strings.Trim(arg, "'")
		}
		runs = append(runs, args)
	}
	return runs
}

// languageCase is a case whose hosts are enrolled nodes. Those work in the directory
// from which the project is uploaded, so they leave their files where the run does.
type languageCase struct {
	*rolloutFleet
	name   string
	random *rand.Rand
	files  map[string]string
	// local says that some task runs on the server's machine.
	local bool
}

func compareLanguageCase(t *testing.T, random *rand.Rand, name, path string) {
	if reason, leftOut := casesLeftOut[name]; leftOut {
		t.Skip(reason)
	}
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	runs := scriptedRuns(string(archive.Comment))
	if len(runs) == 0 {
		t.Skip("it begins with something other than a plain muster run")
	}
	c := &languageCase{
		rolloutFleet: prepareRolloutFleet(t, nil),
		name:         name,
		random:       random,
		files:        map[string]string{},
	}
	for _, file := range archive.Files {
		text := localConnection.ReplaceAllString(string(file.Data), "")
		c.files[file.Name] = strings.ReplaceAll(text, "{{ playbook_dir }}", c.playbookDir(file.Name))
		c.local = c.local || localWork.MatchString(text)
	}
	if os.Geteuid() == 0 {
		c.flags = []string{"--project-user", "root"} // Tasks on localhost write beside those of the nodes.
	}
	c.open("")
	for _, args := range runs {
		c.compare(args)
	}
}

// playbookDir is what playbook_dir stands for in a file, under muster run.
func (c *languageCase) playbookDir(file string) string {
	if strings.HasPrefix(file, "plays/") {
		return c.path("plays")
	}
	return c.dir
}

func (c *languageCase) resetProject() {
	emptyDirectory(c.t, c.dir)
	for name, content := range c.files {
		c.write(name, content)
	}
}

// enrolHosts makes a node of each host of an inventory.
func (c *languageCase) enrolHosts(inventory string) (hosts []string) {
	listed := c.run(0, "muster", "exec", "-i", inventory, "all", "--list-hosts")
	_, names, _ := strings.Cut(listed, "):")
	hosts = strings.Fields(names)
	token := strings.TrimSpace(c.run(0, "muster", "node", "token", "--uses", "100"))
	for _, host := range hosts {
		if c.executors[host] != nil {
			continue
		}
		identity := c.state.path(host)
		c.run(0, "muster-executor", "join", "--enrol-only",
			"--server", c.address, "--data", identity, "--name", host, "--token", token)
		c.executors[host] = c.background(c.command("muster-executor", "agent", "--data", identity), "executors.log")
	}
	c.awaitMetric(fmt.Sprint("muster_nodes_connected ", len(c.executors)))
	return hosts
}

// compare takes arguments that begin with -i.
func (c *languageCase) compare(args []string) {
	c.resetProject()
	hosts := c.enrolHosts(args[1])
	// Between several hosts, the strategy is part of what a case means.
	strategy := oneOf(c.random, "linear", "free")
	if len(hosts) > 1 || c.local {
		strategy = "linear"
	}
	c.env = append(c.env, "ANSIBLE_STRATEGY="+strategy)
	c.t.Log("the strategy is", strategy)
	waves := randomWaves(c.random)
	if casesOfOneWave[c.name] != "" {
		waves = "100%"
	}

	c.state.write("enrolled.ini", "[enrolled]\n"+strings.Join(slices.Sorted(maps.Keys(c.executors)), "\n"))
	code, runLog := c.tryRun(slices.Concat(args, []string{"-i", c.state.path("enrolled.ini")}))
	want := c.filesLeft()

	c.resetProject()
	id := c.startCompared(waves, slices.Concat(args, []string{"-i", "enrolled"}))
	c.strike(id, c.random, func() bool { return c.local })
	c.wantEndingLike(id, code)
	wantSameFiles(c.t, want, c.filesLeft())
	if code == 0 {
		wantSameFiles(c.t, recaps(runLog), recaps(c.rollout(0, "logs", id)))
	}
	c.logBothIfFailed(id, runLog)
}

// filesLeft leaves out what may differ: the random names of async jobs, and the order of the file that hosts share.
func (c *languageCase) filesLeft() map[string]string {
	files := readTree(c.t, c.dir)
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasPrefix(name, "jobs/") })
	if shared, exists := files["all.log"]; exists {
		files["all.log"] = strings.Join(slices.Sorted(strings.Lines(shared)), "")
	}
	return files
}

// recaps returns how many tasks of each kind the hosts had, which covers the cases that write no file.
func recaps(log string) map[string]string {
	counts := map[string]string{}
	for _, match := range recapLine.FindAllStringSubmatch(log, -1) {
		counts["the recap of "+match[1]] = match[2]
	}
	return counts
}
