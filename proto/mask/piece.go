package mask

import (
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// shortestPiece is how much of a strong secret is masked wherever it stands.
	// The first filter samples a whole gram of any text that long.
	shortestPiece = 12
	// shortestPhrase is the same for a piece that is only short words, which other text may share by chance.
	shortestPhrase = 20
	gramSize       = 8
	// mostPlaces bounds the work for a gram that many secrets share.
	mostPlaces = 8
)

// pieceIndex leads from each gram of the strong secrets to the places where it stands in them.
type pieceIndex struct {
	stretches []string
	// latest holds the head of each gram's list of places, counted from 1.
	latest map[uint64]int32
	places []place
}

type place struct {
	stretch, offset int32
	next, rank      int32
}

func (x *pieceIndex) add(stretch string, f *filter) {
	if x.latest == nil {
		x.latest = map[uint64]int32{}
	}
	x.stretches = push(x.stretches, stretch)
	for offset := 0; offset+gramSize <= len(stretch); offset++ {
		gram := load8(stretch[offset:])
		p := place{stretch: int32(len(x.stretches) - 1), offset: int32(offset), next: x.latest[gram]}
		if p.next == 0 {
			f.addGram(gram)
		} else {
			p.rank = x.places[p.next-1].rank + 1
		}
		if p.rank < mostPlaces {
			x.places = push(x.places, p)
			x.latest[gram] = int32(len(x.places))
		}
	}
}

// unfinished returns where a piece may start that text ends in the middle of.
func (x *pieceIndex) unfinished(text string) int {
	start := max(0, len(text)-(gramSize-1))
	for start > 0 && len(text)-start < shortestPhrase && x.latest[load8(text[start-1:])] != 0 {
		start--
	}
	return start
}

// stretchesOf returns the text of which pieces are masked. That is all of a password or a
// token. Of a URL, an identifier or a document's line it is only what looks random, since other text shares the rest.
func stretchesOf(entry string, isLine bool) []string {
	if len(entry) <= shortestPiece || len(entry) > largestWithAllForms || strings.ContainsAny(entry, "\r\n") {
		return nil
	}
	separators := " \t\"'=,;:@?&<>(){}[]"
	switch {
	case isURLOrPath(entry) || isIdentifier(entry):
		separators += "/."
	case !isLine && !isDocument(entry):
		return []string{withoutKeyHeader(entry)}
	}
	fields := fieldsOf(entry, separators)
	for i, field := range fields {
		fields[i] = withoutKeyHeader(field)
	}
	return slices.DeleteFunc(fields, func(field string) bool { return !looksRandom(field) })
}

func isURLOrPath(entry string) bool {
	return strings.Contains(entry, "://") || strings.HasPrefix(entry, "/") && strings.Count(entry, "/") > 2
}

func isOneValue(entry string) bool {
	return !strings.ContainsAny(entry, "\r\n") && !isURLOrPath(entry) && !isDocument(entry) && !isIdentifier(entry)
}

// isDocument reports whether a secret of one line is JSON or a setting, whose values are entries of their own.
func isDocument(secret string) bool {
	name, text, isSetting := cutSetting(secret)
	return strings.HasPrefix(secret, `{"`) || isSetting && len(text) >= shortestImplicit && isPhrase(name)
}

// looksRandom reports whether text changes between digits, capitals and small letters more often than names do.
func looksRandom(text string) bool {
	const charactersPerChange = 5
	changes := 0
	for i := 1; i < len(text); i++ {
		before, c := text[i-1], text[i]
		if !isAlphanumeric(before) || !isAlphanumeric(c) {
			continue
		}
		if isDigit(before) != isDigit(c) || before >= 'a' && c < 'a' {
			changes++
		}
	}
	return len(text) >= shortestPiece && changes*charactersPerChange >= len(text)
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// isPhrase reports whether text is only words that are each too short to be a piece.
func isPhrase(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" -_.,", r) }) {
		if len(word) >= shortestPiece || !isWord(word) {
			return false
		}
	}
	return true
}

// revealsSecret reports whether a piece gives a secret away. Padding and rules, which have few characters, do not.
func revealsSecret(piece string) bool {
	const fewestCharacters = 5
	if len(piece) < shortestPiece || len(piece) < shortestPhrase && isPhrase(piece) {
		return false
	}
	var seen [256]bool
	distinct := 0
	for i := 0; i < len(piece) && distinct < fewestCharacters; i++ {
		if !seen[piece[i]] {
			seen[piece[i]] = true
			distinct++
		}
	}
	return distinct == fewestCharacters
}

// findPieces is a pass of its own, for where no other runs the filter that has the grams.
func (sc *scan) findPieces(m *matcher) {
	long := &m.filters[0]
	for at := long.next(sc.text, sc.from); at < len(sc.text); at = long.next(sc.text, at+long.stride) {
		sc.tryPiece(&m.pieces, at)
	}
}

// tryPiece hides as much around the gram at at as agrees with a secret, if that is enough.
func (sc *scan) tryPiece(x *pieceIndex, at int) {
	if sc.wantHits || at+gramSize <= sc.pieceEnd {
		return
	}
	text := sc.text
	for id := x.latest[load8(text[at:])]; id != 0; id = x.places[id-1].next {
		p := x.places[id-1]
		stretch := x.stretches[p.stretch]
		offset := int(p.offset)
		start := at
		end := at + commonPrefix(text[at:], stretch[offset:])
		for start > sc.from && offset > 0 && text[start-1] == stretch[offset-1] {
			start--
			offset--
		}
		for start < end && (text[start] == ' ' || !utf8.RuneStart(text[start])) {
			start++
		}
		for end > start && (text[end-1] == ' ' || end < len(text) && !utf8.RuneStart(text[end])) {
			end--
		}
		if revealsSecret(text[start:end]) {
			sc.accept(hit{span: span{start, end}})
			sc.pieceEnd = max(sc.pieceEnd, end)
		}
	}
}
