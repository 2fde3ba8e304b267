// Package vars gives variables their precedence. A scope is a stack of layers
// that are shared, never copied, so its cost does not grow with their size.
package vars

import (
	"slices"

	"github.com/musterfleet/muster/proto/value"
)

// Layer is one source of variables. A *value.Map is one, and may be nil.
type Layer interface {
	Get(name string) (value.Value, bool)
	Names() []string
}

// Funcs makes a [Layer] of two functions.
type Funcs struct {
	Lookup func(name string) (value.Value, bool)
	List   func() []string
}

// Get implements [Layer].
func (f Funcs) Get(name string) (value.Value, bool) { return f.Lookup(name) }

// Names implements [Layer].
func (f Funcs) Names() []string { return f.List() }

// Scope is what a template sees.
type Scope struct {
	// Layers go from the strongest to the weakest.
	Layers []Layer
	Rule   Rule
}

// Rule says what happens when two layers hold a map under one name.
type Rule bool

// The values of Ansible's hash_behaviour.
const (
	Replace Rule = false
	Merge   Rule = true
)

// Lookup returns a variable, unrendered.
func (s *Scope) Lookup(name string) (value.Value, bool) {
	for i, layer := range s.Layers {
		v, ok := layer.Get(name)
		if !ok {
			continue
		}
		if s.Rule == Merge && v.Kind() == value.KindMap {
			weaker := Scope{s.Layers[i+1:], Merge}
			if under, ok := weaker.Lookup(name); ok {
				return merge(under, v), true
			}
		}
		return v, true
	}
	return nil, false
}

// Names lists every variable once, those of the weakest layer first.
func (s *Scope) Names() []string {
	var names []string
	seen := map[string]bool{}
	for _, layer := range slices.Backward(s.Layers) {
		for _, name := range layer.Names() {
			if !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	return names
}

// Under returns s with a stronger layer on top.
func (s *Scope) Under(top Layer) *Scope {
	return &Scope{append([]Layer{top}, s.Layers...), s.Rule}
}

// Combine flattens maps, of which the last is the strongest. It changes none of them.
func (r Rule) Combine(maps ...*value.Map) *value.Map {
	var combined *value.Map
	owned := false
	for _, m := range maps {
		if combined.Len() == 0 {
			combined, owned = m, false
			continue
		}
		for _, e := range m.Entries() {
			if !owned {
				combined = combined.Clone()
				owned = true
			}
			if under, ok := combined.Lookup(e.Key); ok && r == Merge {
				e.Value = merge(under, e.Value)
			}
			combined.Put(e.Key, e.Value)
		}
	}
	return combined
}

func merge(weak, strong value.Value) value.Value {
	weakMap, weakOK := weak.(*value.Map)
	strongMap, strongOK := strong.(*value.Map)
	if weakOK && strongOK {
		return Merge.Combine(weakMap, strongMap)
	}
	return strong
}
