package module

import (
	"context"
	"sync"
)

// Locks makes edits of one path take turns. The zero value is ready.
type Locks struct {
	mu sync.Mutex
	// held maps a path to a channel that closes on its release.
	held map[string]chan struct{}
}

func (l *Locks) acquire(ctx context.Context, path string) error {
	for {
		released := l.try(path)
		if released == nil {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *Locks) try(path string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if released, busy := l.held[path]; busy {
		return released
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[path] = make(chan struct{})
	return nil
}

func (l *Locks) release(path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.held[path])
	delete(l.held, path)
}
