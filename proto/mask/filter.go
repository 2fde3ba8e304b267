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
	gram, stride int
	// factor hashes eight bytes. Its low zeros push out those beyond the gram.
	factor uint64
	// words has a power of two as its length, and both bits of a hash are in one word.
	words []uint64
	shift uint
	// patterns and grams are kept to fill a larger filter.
	patterns []string
	grams    []uint64
	// wraps says that some pattern may have a line break inside.
	wraps bool
}

const golden = 0x9e3779b97f4a7c15

func newFilter(gram, stride int) filter {
	return filter{gram: gram, stride: stride, factor: uint64(golden) << (64 - 8*gram)}
}

func (f *filter) add(pattern string) {
	f.patterns = push(f.patterns, pattern)
	if !f.grow() {
		f.setHead(pattern)
	}
}

// addGram lets a sample that is this gram through, wherever it stands.
func (f *filter) addGram(gram uint64) {
	f.grams = push(f.grams, gram)
	if !f.grow() {
		f.set(gram * f.factor)
	}
}

// grow fills a larger filter if this one is full, and reports whether it was.
func (f *filter) grow() bool {
	const fewestWords = 1024
	if len(f.patterns)+len(f.grams)/(f.stride+1) <= len(f.words) {
		return false
	}
	f.words = make([]uint64, max(fewestWords, 2*len(f.words)))
	f.shift = uint(bits.LeadingZeros64(uint64(len(f.words) - 1)))
	for _, pattern := range f.patterns {
		f.setHead(pattern)
	}
	for _, gram := range f.grams {
		f.set(gram * f.factor)
	}
	return true
}

func (f *filter) setHead(pattern string) {
	for i := range f.stride {
		f.set(load(pattern, i) * f.factor)
	}
	f.set(f.headHash(pattern, 0))
}

// The two bits of a hash. They are taken from where a gram of three bytes still reaches.
func firstBit(hash uint64) uint64  { return 1 << (hash >> 40 & 63) }
func secondBit(hash uint64) uint64 { return 1 << ((hash>>34 ^ hash>>46) & 63) }

func (f *filter) set(hash uint64) { f.words[hash>>f.shift] |= firstBit(hash) | secondBit(hash) }

func (f *filter) has(hash uint64) bool { return holds(f.words, f.shift, hash) }

func holds(words []uint64, shift uint, hash uint64) bool {
	word := words[hash>>(shift&63)]
	return word&firstBit(hash) != 0 && word&secondBit(hash) != 0
}

func (f *filter) headHash(text string, start int) uint64 {
	return (bits.RotateLeft64(load(text, start)*f.factor, 29) ^ load(text, start+f.stride-1)*f.factor>>7) * golden
}

// mayStart reports whether a pattern's whole head may be at start.
func (f *filter) mayStart(text string, start int) bool { return f.has(f.headHash(text, start)) }

// next returns the first sample from at on that may lie in a head, or the end of text.
func (f *filter) next(text string, at int) int {
	for {
		at = f.skip(text, at)
		for range 4 {
			if at+f.gram > len(text) {
				return len(text)
			}
			if f.has(load(text, at) * f.factor) {
				return at
			}
			at += f.stride
		}
	}
}

// skip passes over samples, four at a time, while none is in the filter. Nearly
// all the time of masking is spent here.
func (f *filter) skip(text string, at int) int {
	words := f.words
	shift := f.shift
	factor := f.factor
	miss := func(gram string) bool { return !holds(words, shift, load8(gram)*factor) }
	switch f.stride {
	case 4:
		for ; at+20 <= len(text); at += 16 {
			if w := text[at : at+20]; !miss(w) || !miss(w[4:]) || !miss(w[8:]) || !miss(w[12:]) {
				break
			}
		}
	case 2:
		for ; at+14 <= len(text); at += 8 {
			if w := text[at : at+14]; !miss(w) || !miss(w[2:]) || !miss(w[4:]) || !miss(w[6:]) {
				break
			}
		}
	default:
		for at+8 <= len(text) && miss(text[at:at+8]) {
			at++
		}
	}
	return at
}

// mayCross reports whether a head may start in the ten bytes before a line
// break, given the eight bytes on each side of it. Filters that wrap have a stride of four.
func (f *filter) mayCross(before, after uint64) bool {
	return f.has(before*f.factor) || f.has((before>>32|after<<32)*f.factor) || f.has(after*f.factor)
}

func load8(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// load reads eight bytes, with zeros for those past the end.
func load(text string, at int) uint64 {
	if last := len(text) - 8; last >= 0 {
		return load8(text[min(at, last):]) >> (8 * max(0, at-last))
	}
	var n uint64
	for i := len(text) - 1; i >= at; i-- {
		n = n<<8 | uint64(text[i])
	}
	return n
}
