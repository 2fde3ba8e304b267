package mask

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// weakPasswords remembers what to warn of.
type weakPasswords struct {
	mu sync.Mutex
	// names has the empty name for those that came without one.
	names  map[string]bool
	values map[string]bool
}

func (w *weakPasswords) note(name, secret string) {
	secret = strings.TrimSpace(secret)
	if isMarker(secret) || longerThan(secret, shortestImplicit-1) && !IsOrdinary(secret) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.names == nil {
		w.names = map[string]bool{}
		w.values = map[string]bool{}
	}
	w.names[name] = true
	w.values[secret] = true
}

func (w *weakPasswords) has(secret string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.values[secret]
}

// Weak reports whether a weak or very short secret has been registered as a password.
// It returns, in order, the names that such secrets were given with [Set.AddNamed].
func (s *Set) Weak() (names []string, found bool) {
	s.expected.wait()
	s.mu.RLock() // AddAll may be at work.
	defer s.mu.RUnlock()
	s.weak.mu.Lock()
	defer s.weak.mu.Unlock()
	names = slices.Sorted(maps.Keys(s.weak.names))
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), len(s.weak.names) > 0
}

// WeakIn returns the weak passwords of four characters or more that text holds, even within a word, where none is masked.
func (s *Set) WeakIn(text string) (found []string) {
	if s.base != nil {
		return s.base.WeakIn(text)
	}
	s.weak.mu.Lock()
	defer s.weak.mu.Unlock()
	for secret := range s.weak.values {
		if longerThan(secret, shortestImplicit-1) && strings.Contains(text, secret) {
			found = append(found, secret)
		}
	}
	return found
}
