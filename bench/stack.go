package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func webStack(l *lab) { convergedInRoot(l, "examples/webstack") }

func hardeningRole(l *lab) { convergedInRoot(l, "bench/hardening") }

// convergedInRoot converges a project of this repository in a throwaway Debian root, and times both tools there.
func convergedInRoot(l *lab, project string) {
	where := l.command("go", "list", "-m", "-f", "{{.Dir}}")
	where.Dir = ""
	repository := strings.TrimSpace(output(where))
	project = filepath.Join(repository, project)
	ansible := must(filepath.EvalSymlinks(l.ansible().Path))
	prefix := filepath.Dir(filepath.Dir(ansible))
	if prefix == "/usr" {
		check(
			fmt.Errorf("%s cannot be bound into the root; use an Ansible from conda or a virtual environment", ansible))
	}
	bin := l.path("bin")
	root := l.command(repository+"/examples/webstack/in-root", must(os.UserCacheDir())+"/muster/bookworm",
		l.path("root"), project, bin, prefix, "--", "sh")
	check(os.MkdirAll(bin, 0o755))
	for _, name := range []string{"/muster", "/muster-executor"} {
		check(os.Link(l.bin+name, bin+name))
	}
	root.Stderr = os.Stderr
	input := must(root.StdinPipe())
	lines := bufio.NewScanner(must(root.StdoutPipe()))
	check(root.Start())
	defer func() {
		input.Close()
		_ = root.Wait() // Each command's status has been checked.
	}()
	run := func(command, expected string) {
		fmt.Fprintf(input, "%s </dev/null 2>&1; echo \"status: $?\"\n", command)
		var printed strings.Builder
		for lines.Scan() && !strings.HasPrefix(lines.Text(), "status: ") {
			printed.WriteString(lines.Text() + "\n")
		}
		if lines.Text() != "status: 0" || !strings.Contains(printed.String(), expected) {
			check(fmt.Errorf("%s failed, or did not print %q:\n%s", command, expected, &printed))
		}
	}
	arguments := fmt.Sprintf(" -i node, -c local -e ansible_python_interpreter=/usr/bin/python3 '%s/site.yml'", project)
	ours := "'" + bin + "/muster' run" + arguments
	theirs := "ANSIBLE_PIPELINING=1 '" + ansible + "'" + arguments
	run("apt-get update -q", "")
	run(ours, "failed=0")
	run(theirs, "changed=0") // It fills Python's caches.
	slow := race(1, func() { run(theirs, "changed=0") })[0]
	fast := race(9, func() { run(ours, "changed=0") })[0]
	row(l.ansibleVersion(), "%s", slow)
	row("muster", "%s", fast)
	row("ratio", "%.0fx", slow.over(fast))
}

// factGathering times a whole play that only gathers facts, and the same play without that.
func factGathering(l *lab) {
	l.write("ansible.cfg", "[connection]\npipelining = true\n")
	l.write("local.ini", "localhost ansible_connection=local\n")
	l.write("facts.yml", "- hosts: all\n  tasks: [assert: {that: ansible_facts.memtotal_mb > 0}]\n")
	l.write("none.yml", "- hosts: all\n  gather_facts: false\n  tasks: [assert: {that: true}]\n")
	theirs := func(play string) func() { return func() { output(l.ansible("-i", "local.ini", play)) } }
	ours := func(play string) func() {
		return func() { output(l.command("muster", "run", "-i", "local.ini", play)) }
	}
	t := race(5, theirs("facts.yml"), ours("facts.yml"), theirs("none.yml"), ours("none.yml"))
	row(l.ansibleVersion(), "%s", t[0])
	row("muster", "%s", t[1])
	row("ratio", "%.0fx", t[0].over(t[1]))
	row("ratio beyond a play without facts", "%.0fx",
		float64(t[0].median()-t[2].median())/float64(t[1].median()-t[3].median()))
}
