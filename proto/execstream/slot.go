package execstream

import (
	"context"
	"sync"
)

// Slot holds one client that many calls share: opened by the first, and again
// after it has broken. The zero value is ready.
type Slot struct {
	mu     sync.Mutex
	client *Client
	// opening is the attempt under way, if any.
	opening *attempt
}

type attempt struct {
	done chan struct{}
	err  error
}

// Get returns the slot's client. Callers that arrive during an attempt to open
// it share that attempt, and its failure.
func (s *Slot) Get(ctx context.Context, open func() (*Client, error)) (*Client, error) {
	s.mu.Lock()
	if client := s.client; client != nil && !client.Broken() {
		s.mu.Unlock()
		return client, nil
	}
	if other := s.opening; other != nil {
		s.mu.Unlock()
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if other.err != nil {
			return nil, other.err
		}
		return s.Get(ctx, open)
	}
	mine := &attempt{done: make(chan struct{})}
	s.opening = mine
	s.mu.Unlock()

	client, err := open()
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() == nil { // One caller's cancellation is not the others' failure.
		mine.err = err
	}
	s.client, s.opening = client, nil
	close(mine.done)
	return client, err
}

// Close closes the client, if there is one. The next Get opens another.
func (s *Slot) Close() {
	s.mu.Lock()
	client := s.client
	s.client = nil
	s.mu.Unlock()
	if client != nil {
		client.Close()
	}
}
