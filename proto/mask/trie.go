package mask

import (
	"math/bits"
	"slices"
)

const (
	// pieceSize bounds a pattern. A longer form is cut into pieces that overlap,
	// which bounds both the work at one place in a text and what a stream holds back.
	pieceSize    = 512
	pieceOverlap = 16
	// largePieceSize keeps the encoded forms of a very large secret to few patterns.
	largePieceSize = 4 << 10
)

// The roots of the trie.
const (
	exactRoot int32 = iota
	wrappedRoot
)

// matcher holds every pattern: in a radix trie, and in the filter for its length.
type matcher struct {
	nodes []node
	// edges leads from a node and a byte to the child whose label starts with it.
	edges  map[uint64]int32
	owners []owner
	// filters has one filter for each of the shapes.
	filters []filter
	// passes are the filters that a text is run through: those in use, or while
	// patterns are few, shared in place of several.
	passes   []*filter
	shared   *filter
	patterns int
	// wraps says that some pattern may have a line break inside.
	wraps       bool
	pieces      pieceIndex
	passphrases passphraseIndex
}

type node struct {
	label string
	// owner is the first of the list in matcher.owners, counted from 1. Zero
	// means that no pattern ends here.
	owner   int32
	padding uint8
	word    bool
	piece   bool
	// weak says that every owner is an ordinary value.
	weak   bool
	parent bool
}

// owner is a secret, or a line of one, that has a pattern among its forms.
type owner struct {
	entry string
	next  int32
}

func edge(from int32, first byte) uint64 { return uint64(from)<<8 | uint64(first) }

func (m *matcher) add(entry string, forms []form) {
	if m.nodes == nil {
		m.nodes = []node{exactRoot: {parent: true}, wrappedRoot: {parent: true}}
		m.edges = map[uint64]int32{}
		m.filters = make([]filter, len(shapes))
		for i, shape := range shapes {
			m.filters[i] = newFilter(shape.gram, shape.stride)
		}
	}
	weak := IsOrdinary(entry)
	for _, f := range forms {
		f.weak = weak
		whole, size := f.text, pieceSize
		if len(entry) > largestWithAllForms && whole != entry {
			size = largePieceSize
		}
		for start := 0; start+size < len(whole); start += size - pieceOverlap {
			m.addPattern(entry, form{text: whole[start : start+size], wraps: f.wraps}, true)
		}
		f.text = whole[max(0, len(whole)-size):]
		m.addPattern(entry, f, len(whole) > size)
	}
}

// addPieces has pieces of an entry masked. The entry must have been added.
func (m *matcher) addPieces(entry string, isLine bool) {
	if IsOrdinary(entry) {
		return
	}
	for _, stretch := range stretchesOf(entry, isLine) {
		m.pieces.add(stretch, &m.filters[0])
	}
}

// addPassphrase has the words of an entry masked, if it is a passphrase.
// Other text shares those of a document or a URL.
func (m *matcher) addPassphrase(entry string) {
	words := passphraseWords(entry)
	if words != nil && isOneValue(entry) && !IsOrdinary(entry) {
		m.passphrases.add(words)
	}
}

func (m *matcher) addPattern(entry string, f form, piece bool) {
	root := exactRoot
	if f.wraps {
		root = wrappedRoot
	}
	end := m.insert(root, f.text)
	n := &m.nodes[end]
	if n.owner == 0 {
		n.word, n.weak = f.word, f.weak
		m.admit(f)
	}
	n.weak = n.weak && f.weak
	n.word = n.word && f.word
	n.piece = n.piece || piece
	n.padding = max(n.padding, f.padding)
	if n.owner == 0 || m.owners[n.owner-1].entry != entry {
		m.owners = push(m.owners, owner{entry, n.owner})
		n.owner = int32(len(m.owners))
	}
}

// admit puts a new pattern in the filter for its length, and keeps the passes up to date.
func (m *matcher) admit(f form) {
	const few, shortestSharedGram = 512, 3
	own := &m.filters[0]
	for i := 1; len(f.text) < own.gram+own.stride-1; i++ {
		own = &m.filters[i]
	}
	own.add(f.text)
	own.wraps = own.wraps || f.wraps
	m.wraps = m.wraps || f.wraps
	m.patterns++
	if len(own.patterns) > 1 && m.patterns != few {
		if m.shared != nil && own.gram >= shortestSharedGram {
			m.shared.add(f.text)
		}
		return
	}

	m.passes, m.shared = nil, nil
	sharing := 0
	for i := range m.filters {
		if used := &m.filters[i]; used.patterns != nil {
			m.passes = append(m.passes, used)
			if used.gram >= shortestSharedGram {
				sharing++
			}
		}
	}
	if m.patterns < few && sharing > 1 {
		shortest := m.passes[sharing-1]
		shared := newFilter(shortest.gram, shortest.stride)
		for _, used := range m.passes[:sharing] {
			for _, pattern := range used.patterns {
				shared.add(pattern)
			}
		}
		m.passes = slices.Replace(m.passes, 0, sharing, &shared)
		m.shared = &shared
	}
}

// insert returns the node at which pattern ends, making it if need be.
func (m *matcher) insert(at int32, pattern string) int32 {
	for pattern != "" {
		child, found := m.edges[edge(at, pattern[0])]
		if !found {
			return m.attach(at, node{label: pattern})
		}
		label := m.nodes[child].label
		shared := commonPrefix(label, pattern)
		if shared < len(label) {
			fork := m.attach(at, node{label: label[:shared], parent: true})
			m.nodes[child].label = label[shared:]
			m.edges[edge(fork, label[shared])] = child
			child = fork
		}
		at, pattern = child, pattern[shared:]
	}
	return at
}

func (m *matcher) attach(parent int32, n node) int32 {
	id := int32(len(m.nodes))
	m.nodes = push(m.nodes, n)
	m.nodes[parent].parent = true
	m.edges[edge(parent, n.label[0])] = id
	return id
}

// push is append with room doubled at any size, where append would copy a large slice many times over.
func push[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list))
	}
	return append(list, item)
}

func commonPrefix(a, b string) int {
	n := 0
	limit := min(len(a), len(b))
	for ; n+8 <= limit; n += 8 {
		if differing := load8(a[n:]) ^ load8(b[n:]); differing != 0 {
			return n + bits.TrailingZeros64(differing)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}
