// Command fleet measures one server with many enrolled executors, each on a
// mutual-TLS stream of its own. Run it on Linux, from the repository's root:
//
//	go run ./bench/fleet [-nodes 10000] [-parts idle,rate,reconnect,resume,echo] [-replicas 1] [-multiplexed]
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const (
	perProcess = 2500
	// restingTime lets the server give back what it needed for work.
	restingTime = 30 * time.Second
)

var (
	replicas = flag.Int("replicas", 1, "how many servers share the nodes; more than one need MUSTER_DATABASE")
	waves    = flag.String("waves", "", "the waves of the rollout whose rate is measured, in place of the default")
)

// allParts are the measurements, in the order in which they run.
var allParts = []string{"idle", "rate", "reconnect", "resume", "echo"}

func main() {
	nodes := flag.Int("nodes", 10_000, "how many executors to enrol")
	parts := flag.String("parts", strings.Join(allParts, ","), "which measurements to make")
	echoTo := flag.String("echo-to", "", "used by the benchmark itself: answer on streams to this address")
	rig.Main("fleet", func(ctx context.Context) error {
		if *echoTo != "" {
			return answerEchoes(ctx, *echoTo, *nodes)
		}
		return measure(ctx, *nodes, strings.Split(*parts, ","))
	})
}

func measure(ctx context.Context, nodes int, parts []string) error {
	for _, part := range parts {
		if !slices.Contains(allParts, part) {
			return fmt.Errorf("there is no part %q; -parts takes %s", part, strings.Join(allParts, ","))
		}
	}
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%s/%s, %d cores, %s, load average %.4s before the start\n", runtime.GOOS, runtime.GOARCH,
		runtime.NumCPU(), runtime.Version(), load)
	rate, err := exercise(ctx, nodes, parts)
	if err != nil || !slices.Contains(parts, "echo") {
		return err
	}
	floor, err := echoRate(ctx, nodes)
	if err != nil {
		return err
	}
	figure := fmt.Sprintf("%.0f a second", floor)
	if rate > 0 {
		figure += fmt.Sprintf("; a result costs %.1fx an echo", floor/rate)
	}
	rig.Row("a bare gRPC echo on as many", "%s", figure)
	return nil
}

// exercise runs the parts that need a server. The rate is 0 unless it is one of them.
func exercise(ctx context.Context, nodes int, parts []string) (rate float64, err error) {
	if slices.Equal(parts, []string{"echo"}) {
		return 0, nil
	}
	r, err := rig.New(ctx)
	if err != nil {
		return 0, err
	}
	defer r.Close()
	for range *replicas - 1 {
		if err := r.AddReplica(); err != nil {
			return 0, err
		}
	}
	empty, _ := r.ServerMegabytes()
	err = enrol(r, nodes)
	if err == nil && slices.Contains(parts, "idle") {
		idle(r, nodes, empty)
	}
	if err == nil && slices.Contains(parts, "rate") {
		rate, err = rollOut(r, nodes)
	}
	if err == nil && slices.Contains(parts, "reconnect") {
		err = restart(r, nodes)
		if slices.Contains(parts, "idle") {
			idle(r, nodes, empty)
		}
	}
	if err == nil && slices.Contains(parts, "resume") {
		err = resume(r, nodes)
	}
	if err == nil && *replicas > 1 {
		err = hop(r, nodes, *replicas)
	}
	return rate, err
}

func enrol(r *rig.Rig, nodes int) error {
	began := time.Now()
	for first := 0; first < nodes; first += perProcess {
		err := r.StartExecutors("web", fmt.Sprintf("web%d-", first/perProcess), min(perProcess, nodes-first))
		if err != nil {
			return err
		}
	}
	err := r.AwaitConnected(nodes)
	rig.Row("enrol and connect", "%d executors in %.1f s", nodes, time.Since(began).Seconds())
	return err
}

