package value

import (
	"iter"
	"maps"
	"math"
	"slices"
)

// indexFrom is the size at which a hash index beats a scan of the entries.
const indexFrom = 12

// Map is an ordered map. Keys are usually [Text], but YAML allows others. The
// zero Map is empty and ready to use, and a nil *Map reads as empty.
type Map struct {
	entries []Entry
	names   map[string]int
	scalars map[Value]int
}

// Entry is one key and its value.
type Entry struct{ Key, Value Value }

// NewMap returns an empty map with room for capacity entries.
func NewMap(capacity int) *Map { return &Map{entries: make([]Entry, 0, capacity)} }

// Kind implements [Value].
func (*Map) Kind() Kind { return KindMap }

// Len returns the number of entries.
func (m *Map) Len() int { return len(m.Entries()) }

// Entries returns the entries in order. The slice is the map's own: do not change it.
func (m *Map) Entries() []Entry {
	if m == nil {
		return nil
	}
	return m.entries
}

// All yields the entries in order, with each key spelled by [String].
func (m *Map) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, e := range m.Entries() {
			if !yield(String(e.Key), e.Value) {
				return
			}
		}
	}
}

// Names returns the keys in order, spelled by [String].
func (m *Map) Names() []string {
	names := make([]string, m.Len())
	for i, e := range m.Entries() {
		names[i] = String(e.Key)
	}
	return names
}

// Get returns the value under a text key.
func (m *Map) Get(name string) (Value, bool) { return m.at(m.findName(name)) }

// Lookup returns the value under a key of any kind.
func (m *Map) Lookup(key Value) (Value, bool) { return m.at(m.find(key)) }

// Has reports whether a text key is present.
func (m *Map) Has(name string) bool { return m.findName(name) >= 0 }

// Text returns the value under name spelled by [String], or "" when it is absent or null.
func (m *Map) Text(name string) string {
	if v, _ := m.Get(name); !IsNull(v) {
		return String(v)
	}
	return ""
}

// Bool reports whether the value under name is present and [Truthy].
func (m *Map) Bool(name string) bool {
	v, _ := m.Get(name)
	return Truthy(v)
}

// Map returns the map under name, or nil.
func (m *Map) Map(name string) *Map {
	v, _ := m.Get(name)
	inner, _ := v.(*Map)
	return inner
}

// Set stores v under a text key and returns m. A key that is present keeps its place.
func (m *Map) Set(name string, v Value) *Map { return m.Put(Text(name), v) }

// Put is [Map.Set] for a key of any kind.
func (m *Map) Put(key, v Value) *Map {
	if i := m.find(key); i >= 0 {
		m.entries[i].Value = v
		return m
	}
	m.entries = append(m.entries, Entry{key, v})
	if m.names != nil {
		m.index(len(m.entries) - 1)
	} else {
		m.reindex()
	}
	return m
}

// Delete removes a text key.
func (m *Map) Delete(name string) { m.Remove(Text(name)) }

// Remove removes a key of any kind.
func (m *Map) Remove(key Value) {
	if i := m.find(key); i >= 0 {
		m.entries = slices.Delete(m.entries, i, i+1)
		m.reindex()
	}
}

// Update stores every entry of other and returns m.
func (m *Map) Update(other *Map) *Map {
	for _, e := range other.Entries() {
		m.Put(e.Key, e.Value)
	}
	return m
}

// Clone returns a shallow copy, which is never nil.
func (m *Map) Clone() *Map {
	if m == nil {
		return &Map{}
	}
	return &Map{slices.Clone(m.entries), maps.Clone(m.names), maps.Clone(m.scalars)}
}

func (m *Map) at(i int) (Value, bool) {
	if i < 0 {
		return nil, false
	}
	return m.entries[i].Value, true
}

func (m *Map) findName(name string) int {
	if m == nil {
		return -1
	}
	if m.names != nil {
		return position(m.names, name)
	}
	for i := range m.entries {
		key, ok := m.entries[i].Key.(Text)
		if !ok { // The usual key is spared a call.
			key, ok = AsText(m.entries[i].Key)
		}
		if ok && string(key) == name {
			return i
		}
	}
	return -1
}

func (m *Map) find(key Value) int {
	if name, ok := AsText(key); ok {
		return m.findName(string(name))
	}
	if scalar, ok := scalarKey(key); ok && m != nil && m.names != nil {
		return position(m.scalars, scalar)
	}
	return slices.IndexFunc(m.Entries(), func(e Entry) bool { return Equal(e.Key, key) })
}

func position[K comparable](index map[K]int, key K) int {
	if i, ok := index[key]; ok {
		return i
	}
	return -1
}

func (m *Map) reindex() {
	m.names, m.scalars = nil, nil
	if len(m.entries) < indexFrom {
		return
	}
	m.names = make(map[string]int, cap(m.entries))
	for i := range m.entries {
		m.index(i)
	}
}

func (m *Map) index(i int) {
	key := m.entries[i].Key
	if name, ok := AsText(key); ok {
		m.names[string(name)] = i
	} else if scalar, ok := scalarKey(key); ok {
		if m.scalars == nil {
			m.scalars = map[Value]int{}
		}
		m.scalars[scalar] = i
	}
}

// scalarKey gives equal numbers one comparable form.
func scalarKey(v Value) (Value, bool) {
	switch v := v.(type) {
	case Int, Null:
		return v, true
	case Bool:
		if v {
			return Int(1), true
		}
		return Int(0), true
	case Float:
		if f := float64(v); f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 {
			return Int(f), true
		}
		return v, true
	}
	return nil, false
}
