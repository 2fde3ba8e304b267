package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/agent"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/mask"
)

const joinsAtOnce = 8

// hostExecutors runs many nodes in this process. Each has its own key, stream and executor.
func hostExecutors(ctx context.Context, prefix string, count int) error {
	all, joining := modules.All(), make(chan struct{}, joinsAtOnce)
	nodes, ctx := errgroup.WithContext(ctx)
	for i := range count {
		joining <- struct{}{}
		nodes.Go(func() error {
			name := fmt.Sprint(prefix, i)
			node := agent.Agent{Dir: filepath.Join("..", "identities", name), Servers: []string{os.Getenv("MUSTER_SERVER")}}
			err := node.Join(ctx, name, os.Getenv("MUSTER_JOIN_TOKEN"))
			if <-joining; err != nil {
				return err
			}
			return node.Run(ctx, executor.New(all, mask.NewSet()))
		})
	}
	return nodes.Wait()
}
