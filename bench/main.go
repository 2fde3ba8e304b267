// Command bench measures muster beside its peers, in one run, and prints ratios.
//
//	go run ./bench [NAME...]
//
// With no name it runs the local workload. docs/performance.md gives the method.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
)

type benchmark struct {
	name, summary string
	run           func(*lab)
}

func benchmarks() []benchmark {
	return []benchmark{
		{"local", "200 converged tasks on this machine, beside ansible-playbook", localWorkload},
		{"ssh", "20 hosts x 50 converged tasks over ssh, beside ansible-playbook and the logins alone", sshWorkload},
		{"stack", "a converged run of examples/webstack in a throwaway root, beside ansible-playbook", webStack},
		{"hardening", "a converged hardening role in a throwaway root, beside ansible-playbook", hardeningRole},
		{"facts", "gathering facts on this machine, beside ansible-playbook", factGathering},
		{"latency", "round trips to one host that is 50 ms away", farHost},
		{"echo", "a converged file task, beside a bare gRPC echo over the same pipes", besideEcho},
		{"start", "from starting muster to the end of its first task", firstTask},
		{"executor", "the executor's size and memory, and both sides' while copying 1 GB", executorFootprint},
		{"masker", "the masker's throughput, beside strings.NewReplacer", maskerThroughput},
		{"mask", "muster mask on 100 MB with 10,000 secrets, beside grep -Ff", maskCommand},
		{"secrets", "a run with 1,000 secrets, beside one with none", secretsOverhead},
		{"vaults", "a project with 1,000 inline vault values, until its first task and until its end", inlineVaults},
		{"plugin", "a plugin action beside the module that it calls, and on 1,000 hosts", pluginOverhead},
		{"bridged", "200 tasks of a Python module, beside ansible-playbook and Mitogen", bridgedModules},
		{"action", "200 tasks of a Python action that calls a native module, beside ansible-playbook", pythonAction},
		{"plan", "muster plan on 2,000 tasks and 5,000 hosts, beside ansible-playbook --list-tasks", largePlan},
		{
			"hostvars",
			"a template that loops over the hostvars of 1,000 hosts, beside ansible-playbook",
			hostvarsTemplate,
		},
		{"inventory", "loading 10,000 hosts, beside ansible-playbook", largeInventory},
		{"earlier", "this build beside the one in the directory $MUSTER_EARLIER", besideEarlier},
		{"growth", "time and memory at ten times the hosts, and at ten times the tasks", growth},
	}
}

func main() {
	names := os.Args[1:]
	if slices.Equal(names, []string{echoCommand}) {
		serveEcho()
	}
	if len(names) == 0 {
		names = []string{"local"}
	}
	var chosen []benchmark
	for _, name := range names {
		i := slices.IndexFunc(benchmarks(), func(b benchmark) bool { return b.name == name })
		if i < 0 {
			fmt.Fprintln(os.Stderr, "usage: go run ./bench [NAME...]")
			for _, b := range benchmarks() {
				fmt.Fprintf(os.Stderr, "  %-9s %s\n", b.name, b.summary)
			}
			os.Exit(2)
		}
		chosen = append(chosen, benchmarks()[i])
	}
	if err := runAll(chosen); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", strings.TrimSpace(err.Error()))
		os.Exit(1)
	}
}

func runAll(chosen []benchmark) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	root, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	defer func() {
		fault := recover()
		if failed, ok := fault.(failure); ok {
			err = failed.error
		} else if fault != nil {
			panic(fault)
		}
	}()
	l := &lab{ctx: ctx, bin: root, dir: "."}
	l.build()
	fmt.Printf("%s/%s, %d cores, %s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, b := range chosen {
		fmt.Printf("\n%s: %s\n", b.name, b.summary)
		l.dir = root + "/" + b.name
		check(os.MkdirAll(l.dir, 0o755))
		b.run(l)
	}
	return nil
}
