package python

import "slices"

// IntSet is a set of integers that lists them in the order Python's set would.
// That order is arbitrary but repeatable, so it ends up in people's files.
type IntSet struct {
	slots []*int64
	used  int
}

// NewIntSet is set(items).
func NewIntSet(items []int64) *IntSet {
	s := &IntSet{slots: make([]*int64, 8)}
	for _, n := range items {
		s.add(n)
	}
	return s
}

// Items is list(s).
func (s *IntSet) Items() []int64 {
	var items []int64
	for _, slot := range s.slots {
		if slot != nil {
			items = append(items, *slot)
		}
	}
	return items
}

// Has reports whether n is in s.
func (s *IntSet) Has(n int64) bool { return *s.slot(n) != nil }

func (s *IntSet) slot(n int64) **int64 {
	const neighbours = 9
	mask := uint64(len(s.slots) - 1)
	hash := uint64(n)
	if n == -1 {
		hash--
	}
	for i := hash & mask; ; i = (i*5 + 1 + hash) & mask {
		for j := i; j == i || j <= i+neighbours && i+neighbours <= mask; j++ {
			if s.slots[j] == nil || *s.slots[j] == n {
				return &s.slots[j]
			}
		}
		hash >>= 5
	}
}

func (s *IntSet) crowded(count int) bool { return count*5 >= (len(s.slots)-1)*3 }

func (s *IntSet) add(n int64) {
	if slot := s.slot(n); *slot == nil {
		*slot = &n
		s.used++
		if s.crowded(s.used) {
			s.resize(s.used * 4)
		}
	}
}

func (s *IntSet) resize(above int) {
	items := s.Items()
	size := 8
	for size <= above {
		size *= 2
	}
	s.slots = make([]*int64, size)
	for _, n := range items {
		*s.slot(n) = &n
	}
}

func (s *IntSet) merge(other *IntSet) *IntSet {
	if s.crowded(s.used + other.used) {
		s.resize((s.used + other.used) * 2)
	}
	if s.used == 0 && len(s.slots) == len(other.slots) {
		s.slots = slices.Clone(other.slots)
		s.used = other.used
	}
	for _, n := range other.Items() {
		s.add(n)
	}
	return s
}

// Union is list(s | other).
func (s *IntSet) Union(other *IntSet) []int64 { return NewIntSet(nil).merge(s).merge(other).Items() }

// Intersection is list(s & other).
func (s *IntSet) Intersection(other *IntSet) []int64 {
	if other.used > s.used {
		s, other = other, s
	}
	return NewIntSet(slices.DeleteFunc(other.Items(), func(n int64) bool { return !s.Has(n) })).Items()
}

// Difference is list(s - other).
func (s *IntSet) Difference(other *IntSet) []int64 {
	if s.used/4 > other.used {
		return slices.DeleteFunc(NewIntSet(nil).merge(s).Items(), other.Has)
	}
	return NewIntSet(slices.DeleteFunc(s.Items(), other.Has)).Items()
}

// SymmetricDifference is list(s ^ other).
func (s *IntSet) SymmetricDifference(other *IntSet) []int64 {
	result := NewIntSet(nil).merge(other)
	for _, n := range s.Items() {
		result.add(n)
	}
	return slices.DeleteFunc(result.Items(), func(n int64) bool { return s.Has(n) && other.Has(n) })
}
