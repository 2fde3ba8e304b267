package transport

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// loginsAtOnce stays under the ten at which sshd starts to drop connections.
const loginsAtOnce = 8

// gates paces the logins that each server sees. The zero value is ready.
type gates struct {
	mu       sync.Mutex
	byServer map[string]*semaphore.Weighted
}

// enter takes some of the [loginsAtOnce] places at each of the servers. Leave may be called more than once.
func (g *gates) enter(ctx context.Context, servers []string, places int64) (leave func(), err error) {
	var entered []*semaphore.Weighted
	leave = sync.OnceFunc(func() {
		for _, gate := range entered {
			gate.Release(places)
		}
	})
	// All take them in one order, so that no two wait for each other.
	for _, server := range slices.Compact(slices.Sorted(slices.Values(servers))) {
		gate := g.of(server)
		if gate.Acquire(ctx, places) != nil {
			leave()
			return nil, context.Cause(ctx)
		}
		entered = append(entered, gate)
	}
	return leave, nil
}

func (g *gates) of(server string) *semaphore.Weighted {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byServer == nil {
		g.byServer = map[string]*semaphore.Weighted{}
	}
	if g.byServer[server] == nil {
		g.byServer[server] = semaphore.NewWeighted(loginsAtOnce)
	}
	return g.byServer[server]
}