// idle waits for the server to come to rest. Empty is what it took without nodes.
func idle(r *rig.Rig, nodes, empty int) {
	time.Sleep(restingTime)
	now, peak := r.ServerMegabytes()
	rig.Row("server memory, idle", "%d MB, of which %d MB without nodes: %.1f KB a node; %d MB at its peak so far",
		now, empty, float64(now-empty)*1000/float64(nodes), peak)
	rig.Row("  of that", "stacks %d MB, heap %d MB, of which %d MB are live", r.Metric("go_memstats_stack_inuse_bytes")/1e6,
		r.Metric("go_memstats_heap_inuse_bytes")/1e6, r.Metric("go_memstats_heap_alloc_bytes")/1e6)
	if os.Getenv("MUSTER_PROFILE") != "" {
		_ = r.Server.Process.Signal(syscall.SIGUSR1)
		time.Sleep(time.Second)
	}
}

// rollOut runs beside a node that has stopped in the middle of another rollout, and a log reader that never reads.
func rollOut(r *rig.Rig, nodes int) (rate float64, err error) {
	start := func(group string) (string, error) {
		args := []string{"rollout", "start", "site.yml", "-e", "group=" + group, "-e", "dir=" + r.Dir + "/node"}
		if *waves != "" {
			args = append(args, "--waves", *waves)
		}
		return r.Muster(args...)
	}
	if err := r.StartExecutors("stalled", "stalled-", 1); err != nil {
		return 0, err
	}
	stalled := r.Executors[len(r.Executors)-1].Process
	if err := r.AwaitConnected(nodes + 1); err != nil {
		return 0, err
	}
	_ = stalled.Signal(syscall.SIGSTOP)
	defer stalled.Kill() //nolint:errcheck // It is not needed any more, however it ends.
	if _, err := start("stalled"); err != nil {
		return 0, err
	}
	before := r.CPU()
	began := time.Now()
	id, err := start("web")
	if err != nil {
		return 0, err
	}
	reader := r.Command(r.Dir+"/muster", "rollout", "logs", "-f", id)
	if _, err := reader.StdoutPipe(); err != nil {
		return 0, err
	} else if err := r.Start(reader); err != nil {
		return 0, err
	}
	endWatch := r.WatchWorkers()
	if err := r.Await(func() bool {
		return r.Metric(`muster_rollouts_finished_total{state="succeeded"}`,
			`muster_rollouts_finished_total{state="failed"}`) > 0
	}); err != nil {
		return 0, err
	}
	workers := endWatch()
	after := r.CPU()
	ended, err := finished(r, id)
	if err != nil {
		return 0, err
	}
	elapsed := ended.Sub(began).Seconds()
	if results := r.Metric(okResults); results != rig.Tasks*nodes {
		shown, _ := r.Muster("rollout", "show", id)
		return 0, fmt.Errorf("%d results were ok, not %d:\n%.2000s", results, rig.Tasks*nodes, strings.TrimSpace(shown))
	}
	rate = float64(rig.Tasks*nodes) / elapsed
	rig.Row("rollout of 10 tasks", "%.1f s, %.0f results a second", elapsed, rate)
	rig.Row("  processor time", "server %.1f s, worker %.1f s, executors %.1f s", after.Server-before.Server,
		workers.Seconds, after.Executors-before.Executors)
	_, peak := r.ServerMegabytes()
	rig.Row("server memory, peak", "%d MB, and its worker %d MB", peak, workers.Megabytes)
	return rate, nil
}

// finished asks the server when a rollout ended, since polling learns of it up to a second late.
func finished(r *rig.Rig, id string) (time.Time, error) {
	shown, err := r.Muster("rollout", "show", id, "--output", "json")
	var reply struct{ Rollout struct{ Finished time.Time } }
	if err = errors.Join(err, json.Unmarshal([]byte(shown), &reply)); err == nil && reply.Rollout.Finished.IsZero() {
		err = fmt.Errorf("the rollout has no time of ending: %.2000s", shown)
	}
	return reply.Rollout.Finished, err
}

func restart(r *rig.Rig, nodes int) error {
	r.KillServer()
	began := time.Now()
	if err := r.StartServer(); err != nil {
		return err
	}
	err := r.AwaitConnected(nodes)
	rig.Row("all reconnected after SIGKILL", "%.1f s, with the server at %d MB",
		time.Since(began).Seconds(), rig.PeakMegabytes(r.Server.Process.Pid))
	return err
}
