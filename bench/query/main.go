// Command query measures how long `muster node list` takes to search a fleet by its facts.
// Run it on Linux, from the repository's root:
//
//	go run ./bench/query [-nodes 10000] [-facts 16384]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/bench/internal/rig"
)

const repeats = 9

func main() {
	nodes := flag.Int("nodes", 10_000, "how many nodes the server has")
	facts := flag.Int("facts", 16<<10, "the least number of bytes in each node's facts")
	rig.Main("query", func(ctx context.Context) error { return measure(ctx, *nodes, *facts) })
}

// search is a query, and which nodes it must find.
type search struct {
	label, query string
	finds        func(node int) bool
}

func measure(ctx context.Context, nodes, factBytes int) error {
	r, err := rig.New(ctx)
	if err != nil {
		return err
	}
	defer r.Close()
	size, err := populate(ctx, r, nodes, factBytes)
	if err != nil {
		return err
	}
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%s/%s, %d cores, %s, load average %.4s\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(),
		runtime.Version(), load)
	rig.Row("the fleet", "%d nodes, each with %d bytes of facts", nodes, size)
	for _, s := range []search{
		{"a label, for comparison", "rack=r1", func(node int) bool { return node%racks == 1 }},
		{"a fact (target: 0.5 s)", "kernel=" + kernel(7), func(node int) bool { return node%kernels == 7 }},
		{"an address, within a fact", "default_ipv4.address=" + address(1), func(node int) bool { return node == 1 }},
		{"a fact that all have", "system=Linux", func(int) bool { return true }},
		{"a fact that none has", "docker.version=27", func(int) bool { return false }},
		{"a large fact, with a value that none has", "services.unit7.state=crashed", func(int) bool { return false }},
		{"a large fact, with a value that all have", "services.unit7.state=running", func(int) bool { return true }},
		{"a word that all have", "Linux", func(int) bool { return true }},
		{"a word, in any fact", address(1), func(node int) bool { return node == 1 }},
	} {
		if err := s.measure(r, nodes); err != nil {
			return fmt.Errorf("%s: %w", s.query, err)
		}
	}
	return nil
}

// measure times the whole command, from the start of its process.
func (s search) measure(r *rig.Rig, nodes int) error {
	want := 0
	for node := range nodes {
		if s.finds(node) {
			want++
		}
	}
	var times []time.Duration
	before := r.CPU().Server
	for range repeats {
		began := time.Now()
		table, err := r.Muster("node", "list", s.query)
		times = append(times, time.Since(began))
		if err != nil {
			return err
		}
		if found := strings.Count(table, "\n"); found != want {
			return fmt.Errorf("it found %d nodes, and not %d", found, want)
		}
	}
	slices.Sort(times)
	rig.Row(s.label, "%d found; median %d ms, slowest %d ms; the server's processor time %.0f ms", want,
		times[repeats/2].Milliseconds(), times[repeats-1].Milliseconds(), (r.CPU().Server-before)*1000/repeats)
	return nil
}
