package mask

import "math/bits"

const (
	// pieceSize bounds a pattern. A longer form is cut into pieces that overlap,
	// which bounds both the work at one place in a text and what a stream holds back.
	pieceSize    = 512
	pieceOverlap = 16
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
	edges   map[uint64]int32
	owners  []owner
	filters []filter
}

type node struct {
	label string
	// owner is the first of the list in matcher.owners, counted from 1. Zero
	// means that no pattern ends here.
	owner   int32
	padding uint8
	word    bool
	piece   bool
	parent  bool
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
			m.filters[i] = filter{stride: shape.stride, gramMask: ^uint64(0) >> (64 - 8*shape.gram)}
		}
	}
	for _, f := range forms {
		whole := f.text
		for start := 0; start+pieceSize < len(whole); start += pieceSize - pieceOverlap {
			m.addPattern(entry, form{text: whole[start : start+pieceSize], wraps: f.wraps}, true)
		}
		f.text = whole[max(0, len(whole)-pieceSize):]
		m.addPattern(entry, f, len(whole) > pieceSize)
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
		n.word = f.word
		chosen := m.filterFor(len(f.text))
		chosen.add(f.text)
		chosen.wraps = chosen.wraps || f.wraps
	}
	n.word, n.piece, n.padding = n.word && f.word, n.piece || piece, max(n.padding, f.padding)
	if n.owner == 0 || m.owners[n.owner-1].entry != entry {
		m.owners = append(m.owners, owner{entry, n.owner})
		n.owner = int32(len(m.owners))
	}
}

func (m *matcher) filterFor(size int) *filter {
	i := 0
	for size < shapes[i].gram+shapes[i].stride-1 {
		i++
	}
	return &m.filters[i]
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
	m.nodes = append(m.nodes, n)
	m.nodes[parent].parent = true
	m.edges[edge(parent, n.label[0])] = id
	return id
}

func commonPrefix(a, b string) int {
	n, limit := 0, min(len(a), len(b))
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
