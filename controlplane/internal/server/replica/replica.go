// Package replica lets the servers that share a database find and trust each
// other. The database is the only authority: they agree on nothing among themselves.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/execstream"
)

const (
	beatInterval = time.Second
	// term is how long a replica stays listed without a word.
	term = 15 * time.Second
	// patience bounds each exchange with the database or a peer.
	patience = 5 * time.Second
)

// Config says who a replica is.
type Config struct {
	Store     *store.Store
	Authority *pki.Authority
	// Address is where the others reach it, and Owner tells it from one that claims the same.
	Address, Owner string
	Log            *slog.Logger
}

// Set is a replica's view of the others.
type Set struct {
	Config
	mu    sync.Mutex
	peers map[string]*peer
}

type peer struct {
	conn *grpc.ClientConn
	// unfollow is nil until [Set.Run] follows it.
	unfollow context.CancelFunc
}

// Join lists this replica, and finds the others.
func Join(ctx context.Context, config Config) (*Set, error) {
	s := &Set{Config: config, peers: map[string]*peer{}}
	return s, s.heartbeat(ctx)
}

// Peers returns a channel to each of the others.
func (s *Set) Peers() (all []*grpc.ClientConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(s.peers)) {
		all = append(all, s.peers[address].conn)
	}
	return all
}

// now is the database's clock, in milliseconds, so that replicas need not agree on the time.
const now = `CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)`

func (s *Set) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ours, err := store.Changed(s.Store.DB.ExecContext(ctx, `
		INSERT INTO replicas (address, owner, live_until) VALUES ($1, $2, `+now+` + $3)
		ON CONFLICT (address) DO UPDATE SET owner = excluded.owner, live_until = excluded.live_until
		WHERE replicas.owner = excluded.owner OR replicas.live_until < `+now, s.Address, s.Owner, term.Milliseconds()))
	if err != nil {
		return err
	} else if !ours {
		return fmt.Errorf(
			"another replica has the address %s; give each its own with --advertise, or wait %s if that one has gone",
			s.Address, term)
	}
	others, err := store.Select(ctx, s.Store.Reader, store.ScanValue[string],
		`SELECT address FROM replicas WHERE address <> $1 AND live_until > `+now, s.Address)
	if err != nil {
		return err
	}
	return s.updatePeers(others)
}

// updatePeers dials the replicas that are new, and lets go of those that are no longer listed or connected.
func (s *Set) updatePeers(addresses []string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for address, p := range s.peers {
		// After an outage, one may be heard from a moment later than this one.
		if !slices.Contains(addresses, address) && p.conn.GetState() != connectivity.Ready {
			p.close()
			delete(s.peers, address)
		}
	}
	for _, address := range addresses {
		if s.peers[address] != nil {
			continue
		}
		conn, dialErr := s.dial(address)
		if err = errors.Join(err, dialErr); dialErr == nil {
			s.peers[address] = &peer{conn: conn}
		}
	}
	return err
}

func (p *peer) close() {
	if p.unfollow != nil {
		p.unfollow()
	}
	_ = p.conn.Close() // It fails only if it is closed already.
}

func (s *Set) dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient(
		"passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(s.Authority.ReplicaTLS())),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(execstream.MaxFrameSize)),
		grpc.WithStaticStreamWindowSize(execstream.WindowSize),
		grpc.WithStaticConnWindowSize(8*execstream.WindowSize),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 2 * patience}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  200 * time.Millisecond,
				Multiplier: 1.5,
				MaxDelay:   2 * time.Second,
			},
			MinConnectTimeout: 2 * patience,
		}),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
}

// Run keeps this replica listed until ctx ends, and runs follow for each of the others while that one is.
func (s *Set) Run(ctx context.Context, follow func(context.Context, *grpc.ClientConn)) {
	var followers sync.WaitGroup
	defer followers.Wait()
	for failing, ticks := false, time.Tick(beatInterval); ctx.Err() == nil; {
		s.mu.Lock()
		for _, p := range s.peers {
			if p.unfollow == nil {
				var following context.Context
				following, p.unfollow = context.WithCancel(ctx)
				followers.Go(func() { follow(following, p.conn) })
			}
		}
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		switch err := s.heartbeat(ctx); {
		case err != nil && !failing && ctx.Err() == nil:
			failing = true
			s.Log.Error("the database does not answer, so rollouts wait", "error", err)
		case err == nil && failing:
			failing = false
			s.Log.Info("the database answers again")
		}
	}
}

// Leave takes this replica off the list, and closes its channels.
func (s *Set) Leave() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.peers {
		p.close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// A row that stays runs out by itself.
	_, _ = s.Store.DB.ExecContext(ctx, `DELETE FROM replicas WHERE address = $1 AND owner = $2 OR live_until < `+now,
		s.Address, s.Owner)
	return nil
}
