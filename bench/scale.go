package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func pluginOverhead(l *lab) {
	const calls = 5000
	play := func(task string, count int) string {
		return fmt.Sprintf(
			"- hosts: all\n  gather_facts: false\n  tasks:\n    - %s\n      loop: \"{{ range(%d) }}\"\n", task, count)
	}
	relay := strings.TrimSpace(output(exec.CommandContext(l.ctx, "go", "list", "-f", "{{.Dir}}", module+"bench/relay")))
	output(l.command("muster", "plugin", "install", relay))
	run := func(name, task string, count int) func() {
		l.write(name, play(task, count))
		return func() { output(l.command("muster", "run", "-c", "local", "-i", "h,", name)) }
	}
	const plain, relayed = "ping: {data: x}", "bench.relay.ping: {data: x}"
	// A run of one call gives the cost of starting, which is not a task's.
	took := race(7, run("module.yml", plain, 1+calls), run("module1.yml", plain, 1),
		run("plugin.yml", relayed, 1+calls), run("plugin1.yml", relayed, 1))
	each := func(many, one times) float64 { return (many.median() - one.median()).Seconds() * 1000 / calls }
	alone := each(took[0], took[1])
	wrapped := each(took[2], took[3])
	row("ping alone", "%.3f ms a task", alone)
	row("an action that calls ping", "%.3f ms a task; %+.3f ms", wrapped, wrapped-alone)
	row("starting the plugin", "%.0f ms", (took[3].median()-took[1].median()).Seconds()*1000)

	// No host's action can end before all have begun, so all are in the plugin at once.
	const hosts = 1000
	l.write("fleet.ini", fmt.Sprintf("node[1:%d]\n", hosts))
	l.write("fleet.yml", play(`muster.std.with_rollback:
        snapshot: {shell: "echo >>arrived"}
        run: {command: "flock --shared gate true"}
        restore: {ping: {}}`, 1))
	gate := must(os.Create(l.path("gate")))
	defer gate.Close()
	check(syscall.Flock(int(gate.Fd()), syscall.LOCK_EX))
	fleet := l.command("muster", "run", "-c", "local", "-i", "fleet.ini", "fleet.yml")
	var children []byte
	all := race(1, func() {
		check(fleet.Start())
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if arrived, _ := os.ReadFile(l.path("arrived")); len(arrived) == hosts {
				children, _ = l.command("pgrep", "-c", "-P", strconv.Itoa(fleet.Process.Pid), "-x", "muster").Output()
				break
			}
		}
		check(errors.Join(gate.Close(), fleet.Wait()))
	})[0]
	if children == nil {
		check(errors.New("the hosts were never all in the plugin at once"))
	}
	row("1,000 hosts in an action at once", "%s plugin process, %s", bytes.TrimSpace(children), all)
}

func largePlan(l *lab) {
	l.writeWorkload(2000)
	l.write("fleet.ini", "[web]\nweb[1:4000]\n[db]\ndb[1:1000]\n")
	took := race(5,
		func() { output(l.command("muster", "plan", "-i", "fleet.ini", "site.yml")) },
		func() { output(l.ansible("-i", "fleet.ini", "site.yml", "--list-tasks", "--list-hosts")) })
	row("muster plan", "%s", took[0])
	row(l.ansibleVersion(), "%s", took[1])
	row("ratio", "%.0fx", took[1].over(took[0]))
}
