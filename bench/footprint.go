package main

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
)

const megabyte = 1e6

// footprintPlay has a shell report on its parent, the executor, and on that one's, muster.
const footprintPlay = `
- hosts: all
  gather_facts: false
  tasks:
    - shell: grep VmRSS /proc/$PPID/status >start
    - {file: {path: site.yml, mode: "0644"}, loop: "{{ range(calls) }}"}
    - {copy: {content: "motd\n", dest: motd}, loop: "{{ range(calls) }}"}
    - {lineinfile: {path: motd, regexp: ^motd, line: motd}, loop: "{{ range(calls) }}"}
    - {command: {cmd: touch done, creates: done}, loop: "{{ range(calls) }}", register: kept}
    - {copy: {src: large, dest: copied}, when: calls == 0}
    - shell: |
        grep VmRSS /proc/$PPID/status >end
        grep VmHWM /proc/$PPID/status >peak
        grep VmHWM /proc/$(awk '/^PPid/ {print $2}' /proc/$PPID/status)/status >control
`

func executorFootprint(l *lab) {
	megabytes := func(name string) float64 {
		kibibytes := regexp.MustCompile(`\d+`).Find(must(os.ReadFile(l.path(name))))
		return must(strconv.ParseFloat(string(kibibytes), 64)) * 1024 / megabyte
	}
	row("binary, stripped", "%.1f MB", float64(must(os.Stat(filepath.Join(l.bin, "muster-executor"))).Size())/megabyte)
	l.write("site.yml", footprintPlay)
	output(l.command("muster", "run", "-i", "h,", "-c", "local", "site.yml", "-e", `{"calls": 5000}`))
	row("resident at start", "%.1f MB", megabytes("start"))
	row("resident after 20,000 calls", "%.1f MB", megabytes("end"))

	large := must(os.Create(l.path("large")))
	must(io.CopyN(large, rand.Reader, 1<<30))
	check(large.Close())
	took := race(1, func() {
		output(l.command("muster", "run", "-i", "h,", "-c", "local", "site.yml", "-e", `{"calls": 0}`))
	})[0]
	output(l.command("cmp", "large", "copied"))
	row("peak while copying 1 GiB", "executor %.1f MB, muster %.1f MB, in %s", megabytes("peak"), megabytes("control"),
		took)
	check(os.RemoveAll(l.dir))
}
