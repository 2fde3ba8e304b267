// Package rig runs a server and any number of enrolled executors, for the benchmarks that need one.
package rig

import (
	"context"
	"errors"
	"flag"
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

const patience = 20 * time.Minute

var binaries = flag.String("binaries", "",
	"measure the muster in this `directory`; the executors are still this tree's")

// Tasks is the length of the project's site.yml, which takes the variables group and dir.
const Tasks = 10

// Converged tasks that start no process, so that the figure is not that of 10,000 nodes sharing two cores.
const tasks = `
    - ping:
    - file: {path: "{{ dir }}", state: directory}
    - copy: {content: "port = 80\n", dest: "{{ dir }}/app.conf"}
    - lineinfile: {path: "{{ dir }}/app.conf", line: port = 80}
    - stat: {path: "{{ dir }}/app.conf", get_mime: false, get_attributes: false}
      register: conf
    - file: {path: "{{ dir }}/app.conf", state: file}
      when: conf.stat.exists
    - template: {src: app.conf.j2, dest: "{{ dir }}/app.conf"}
    - file: {path: "{{ dir }}/old-{{ inventory_hostname }}", state: absent}
    - slurp: {src: "{{ dir }}/app.conf"}
    - ping: {data: "{{ inventory_hostname }}"}
`

// Playbook is a play that runs the tasks of site.yml so many times.
func Playbook(rounds int) string {
	return "- hosts: '{{ group }}'\n  gather_facts: false\n  tasks:" + strings.Repeat(tasks, rounds)
}

// Rig is a server and its executors, in a temporary directory.
type Rig struct {
	ctx        context.Context
	Dir        string
	identities string
	env        []string
	// servers holds the replicas, of which the first is Server and takes the commands.
	servers        []*server
	Server         *exec.Cmd
	Executors, all []*exec.Cmd
}

type server struct {
	data, address, metrics string
	process                *exec.Cmd
}

func newServer(data string) *server {
	return &server{data: data, address: "127.0.0.1:0", metrics: "127.0.0.1:0"}
}

// New builds muster, unless -binaries names one, and starts its server.
func New(ctx context.Context) (r *Rig, err error) {
	r = &Rig{ctx: ctx, env: os.Environ()}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	r.Dir, err = os.MkdirTemp("", "bench-fleet-")
	if err != nil {
		return r, err
	}
	// Real nodes have disks of their own, and would not wait for each other's to store their keys.
	r.identities, err = os.MkdirTemp("/dev/shm", "bench-nodes-")
	if err != nil {
		return r, err
	}
	err = errors.Join(os.Symlink(r.identities, r.Dir+"/identities"), os.Chmod(r.Dir, 0o755)) // The project runs as another user.
	files := map[string]string{
		"project/site.yml":    Playbook(1),
		"project/app.conf.j2": "port = {{ 8 * 10 }}\n",
		"node/app.conf":       "port = 80\n",
	}
	for name, content := range files {
		path := filepath.Join(r.Dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	if err := errors.Join(err, r.installMuster()); err != nil {
		return r, err
	}
	r.servers = []*server{newServer(r.Dir + "/data")}
	return r, r.StartServer()
}

func (r *Rig) installMuster() error {
	if *binaries != "" {
		program, err := os.ReadFile(filepath.Join(*binaries, "muster"))
		if err != nil {
			return fmt.Errorf("-binaries: %w", err)
		}
		return os.WriteFile(filepath.Join(r.Dir, "muster"), program, 0o755)
	}
	tags := "grpcnotrace"
	if *multiplexed {
		tags += ",multiplexed"
	}
	build := exec.CommandContext(r.ctx, "go", "build", "-tags", tags, "-o", r.Dir, "./controlplane/cmd/muster")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	return build.Run()
}

// URL is the console's.
func (r *Rig) URL() string { return "https://" + r.servers[0].address }

// Row prints one figure.
func Row(label, format string, args ...any) {
	fmt.Printf("  %-34s %s\n", label, fmt.Sprintf(format, args...))
}

func (r *Rig) Close() {
	// A server writes its profile only when it stops by itself.
	if os.Getenv("MUSTER_PROFILE") != "" && r.Server != nil && r.Server.Process != nil {
		_ = r.Server.Process.Signal(os.Interrupt)
		_ = r.Server.Wait()
	}
	for _, cmd := range r.all {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(r.Dir)
	_ = os.RemoveAll(r.identities)
}

func (r *Rig) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, program, args...)
	cmd.Dir = r.Dir + "/project"
	cmd.Env = r.env
	cmd.Stderr = os.Stderr
	return cmd
}

func (r *Rig) Start(cmd *exec.Cmd) error {
	err := cmd.Start()
	if err == nil {
		r.all = append(r.all, cmd)
	}
	return err
}

func (r *Rig) Muster(args ...string) (string, error) {
	output, err := r.Command(r.Dir+"/muster", args...).Output()
	return strings.TrimSpace(string(output)), err
}

// StartServer takes free ports the first time, and the same ones after.
func (r *Rig) StartServer() error {
	first := r.servers[0]
	err := r.startServer(first)
	r.Server = first.process
	r.env = append(r.env, "MUSTER_SERVER="+first.address)
	return err
}

func (r *Rig) startServer(s *server) error {
	log, err := os.Create(s.data + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	s.process = r.Command(r.Dir+"/muster", "server", "--data", s.data, "--work-dir", r.Dir, "--listen", s.address,
		"--metrics-listen", s.metrics)
	s.process.Stdout = log
	s.process.Stderr = log
	if err := r.Start(s.process); err != nil {
		return err
	}
	return r.AwaitEvery(20*time.Millisecond, func() bool {
		text, _ := os.ReadFile(log.Name())
		bound := regexp.MustCompile(`address=(\S+) metrics=(\S+) `).FindStringSubmatch(string(text))
		if bound != nil {
			s.address = bound[1]
			s.metrics = bound[2]
			r.env = append(r.env, regexp.MustCompile(`MUSTER_TOKEN=\S+`).FindAllString(string(text), 1)...)
		}
		return bound != nil
	})
}

func (r *Rig) StartExecutors(group, prefix string, count int) error {
	self, selfErr := os.Executable()
	token, err := r.Muster("node", "token", "--group", group, "--uses", strconv.Itoa(count))
	if err := errors.Join(selfErr, err); err != nil {
		return err
	}
	number := len(r.Executors)
	cmd := r.Command(self, "-host", prefix, "-host-count", strconv.Itoa(count), "-host-number", strconv.Itoa(number),
		"-multiplexed="+strconv.FormatBool(*multiplexed))
	cmd.Env = append(cmd.Environ(), "MUSTER_JOIN_TOKEN="+token, "MUSTER_SERVER="+r.servers[number%len(r.servers)].address)
	r.Executors = append(r.Executors, cmd)
	return r.Start(cmd)
}

// KillServer ends the server with SIGKILL.
func (r *Rig) KillServer() {
	_ = r.Server.Process.Kill()
	_ = r.Server.Wait()
}

func (r *Rig) Await(holds func() bool) error { return r.AwaitEvery(time.Second, holds) }

// AwaitEvery is Await for a moment that must be caught more closely.
func (r *Rig) AwaitEvery(interval time.Duration, holds func() bool) error {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(interval) {
		if r.ctx.Err() != nil || time.Now().After(deadline) {
			log, _ := os.ReadFile(r.Dir + "/data.log")
			return fmt.Errorf("gave up waiting; the server's log ends:\n%s", log[max(0, len(log)-2000):])
		}
	}
	return nil
}

func (r *Rig) AwaitConnected(nodes int) error {
	return r.Await(func() bool { return r.Metric("muster_nodes_connected") >= nodes })
}

// Metric adds up series of one scrape of each replica. One that does not answer counts as 0.
func (r *Rig) Metric(series ...string) (sum int) {
	for _, s := range r.servers {
		text := s.scrape()
		for _, name := range series {
			sum += int(numberAfter(text, "\n"+name+" "))
		}
	}
	return sum
}

func (s *server) scrape() string {
	response, err := http.Get("http://" + s.metrics + "/metrics")
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}
