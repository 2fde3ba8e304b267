package module

import (
	"context"
	"path/filepath"
	"sync"
)

// Locks makes edits of one path take turns. The zero value is ready.
type Locks struct {
	mu sync.Mutex
	// held maps a resolved path to its holder.
	held map[string]*hold
	// lone took its path while nothing was held, so its links are followed only when a second call comes.
	lone *hold
}

type hold struct {
	// path is resolved once it is in held.
	path     string
	released chan struct{}
}

// resolve gives a file one name, whatever links lead to it.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	} else if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	return absolute(path)
}

func (l *Locks) acquire(ctx context.Context, path string) (*hold, error) {
	h := &hold{path: path, released: make(chan struct{})}
	if l.takeAlone(h) {
		return h, nil
	}
	for h.path = resolve(path); ; {
		rival := l.take(h)
		if rival == nil {
			return h, nil
		}
		select {
		case <-rival.released:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (l *Locks) takeAlone(h *hold) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lone == nil && len(l.held) == 0 {
		l.lone = h
	}
	return l.lone == h
}

// take returns the holder that h must wait for, if there is one.
func (l *Locks) take(h *hold) (rival *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[string]*hold{}
	}
	for l.lone != nil {
		lone, path := l.lone, l.lone.path
		l.mu.Unlock() // A slow file system must not hold up releases.
		path = resolve(path)
		l.mu.Lock()
		if l.lone == lone {
			lone.path, l.held[path], l.lone = path, lone, nil
		}
	}
	rival = l.held[h.path]
	if rival == nil {
		l.held[h.path] = h
	}
	return rival
}

func (l *Locks) release(h *hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lone == h {
		l.lone = nil
	} else {
		delete(l.held, h.path)
	}
	close(h.released)
}
