package mask

import "math/bits"

// headSize is the most bytes of a pattern that a filter looks at.
const headSize = 11

// shapes lists the filters, for long patterns first. Each samples a gram of
// bytes at every stride-th place, so it serves patterns of gram+stride-1 bytes.
var shapes = [...]struct{ gram, stride int }{{8, 4}, {4, 4}, {3, 2}, {2, 2}, {1, 1}}

// filter is a Bloom filter over the heads of patterns. Wherever a pattern lies
// in a text, one sample falls on a gram of its head.
type filter struct {
	stride   int
	gramMask uint64
	// words has a power of two as its length, and both bits of a key are in one word.
	words []uint64
	shift uint
	// patterns are kept to fill a larger filter.
	patterns []string
	// wraps says that some pattern may have a line break inside.
	wraps bool
}

func (f *filter) add(pattern string) {
	const smallest, patternsPerWord = 256, 1
	f.patterns = append(f.patterns, pattern)
	fresh := f.patterns[len(f.patterns)-1:]
	if len(f.patterns) > len(f.words)*patternsPerWord {
		f.words = make([]uint64, max(smallest, 2*len(f.words)))
		f.shift = uint(bits.LeadingZeros64(uint64(len(f.words) - 1)))
		fresh = f.patterns
	}
	for _, p := range fresh {
		for i := range f.stride {
			f.set(load(p, i) & f.gramMask)
		}
		f.set(f.headKey(p, 0))
	}
}

const golden = 0x9e3779b97f4a7c15

func probe(key uint64, shift uint) (word, wanted uint64) {
	h := key * golden
	return h >> (shift & 63), 1<<(h>>32&63) | 1<<(h>>38&63)
}

func (f *filter) set(key uint64) {
	word, wanted := probe(key, f.shift)
	f.words[word] |= wanted
}

func (f *filter) has(key uint64) bool {
	word, wanted := probe(key, f.shift)
	return f.words[word]&wanted == wanted
}

func (f *filter) headKey(text string, start int) uint64 {
	return bits.RotateLeft64((load(text, start)&f.gramMask)*golden, 29) ^ load(text, start+f.stride-1)&f.gramMask
}

// mayStart reports whether a pattern's whole head may be at start.
func (f *filter) mayStart(text string, start int) bool { return f.has(f.headKey(text, start)) }

// next returns the first sample from at on that may lie in a head, or the end of text or more.
func (f *filter) next(text string, at int) int {
	words, shift, gramMask, stride := f.words, f.shift, f.gramMask, f.stride
	for ; at+8 <= len(text); at += stride {
		if word, wanted := probe(load8(text[at:at+8])&gramMask, shift); words[word]&wanted == wanted {
			return at
		}
	}
	for gram := bits.Len64(gramMask) / 8; at+gram <= len(text); at += stride {
		if f.has(load(text, at) & gramMask) {
			return at
		}
	}
	return len(text)
}

func load8(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// load reads eight bytes, with zeros for those past the end.
func load(text string, at int) uint64 {
	if at+8 <= len(text) {
		return load8(text[at:])
	}
	var n uint64
	for i := len(text) - 1; i >= at; i-- {
		n = n<<8 | uint64(text[i])
	}
	return n
}
