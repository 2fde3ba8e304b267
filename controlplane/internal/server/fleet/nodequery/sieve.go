package nodequery

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// sieve is a Bloom filter of some facts' names and values. It tells for sure which terms they cannot satisfy.
// It is stored, so a change to how it is made needs a migration that empties node_briefs.
type sieve []byte

const (
	// These let through about one in a thousand of what is not there.
	bitsPerMark = 16
	probes      = 6
	// markedRunes is how much of a text counts, which bounds the marks of a long one.
	markedRunes = 64
)

// mark is an FNV-1a hash of runes, the same for texts that differ only in case.
type mark uint64

// The marks of no text, which keep names and values apart.
const (
	valueMark mark = 14695981039346656037
	nameMark       = valueMark + 1
)

func (m mark) withRune(r rune) mark {
	least := r
	if 'a' <= r && r <= 'z' {
		least -= 'a' - 'A'
	} else if r >= utf8.RuneSelf {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
	}
	return (m ^ mark(least)) * 1099511628211
}

func (m mark) with(text []byte) mark {
	for count := 0; len(text) > 0 && count < markedRunes; count++ {
		r, size := utf8.DecodeRune(text)
		m = m.withRune(r)
		text = text[size:]
	}
	return m
}

// appendMarks adds that of a value, and of each start of it that [pattern.names] accepts.
func appendMarks(marks []mark, text []byte) []mark {
	m := valueMark
	numbered := false
	for count := 0; len(text) > 0 && count < markedRunes; count++ {
		r, size := utf8.DecodeRune(text)
		next := m.withRune(r)
		if numbered && isPunctuation(text[0]) {
			marks = append(marks, m, next)
		}
		numbered = numbered || unicode.IsDigit(r)
		m = next
		text = text[size:]
	}
	return append(marks, m)
}

func newSieve(facts Facts) sieve {
	var marks []mark
	facts.anyValue(func(text []byte) bool {
		marks = appendMarks(marks, text)
		return false
	})
	for len(facts) > 0 {
		var entry []byte
		_, entry, facts = nextField(facts)
		name, _ := splitEntry(entry)
		marks = append(marks, nameMark.with(stem(name)))
	}
	slices.Sort(marks)
	marks = slices.Compact(marks)
	s := make(sieve, 1+len(marks)*bitsPerMark/8)
	for _, m := range marks {
		for probe := range uint64(probes) {
			place, bit := s.locate(m, probe)
			s[place] |= bit
		}
	}
	return s
}

func (s sieve) locate(m mark, probe uint64) (place uint64, bit byte) {
	const golden = 0x9e3779b97f4a7c15
	mixed := (uint64(m) + probe) * golden
	mixed = (mixed ^ mixed>>32) * golden
	return (mixed >> 32) % uint64(len(s)), 1 << (mixed >> 29 & 7)
}

func (s sieve) mayHave(m mark) bool {
	for probe := range uint64(probes) {
		if place, bit := s.locate(m, probe); s[place]&bit == 0 {
			return false
		}
	}
	return true
}

// maySatisfy is true for a sieve that is missing.
func (s sieve) maySatisfy(t term) bool {
	if len(s) == 0 {
		return true
	}
	if t.key != "" && !s.mayHave(nameMark.with(stem([]byte(t.path())))) {
		return false
	}
	return slices.ContainsFunc(t.values, func(p pattern) bool {
		return p.hasStar() || s.mayHave(valueMark.with(p.parts[0]))
	})
}
