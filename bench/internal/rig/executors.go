package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/agent"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/mask"
)

const joinsAtOnce = 8

// Main parses the flags and runs a benchmark, unless this process is one that a rig has started for its executors.
func Main(name string, measure func(context.Context) error) {
	host := flag.String("host", "", "used by the benchmark itself: run executors whose names begin so")
	count := flag.Int("host-count", 0, "used by the benchmark itself: how many")
	process := flag.Int("host-number", 0, "used by the benchmark itself: which of those processes this is")
	flag.Parse()
	if *host != "" {
		measure = func(ctx context.Context) error { return hostExecutors(ctx, *host, *count, newDialer(*process)) }
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measure(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, err)
		os.Exit(1)
	}
}

// hostExecutors runs many nodes in this process. Each has its own key, stream and executor.
func hostExecutors(ctx context.Context, prefix string, count int, dial dialFunc) error {
	all := modules.All()
	joining := make(chan struct{}, joinsAtOnce)
	nodes, ctx := errgroup.WithContext(ctx)
	for i := range count {
		joining <- struct{}{}
		nodes.Go(func() error {
			name := fmt.Sprint(prefix, i)
			node := agent.Agent{
				Dir:     filepath.Join("..", "identities", name),
				Servers: []string{os.Getenv("MUSTER_SERVER")},
				Dial:    dial,
			}
			err := node.Join(ctx, name, os.Getenv("MUSTER_JOIN_TOKEN"))
			<-joining
			if err != nil {
				return err
			}
			return node.Run(ctx, executor.New(all, mask.NewSet()))
		})
	}
	return nodes.Wait()
}
