package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const patience = 10 * time.Minute

// rig is a server and its executors, in a temporary directory.
type rig struct {
	ctx              context.Context
	dir              string
	env              []string
	address, metrics string
	server           *exec.Cmd
	executors, all   []*exec.Cmd
}

func newRig(ctx context.Context) (r *rig, err error) {
	r = &rig{ctx: ctx, env: os.Environ(), address: "127.0.0.1:0", metrics: "127.0.0.1:0"}
	if r.dir, err = os.MkdirTemp("", "bench-fleet-"); err != nil {
		return r, err
	}
	err = os.Chmod(r.dir, 0o755) // The project runs as another user.
	for name, content := range map[string]string{"project/site.yml": playbook, "project/app.conf.j2": "port = {{ 8 * 10 }}\n", "node/app.conf": "port = 80\n"} {
		path := filepath.Join(r.dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	build := exec.CommandContext(ctx, "go", "build", "-tags", "grpcnotrace", "-o", r.dir, "./controlplane/cmd/muster")
	build.Stderr = os.Stderr
	if err := errors.Join(err, build.Run()); err != nil {
		return r, err
	}
	return r, r.startServer()
}

func (r *rig) close() {
	for _, cmd := range r.all {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(r.dir)
}

func (r *rig) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = r.dir+"/project", r.env, os.Stderr
	return cmd
}

func (r *rig) start(cmd *exec.Cmd) error {
	err := cmd.Start()
	if err == nil {
		r.all = append(r.all, cmd)
	}
	return err
}

func (r *rig) muster(args ...string) (string, error) {
	output, err := r.command(r.dir+"/muster", args...).Output()
	return strings.TrimSpace(string(output)), err
}

// startServer takes free ports the first time, and the same ones after.
func (r *rig) startServer() error {
	log, err := os.Create(r.dir + "/server.log")
	if err != nil {
		return err
	}
	defer log.Close()
	r.server = r.command(r.dir+"/muster", "server", "--data", r.dir+"/data", "--work-dir", r.dir, "--listen", r.address, "--metrics-listen", r.metrics)
	r.server.Stdout, r.server.Stderr = log, log
	if err := r.start(r.server); err != nil {
		return err
	}
	return r.await(func() bool {
		text, _ := os.ReadFile(log.Name())
		bound := regexp.MustCompile(`address=(\S+) metrics=(\S+) `).FindStringSubmatch(string(text))
		if bound != nil {
			r.address, r.metrics = bound[1], bound[2]
			r.env = append(append(r.env, "MUSTER_SERVER="+r.address), regexp.MustCompile(`MUSTER_TOKEN=\S+`).FindAllString(string(text), 1)...)
		}
		return bound != nil
	})
}

func (r *rig) startExecutors(group, prefix string, count int) error {
	self, selfErr := os.Executable()
	token, err := r.muster("node", "token", "--group", group, "--uses", strconv.Itoa(count))
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	cmd := r.command(self, "-host", prefix, "-nodes", strconv.Itoa(count))
	cmd.Env = append(cmd.Environ(), "MUSTER_JOIN_TOKEN="+token)
	r.executors = append(r.executors, cmd)
	return r.start(cmd)
}

func (r *rig) await(holds func() bool) error {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Second) {
		if r.ctx.Err() != nil || time.Now().After(deadline) {
			log, _ := os.ReadFile(r.dir + "/server.log")
			return fmt.Errorf("gave up waiting; the server's log ends:\n%s", log[max(0, len(log)-2000):])
		}
	}
	return nil
}

func (r *rig) awaitConnected(nodes int) error {
	return r.await(func() bool { return r.metric("muster_nodes_connected") >= nodes })
}

// metric is 0 while the server does not answer.
func (r *rig) metric(series string) int {
	response, err := http.Get("http://" + r.metrics + "/metrics")
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return int(numberAfter(string(text), "\n"+series+" "))
}
