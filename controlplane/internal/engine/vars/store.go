package vars

import (
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/proto/value"
)

// Tier is a rank of precedence among what a host learns during a run.
type Tier uint8

// The tiers, weakest first.
const (
	// Gathered holds facts from the node, under their injected names.
	Gathered Tier = iota
	// Included holds what include_vars read.
	Included
	// Set holds the values of set_fact and register.
	Set
	tierCount
)

// Store holds what one host has learnt. It is safe for concurrent use, and the
// zero value is empty.
type Store struct {
	parent *Store

	mu    sync.RWMutex
	tiers [tierCount]value.Map
	// facts is the ansible_facts variable. It is replaced, never changed.
	facts *value.Map
	// newFacts is set when they have changed since TakeNewFacts.
	newFacts bool
	// recalled, if set, gives the facts from before the run, which lie beneath all others.
	recalled func() *Store
	// merged is the ansible_facts variable with those beneath it, for as long as facts is mergedFrom.
	merged, mergedFrom *value.Map
}

// SetStoredFacts lays older facts beneath those that the run gathers. Load is called when they are first needed.
func (s *Store) SetStoredFacts(load func() *value.Map) {
	s.recalled = sync.OnceValue(func() *Store {
		older := &Store{}
		older.AddFacts(load())
		return older
	})
}

// FetchStoredFacts loads them ahead of their first use.
func (s *Store) FetchStoredFacts() { s.storedFacts() }

// storedFacts returns the facts from before the run, or nil.
func (s *Store) storedFacts() *Store {
	for s.parent != nil {
		s = s.parent
	}
	s.mu.RLock()
	recalled := s.recalled
	s.mu.RUnlock()
	if recalled == nil {
		return nil
	}
	return recalled()
}

// Overlay returns a store that reads through to s, and keeps its changes to itself.
func (s *Store) Overlay() *Store { return &Store{parent: s} }

// OnlyFacts returns a store with the facts of s, and none of the variables that tasks have set.
func (s *Store) OnlyFacts() *Store {
	s.mu.RLock()
	defer s.mu.RUnlock()
	facts := &Store{facts: s.facts, recalled: s.recalled}
	facts.tiers[Gathered].Update(&s.tiers[Gathered])
	return facts
}

// Put stores variables in a tier.
func (s *Store) Put(tier Tier, variables *value.Map, rule Rule) {
	if variables.Len() == 0 {
		return
	}
	for name, v := range variables.All() {
		if rule == Merge && tier == Included {
			if old, ok := s.get(tier, name); ok {
				v = merge(old, v)
			}
		}
		s.mu.Lock()
		s.tiers[tier].Set(name, v)
		s.mu.Unlock()
	}
}

// AddFacts stores facts under ansible_facts, and as variables of their own.
// It leaves out those that [Steering] lists.
func (s *Store) AddFacts(facts *value.Map) {
	if facts.Len() == 0 {
		return
	}
	namespaced := s.ownFacts().Clone()
	injected := value.NewMap(facts.Len())
	for name, v := range facts.All() {
		if isConnectionFact(name) {
			continue
		}
		injected.Set(name, v)
		namespaced.Set(FactKey(name), v)
	}
	s.Put(Gathered, injected, Replace)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.facts, s.newFacts = namespaced, true
}

// FactKey is the name that a fact has under ansible_facts.
func FactKey(name string) string {
	if name == "ansible_local" {
		return name
	}
	return strings.TrimPrefix(name, "ansible_")
}

// ConnectionFacts lists the facts that would steer muster itself. A node is not
// trusted to say how it is reached, or as whom.
func ConnectionFacts(facts *value.Map) (names []string) {
	for name := range facts.All() {
		if isConnectionFact(name) {
			names = append(names, name)
		}
	}
	return names
}

func isConnectionFact(name string) bool {
	name, ours := strings.CutPrefix(name, "ansible_")
	if !ours || strings.HasPrefix(name, "ssh_host_key_") && !strings.HasSuffix(name, "_checking") {
		return false
	}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return strings.HasSuffix(name, "_interpreter") ||
		slices.ContainsFunc([]string{
			"ssh_", "sshpass_", "private_key", "become", "sudo", "su_", "doas_", "remote_", "shell_",
			// A network interface, which is a fact, may be called docker_gwbridge.
			"docker_host", "docker_user", "docker_extra_", "docker_working_dir", "docker_privileged", "docker_timeout",
			"podman_", "kubectl_", "chroot_",
		}, hasPrefix) ||
		slices.Contains(
			[]string{
				"connection",
				"host",
				"port",
				"user",
				"password",
				"timeout",
				"host_key_checking",
				"facts",
				"async_dir",
			},
			name,
		)
}

// ClearFacts forgets what was gathered.
func (s *Store) ClearFacts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tiers[Gathered] = value.Map{}
	s.facts = &value.Map{}
	s.newFacts = true
	s.recalled = nil
}

// TakeNewFacts returns the facts as [Store.AddFacts] takes them, and whether they have changed since the last call.
func (s *Store) TakeNewFacts() (facts *value.Map, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed, s.newFacts = s.newFacts, false
	return s.tiers[Gathered].Clone(), changed
}

// Facts returns the ansible_facts variable.
func (s *Store) Facts() *value.Map {
	own := s.ownFacts()
	older := s.storedFacts().ownFacts()
	if own.Len() == 0 || older.Len() == 0 {
		return Replace.Combine(older, own)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mergedFrom != own {
		s.merged = Replace.Combine(older, own)
		s.mergedFrom = own
	}
	return s.merged
}

func (s *Store) ownFacts() *value.Map {
	for ; s != nil; s = s.parent {
		s.mu.RLock()
		facts := s.facts
		s.mu.RUnlock()
		if facts != nil {
			return facts
		}
	}
	return &value.Map{}
}

func (s *Store) get(tier Tier, name string) (value.Value, bool) {
	for ; s != nil; s = s.parent {
		s.mu.RLock()
		v, ok := s.tiers[tier].Get(name)
		s.mu.RUnlock()
		if ok {
			return v, true
		}
	}
	return nil, false
}

// Layer returns a live view of one tier.
func (s *Store) Layer(tier Tier) Layer { return tierView{s, tier} }

type tierView struct {
	store *Store
	tier  Tier
}

func (t tierView) Get(name string) (value.Value, bool) {
	v, ok := t.store.get(t.tier, name)
	// Every task asks how its host is reached, which no fact can say.
	if ok || t.tier != Gathered || isConnectionFact(name) {
		return v, ok
	}
	return t.store.storedFacts().get(Gathered, name)
}

func (t tierView) Names() (names []string) {
	if t.tier == Gathered {
		if older := t.store.storedFacts(); older != nil {
			names = older.Layer(Gathered).Names()
		}
	}
	for s := t.store; s != nil; s = s.parent {
		s.mu.RLock()
		names = append(s.tiers[t.tier].Names(), names...)
		s.mu.RUnlock()
	}
	return names
}
