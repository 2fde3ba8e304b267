package main

import (
	"errors"
	"os"
	"path/filepath"
)

// besideEarlier shows what a change has cost. The two builds take turns, so both meet the same noise.
func besideEarlier(l *lab) {
	dir := os.Getenv("MUSTER_EARLIER")
	if dir == "" {
		check(errors.New("set MUSTER_EARLIER to a directory that holds another build of muster and muster-executor"))
	}
	earlier := filepath.Join(must(filepath.Abs(dir)), "muster")
	compare := func(label string, rounds int, args ...string) {
		runWith := func(program string) func() {
			return func() { output(l.command(program, append([]string{"run"}, args...)...)) }
		}
		race(1, runWith("muster"), runWith(earlier)) // This converges the hosts, and uploads both executors.
		raced := race(rounds, runWith("muster"), runWith(earlier))
		row(label, "%.4f s against %.4f s, or %.2fx", raced[0].median().Seconds(), raced[1].median().Seconds(),
			raced[0].over(raced[1]))
	}

	l.writeWorkload(200)
	l.write("one.yml", "- {hosts: all, gather_facts: false, tasks: [ping: ]}\n")
	compare("a run of one task", 101, "-i", "local.ini", "one.yml")
	compare("200 converged local tasks", 51, "-i", "local.ini", "site.yml")

	l.writeWorkload(50)
	port, stop := l.startSSHD()
	defer stop()
	l.writeSSHInventory(port)
	compare("20 SSH hosts x 50 converged tasks", 9, "-i", "ssh.ini", "site.yml")
}
