package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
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

// rig is a server in a temporary directory.
type rig struct {
	ctx      context.Context
	dir, url string
	env      []string
	server   *exec.Cmd
}

func newRig(ctx context.Context) (r *rig, err error) {
	r = &rig{ctx: ctx, env: os.Environ()}
	if r.dir, err = os.MkdirTemp("", "bench-console-"); err != nil {
		return r, err
	}
	build := exec.CommandContext(ctx, "go", "build", "-tags", "grpcnotrace", "-o", r.dir, "./controlplane/cmd/muster")
	build.Env, build.Stderr = append(build.Environ(), "CGO_ENABLED=0"), os.Stderr
	// The project runs as another user.
	if err := errors.Join(os.Chmod(r.dir, 0o755), os.Mkdir(r.dir+"/project", 0o755), build.Run()); err != nil {
		return r, err
	}
	if err := r.startServer(); err != nil {
		return r, err
	}
	create := r.command("user", "create", account, "--password-file", "-")
	create.Stdin = strings.NewReader(password)
	return r, create.Run()
}

func (r *rig) close() {
	if r.server != nil && r.server.Process != nil {
		_ = r.server.Process.Kill()
		_ = r.server.Wait()
	}
	_ = os.RemoveAll(r.dir)
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, r.dir+"/muster", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = r.dir+"/project", r.env, os.Stderr
	return cmd
}

func (r *rig) startServer() error {
	log, err := os.Create(r.dir + "/server.log")
	if err != nil {
		return err
	}
	defer log.Close()
	r.server = r.command("server", "--data", r.dir+"/data", "--work-dir", r.dir, "--listen", "127.0.0.1:0", "--metrics-listen", "")
	r.server.Stdout, r.server.Stderr = log, log
	if err := r.server.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		text, _ := os.ReadFile(log.Name())
		if found := regexp.MustCompile(`(?s)(MUSTER_TOKEN=\S+).*console=https://(\S+)\n`).FindStringSubmatch(string(text)); found != nil {
			r.url, r.env = "https://"+found[2], append(r.env, found[1], "MUSTER_SERVER="+found[2])
			return nil
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the server did not start:\n%s", text)
		}
	}
}

func (r *rig) rollOut(hosts, lines int) (id string, err error) {
	play := playStart
	for i := 0; 3*i*hosts < lines; i++ {
		play += fmt.Sprintf(reportTask, i+1)
	}
	for name, content := range map[string]string{"site.yml": play + playEnd, "hosts": fmt.Sprintf("web-[00001:%05d] ansible_connection=local\n", hosts)} {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.dir, "project", name), []byte(content), 0o644))
	}
	if err != nil {
		return "", err
	}
	began := time.Now()
	started, err := r.command("rollout", "start", "site.yml", "-i", "hosts", "--waves", "1%,9%,30%,100%", "--max-failures", "5%").Output()
	if err != nil {
		return "", err
	}
	id = strings.TrimSpace(string(started))
	log, err := r.command("rollout", "logs", "-f", id).Output()
	logged := strings.Count(string(log), "\n")
	if row("the rollout", "%d hosts and %d lines of log, in %.0f s", hosts, logged, time.Since(began).Seconds()); err == nil && logged < lines {
		err = errors.New("the log is too short")
	}
	return id, err
}
