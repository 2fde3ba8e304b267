package mask

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// telltale is how much of a wrapped form makes a stream hold back the end of
	// a line. Less is chance, unless the line ends in encodedRun base64 characters.
	telltale   = 4
	encodedRun = 32
)

// span is the bytes from start up to end.
type span struct{ start, end int }

func (s span) size() int { return s.end - s.start }

// hit is a pattern found in the text, with the node at which it ends.
type hit struct {
	span
	node int32
}

// scan is one search of one text.
type scan struct {
	text string
	// from is where matches may start. What comes before is context.
	from int
	// more says that the text goes on. Then the text from hold on must wait for
	// what follows, and the text from keep on must be searched again with it.
	more       bool
	hold, keep int

	// written is the text in which weak secrets are structure, and stay readable.
	written string

	spans []span
	// pieceEnd is the end of the last piece that was found.
	pieceEnd int
	// doubtful are short secrets inside longer words. They count only where
	// the rest of the word is hidden too.
	doubtful []hit

	// hits is filled only on request, and only with whole forms.
	wantHits bool
	hits     []hit
}

func (sc *scan) run(m *matcher) {
	sc.findSecrets(m)
	sc.findShapes()
	sc.seeThroughEscapes(m)
	if m.patterns > 0 {
		sc.seeThroughRows(m)
	}
	if sc.more {
		sc.awaitLine(m)
	}
}

// awaitLine has an unfinished line searched again with its rest, and holds back what may become a piece.
func (sc *scan) awaitLine(m *matcher) {
	const longestLine, longestEscaped = 4 << 10, 256
	text := sc.text
	start := max(sc.from, len(text)-longestLine)
	start += strings.LastIndexByte(text[start:], '\n') + 1
	sc.keep = min(sc.keep, start)
	start += strings.LastIndexByte(text[start:], '\r') + 1
	switch {
	case strings.ContainsAny(text[max(start, len(text)-longestEscaped):], "\x1b\\^"):
		sc.wait(max(start, len(text)-longestEscaped))
	case m.patterns > 0 && len(text)-start < fewestCells*widestCell && mayStartDump(text[start:]):
		sc.wait(start)
	case m.pieces.latest != nil:
		sc.wait(start + m.pieces.unfinished(text[start:]))
	}
	for sc.hold > sc.from && sc.hold < len(text) && !utf8.RuneStart(text[sc.hold]) {
		sc.hold--
	}
}

// findSecrets finds the forms and the pieces of what is registered.
func (sc *scan) findSecrets(m *matcher) {
	if m.patterns == 0 {
		return
	}
	text, long := sc.text, &m.filters[0]
	if m.shared != nil && m.pieces.latest != nil { // The passes leave out the filter that has the grams.
		sc.findPieces(m)
	}
	for _, f := range m.passes {
		for at := f.next(text, sc.from); at < len(text); at = f.next(text, at+f.stride) {
			if f == long {
				sc.tryPiece(&m.pieces, at)
			}
			for start := max(sc.from, at-f.stride+1); start <= at; start++ {
				if f.mayStart(text, start) {
					sc.try(m, start)
				}
			}
		}
	}
	if m.wraps {
		sc.crossBreaks(m)
	}
	if m.pieces.latest != nil && !sc.wantHits {
		sc.findEncodedPieces(m)
	}
	if m.passphrases.places != nil && !sc.wantHits {
		sc.findPassphrases(&m.passphrases)
	}
	if sc.more {
		// These heads are cut short, so the filters cannot know them.
		for start := max(sc.from, len(text)-headSize); start < len(text); start++ {
			sc.try(m, start)
		}
	}
}

// crossBreaks looks for the patterns that have a line break inside their head.
func (sc *scan) crossBreaks(m *matcher) {
	for _, first := range []byte(breakStarts) {
		for at := sc.from; ; at++ {
			skip := strings.IndexByte(sc.text[at:], first)
			if skip < 0 {
				break
			}
			at += skip
			if at > sc.from && sc.text[at-1] != '\n' && sc.text[at-1] != '\r' {
				sc.crossBreak(m, at)
			}
		}
	}
}

func (sc *scan) crossBreak(m *matcher, at int) {
	const reach = headSize - 1
	text := sc.text
	next := sc.skipBreak(at)
	if next == at || !m.mayCross(text[:at], text[next:]) {
		return
	}
	origin := max(sc.from, at-reach)
	var joined [2 * reach]byte
	before := copy(joined[:], text[origin:at])
	size := before
	for size < before+reach && next < len(text) {
		joined[size] = text[next]
		size++
		next++
		if next < len(text) && mayStartBreak(text[next]) {
			next = sc.skipBreak(next)
		}
	}
	if sc.more && size < before+reach {
		for start := origin; start < at; start++ {
			sc.walk(m, wrappedRoot, start)
		}
		return
	}
	window := string(joined[:size])
	for i := range m.filters {
		f := &m.filters[i]
		if !f.wraps {
			continue
		}
		for sample := f.next(window, f.stride-1); sample < size; sample = f.next(window, sample+f.stride) {
			for start := sample - f.stride + 1; start <= sample && start < before; start++ {
				if f.mayStart(window, start) {
					sc.walk(m, wrappedRoot, origin+start)
				}
			}
		}
	}
}

