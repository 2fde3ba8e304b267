// Command fleet measures one server with many enrolled executors, each on a
// mutual-TLS stream of its own. Run it on Linux, from the repository's root:
//
//	go run ./bench/fleet [-nodes 10000]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const tasks = 10

// Converged tasks that start no process, so that the figure is not that of 10,000 nodes sharing two cores.
const playbook = `
- hosts: "{{ group }}"
  gather_facts: false
  tasks:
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

func main() {
	nodes := flag.Int("nodes", 10_000, "how many executors to enrol")
	host := flag.String("host", "", "used by the benchmark itself: run executors whose names begin so")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *host != "" {
		err = hostExecutors(ctx, *host, *nodes)
	} else {
		err = measure(ctx, *nodes)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "fleet:", err)
		os.Exit(1)
	}
}

func row(label, format string, args ...any) {
	fmt.Printf("  %-34s %s\n", label, fmt.Sprintf(format, args...))
}

func measure(ctx context.Context, nodes int) error {
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%s/%s, %d cores, %s, load average %.4s before the start\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), load)
	r, err := newRig(ctx)
	defer r.close()
	if err != nil {
		return err
	}
	for _, step := range []func(*rig, int) error{enrol, rollOut, restart} {
		if err := step(r, nodes); err != nil {
			return err
		}
	}
	return nil
}

func enrol(r *rig, nodes int) error {
	const perProcess = 2500
	began := time.Now()
	for first := 0; first < nodes; first += perProcess {
		if err := r.startExecutors("web", fmt.Sprintf("web%d-", first/perProcess), min(perProcess, nodes-first)); err != nil {
			return err
		}
	}
	err := r.awaitConnected(nodes)
	row("enrol and connect", "%d executors in %.1f s", nodes, time.Since(began).Seconds())
	row("server memory, idle", "%d MB", peakMegabytes(r.server.Process.Pid))
	return err
}

// rollOut runs beside a node that has stopped in the middle of another rollout, and a log reader that never reads.
func rollOut(r *rig, nodes int) error {
	start := func(group string) (string, error) {
		return r.muster("rollout", "start", "site.yml", "-e", "group="+group, "-e", "dir="+r.dir+"/node")
	}
	if err := r.startExecutors("stalled", "stalled-", 1); err != nil {
		return err
	}
	stalled := r.executors[len(r.executors)-1].Process
	if err := r.awaitConnected(nodes + 1); err != nil {
		return err
	}
	_ = stalled.Signal(syscall.SIGSTOP)
	defer stalled.Kill() //nolint:errcheck // It is not needed any more, however it ends.
	if _, err := start("stalled"); err != nil {
		return err
	}
	before, began := r.cpu(), time.Now()
	id, err := start("web")
	if err != nil {
		return err
	}
	reader := r.command(r.dir+"/muster", "rollout", "logs", "-f", id)
	if _, err := reader.StdoutPipe(); err != nil {
		return err
	} else if err := r.start(reader); err != nil {
		return err
	}
	workerPeak := 0
	if err := r.await(func() bool {
		workerPeak = max(workerPeak, r.workerMegabytes())
		return r.metric(`muster_rollouts_finished_total{state="succeeded"}`)+r.metric(`muster_rollouts_finished_total{state="failed"}`) > 0
	}); err != nil {
		return err
	}
	elapsed, after := time.Since(began).Seconds(), r.cpu()
	if results := r.metric(`muster_task_results_total{status="ok"}`); results != tasks*nodes {
		shown, _ := r.muster("rollout", "show", id)
		return fmt.Errorf("%d results were ok, not %d:\n%.2000s", results, tasks*nodes, strings.TrimSpace(shown))
	}
	row("rollout of 10 tasks", "%.1f s, %.0f results a second (target: 60 s for 10,000)", elapsed, float64(tasks*nodes)/elapsed)
	row("  processor time", "server %.1f s, worker %.1f s, executors %.1f s", after.server-before.server, after.workers-before.workers, after.executors-before.executors)
	row("server memory, peak", "%d MB, and its worker %d MB (target: 1,500 MB)", peakMegabytes(r.server.Process.Pid), workerPeak)
	return nil
}

func restart(r *rig, nodes int) error {
	_ = r.server.Process.Kill()
	_ = r.server.Wait()
	began := time.Now()
	if err := r.startServer(); err != nil {
		return err
	}
	err := r.awaitConnected(nodes)
	row("all reconnected after SIGKILL", "%.1f s (target: 60 s), with the server at %d MB", time.Since(began).Seconds(), peakMegabytes(r.server.Process.Pid))
	return err
}
