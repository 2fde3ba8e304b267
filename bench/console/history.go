package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const account, password = "bench", "only for this run"

// The tasks call no node, so that the hosts need not exist. One in 250 fails at the end.
const (
	playStart = "- hosts: all\n  gather_facts: false\n  tasks:\n"
	// reportTask logs three lines for each host.
	reportTask = "    - {name: Report %d, debug: {msg: '{{ inventory_hostname }} is well'}}\n"
	playEnd    = `
    - name: Check the disks
      fail: {msg: "{{ inventory_hostname }}: {{ 'no space left' if inventory_hostname[-3] < '7' else 'the disk is read-only' }}"}
      when: inventory_hostname[4:] | int % 250 == 17
`
)

func createAccount(r *rig.Rig) error {
	create := r.Command(r.Dir+"/muster", "user", "create", account, "--password-file", "-")
	create.Stdin = strings.NewReader(password)
	return create.Run()
}

func rollOut(r *rig.Rig, hosts, lines int) (id string, err error) {
	play := playStart
	for i := 0; 3*i*hosts < lines; i++ {
		play += fmt.Sprintf(reportTask, i+1)
	}
	for name, content := range map[string]string{
		"site.yml": play + playEnd, "hosts": fmt.Sprintf("web-[00001:%05d] ansible_connection=local\n", hosts),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.Dir, "project", name), []byte(content), 0o644))
	}
	if err != nil {
		return "", err
	}
	began := time.Now()
	id, err = r.Muster("rollout", "start", "site.yml", "-i", "hosts", "--waves", "1%,9%,30%,100%", "--max-failures",
		"5%")
	if err != nil {
		return "", err
	}
	log, err := r.Muster("rollout", "logs", "-f", id)
	logged := strings.Count(log, "\n")
	rig.Row("the rollout", "%d hosts and %d lines of log, in %.0f s", hosts, logged, time.Since(began).Seconds())
	if err == nil && logged < lines {
		err = errors.New("the log is too short")
	}
	return id, err
}