// mayCross rules out nearly every line break without copying the text around it.
func (m *matcher) mayCross(before, after string) bool {
	if len(before) < 8 || len(after) < 8 {
		return true
	}
	left := load8(before[len(before)-8:])
	right := load8(after)
	if mayHoldBreak(right) {
		return true
	}
	for i := range m.filters {
		if f := &m.filters[i]; f.wraps && f.mayCross(left, right) {
			return true
		}
	}
	return false
}

func (sc *scan) try(m *matcher, start int) {
	sc.walk(m, exactRoot, start)
	sc.walk(m, wrappedRoot, start)
}

// walk follows the trie along the text, and notes each pattern that it passes.
func (sc *scan) walk(m *matcher, root int32, start int) {
	text := sc.text
	at := start
	current := root
	rest := "" // What is left of the current node's label.
	matched, afterBreak := 0, false
	for at < len(text) {
		if rest == "" {
			if child, found := m.edges[edge(current, text[at])]; found {
				current = child
				rest = m.nodes[child].label
			}
		}
		shared := commonPrefix(rest, text[at:])
		if shared == 0 {
			if root != wrappedRoot || matched == 0 || afterBreak {
				return
			}
			next := sc.skipBreak(at)
			if next == at {
				return
			}
			at, afterBreak = next, true
			continue
		}
		rest = rest[shared:]
		at += shared
		matched += shared
		afterBreak = false
		if n := &m.nodes[current]; rest == "" {
			if n.owner != 0 {
				sc.note(hit{span{start, at}, current}, n)
			}
			if !n.parent {
				return
			}
		}
	}
	if afterBreak && matched < telltale && !endsEncoded(text[:start+1]) {
		// The line goes out. Should the secret follow after all, the rest of it is hidden.
		sc.keep = min(sc.keep, start)
		return
	}
	sc.wait(start)
}

func (sc *scan) wait(start int) {
	if sc.more {
		sc.hold = min(sc.hold, start)
	}
}

// note records a pattern, if what surrounds it agrees.
func (sc *scan) note(h hit, n *node) {
	end, settled := sc.base64End(h.end, n.padding)
	h.end = end
	cutsStart, startSettled := sc.cutsPlaceholder(h.start)
	cutsEnd, endSettled := sc.cutsPlaceholder(h.end)
	switch {
	case !settled || !startSettled || !endSettled || n.word && sc.awaitsRune(h.end):
		sc.wait(h.start)
	case cutsStart || cutsEnd:
	case n.weak && !sc.wantHits && sc.isStructure(h.span):
	case n.word && (!startsWord(sc.text, h.start) || !endsWord(sc.text, h.end)):
		sc.doubtful = append(sc.doubtful, h)
	default:
		sc.accept(h)
	}
}

func (sc *scan) accept(h hit) {
	if sc.wantHits &&
		(len(sc.hits) == 0 || sc.hits[len(sc.hits)-1].node != h.node || sc.hits[len(sc.hits)-1].end < h.start) {
		sc.hits = append(sc.hits, h)
	}
	if n := len(sc.spans); n > 0 && sc.spans[n-1].start <= h.start && h.start <= sc.spans[n-1].end {
		sc.spans[n-1].end = max(sc.spans[n-1].end, h.end)
		return
	}
	sc.spans = append(sc.spans, h.span)
}

// hiddenSpans returns what is to be hidden, in order and merged.
func (sc *scan) hiddenSpans() []span {
	sc.spans = merge(sc.spans)
	if len(sc.doubtful) == 0 {
		return sc.spans
	}
	firm := slices.Clone(sc.spans)
	undecided := sc.hold
	for _, h := range sc.doubtful {
		switch {
		case !startsWord(sc.text, h.start) && !covers(firm, h.start-1):
		case endsWord(sc.text, h.end) || covers(firm, h.end):
			sc.accept(h)
		case h.end >= undecided:
			sc.wait(h.start)
		}
	}
	all := merge(sc.spans)
	sc.spans = firm
	return all
}

// merge sorts spans, and joins those that overlap or touch.
func merge(spans []span) []span {
	if len(spans) < 2 {
		return spans
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:1]
	for _, next := range spans[1:] {
		if last := &merged[len(merged)-1]; next.start <= last.end {
			last.end = max(last.end, next.end)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}

// endingAfter returns the merged spans that end after at.
func endingAfter(spans []span, at int) []span {
	i, _ := slices.BinarySearchFunc(spans, at+1, func(s span, end int) int { return cmp.Compare(s.end, end) })
	return spans[i:]
}

func covers(spans []span, at int) bool {
	rest := endingAfter(spans, at)
	return len(rest) > 0 && rest[0].start <= at
}

// clip returns the parts of merged spans that lie in within, counted from its start.
func clip(spans []span, within span) []span {
	var inside []span
	for _, s := range endingAfter(spans, within.start) {
		if s.start >= within.end || within.start == within.end {
			break
		}
		inside = append(inside, span{max(s.start, within.start) - within.start, min(s.end, within.end) - within.start})
	}
	return inside
}
