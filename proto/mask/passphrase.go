package mask

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// One word of a passphrase is any text's word. Consecutive words give it away, whatever a program has put between them.

const (
	// longWord is the fewest letters in a word that says something. Shorter ones join and abbreviate.
	longWord = 4
	// fewestInPassphrase words make a passphrase, and as many of them in a row are masked.
	fewestInPassphrase = 3
	mostInPassphrase   = 32
	// fewestRunLetters keep "to the top" from counting as three words. One of the three is then long.
	fewestRunLetters = 10
	// widestWordGap leaves room for a line of errors about each word.
	widestWordGap = 120
	// mostPassphrases bounds the work for a word that many share.
	mostPassphrases = 32
)

type passphrase struct {
	words []string
	// pairsTell says that it has too many long words to be a name or a label, so two in a row are masked.
	pairsTell bool
}

// wordPlace says which word of a passphrase a word is.
type wordPlace struct {
	*passphrase
	index int
}

// passphraseIndex leads from each long word to the passphrases that have it.
type passphraseIndex struct {
	heads  filter
	places map[string][]wordPlace
}

// passphraseWords returns the words of a secret that is made of words and numbers, or nil.
func passphraseWords(secret string) []string {
	var words []string
	for field := range strings.FieldsFuncSeq(secret, func(r rune) bool { return !isWordRune(r) }) {
		letters := strings.Trim(field, digits)
		if letters == "" {
			continue
		}
		if !isWord(letters) || len(words) == mostInPassphrase {
			return nil
		}
		words = append(words, field)
	}
	if len(words) < fewestInPassphrase {
		return nil
	}
	return words
}

func (x *passphraseIndex) add(words []string) {
	added := &passphrase{words: words, pairsTell: countLong(words) > fewestInPassphrase}
	for index, word := range words {
		places := x.places[word]
		known := slices.ContainsFunc(places, func(p wordPlace) bool {
			return p.index == index && slices.Equal(p.words, words)
		})
		if known || len(word) < longWord || len(places) == mostPassphrases {
			continue
		}
		if x.places == nil {
			x.places = map[string][]wordPlace{}
			x.heads = newFilter(longWord-1, 2)
		}
		if places == nil {
			x.heads.add(word)
		}
		x.places[word] = append(places, wordPlace{added, index})
	}
}

func countLong(words []string) (count int) {
	for _, word := range words {
		if utf8.RuneCountInString(word) >= longWord {
			count++
		}
	}
	return count
}

func (sc *scan) findPassphrases(x *passphraseIndex) {
	text, heads := sc.text, &x.heads
	for at := heads.next(text, sc.from); at < len(text); at = heads.next(text, at+heads.stride) {
		for start := max(sc.from, at-heads.stride+1); start <= at; start++ {
			if !heads.mayStart(text, start) || !startsWord(text, start) {
				continue
			}
			end := len(text) - len(strings.TrimLeftFunc(text[start:], isWordRune))
			for _, place := range x.places[text[start:end]] {
				sc.tryPassphrase(place, span{start, end})
			}
		}
	}
	if sc.more { // The last word may be unfinished.
		lastWord := len(strings.TrimRightFunc(text, isWordRune))
		sc.wait(max(sc.from, lastWord, len(text)-longestOrdinaryWord*utf8.UTFMax))
	}
}

// tryPassphrase looks for the two words on each side of one that was found, and hides those that tell.
func (sc *scan) tryPassphrase(p wordPlace, word span) {
	const reach = fewestInPassphrase - 1
	run := append(make([]span, 0, 2*reach+1), word)
	for _, earlier := range slices.Backward(p.words[max(0, p.index-reach):p.index]) {
		before, found := sc.wordBefore(run[0].start, earlier)
		if !found {
			break
		}
		run = slices.Insert(run, 0, before)
	}
	for _, later := range p.words[p.index+1 : min(len(p.words), p.index+1+reach)] {
		end := run[len(run)-1].end
		after, found := sc.wordAfter(end, later)
		if !found && end+widestWordGap+len(later) >= len(sc.text) {
			sc.wait(run[0].start)
		}
		if !found {
			break
		}
		run = append(run, after)
	}
	// A stream may hold back the last words, and needs the first to know them again.
	if run[len(run)-1].end+2*reach*widestWordGap >= len(sc.text) {
		sc.keep = min(sc.keep, run[0].start)
	}
	for i := range run {
		if i+2 < len(run) && sc.tripleTells(run[i], run[i+1], run[i+2]) {
			sc.hideWords(run[i : i+3])
		}
		if i+1 < len(run) && p.pairsTell && sc.pairTells(run[i], run[i+1]) {
			sc.hideWords(run[i : i+2])
		}
	}
}

func (sc *scan) wordBefore(at int, word string) (span, bool) {
	from := max(sc.from, at-widestWordGap-len(word))
	for strings.Contains(sc.text[from:at], word) { // It is much faster than LastIndex, and nearly always says no.
		start := from + strings.LastIndex(sc.text[from:at], word)
		if startsWord(sc.text, start) && endsWord(sc.text, start+len(word)) {
			return span{start, start + len(word)}, true
		}
		at = start
	}
	return span{}, false
}

func (sc *scan) wordAfter(at int, word string) (span, bool) {
	limit := min(len(sc.text), at+widestWordGap+len(word))
	for {
		skip := strings.Index(sc.text[at:limit], word)
		if skip < 0 {
			return span{}, false
		}
		start := at + skip
		at = start + len(word)
		if startsWord(sc.text, start) && endsWord(sc.text, at) && !sc.awaitsRune(at) {
			return span{start, at}, true
		}
	}
}

// tripleTells reports whether three words stand as a program lists them: with the same text between, but for its
// numbers and punctuation. That covers every separator, and a line of output for each word.
func (sc *scan) tripleTells(first, second, third span) bool {
	return first.size()+second.size()+third.size() >= fewestRunLetters &&
		lettersOf(sc.text[first.end:second.start]) == lettersOf(sc.text[second.end:third.start])
}

// pairTells reports whether two long words have only a separator between them, and are not part of a name.
func (sc *scan) pairTells(first, second span) bool {
	return first.size() >= longWord && second.size() >= longWord &&
		!strings.ContainsFunc(sc.text[first.end:second.start], isWordRune) &&
		!sc.isStructure(span{first.start, second.end})
}

func lettersOf(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) {
			return r
		}
		return -1
	}, text)
}

// hideWords hides words, and a single character between two on one line.
func (sc *scan) hideWords(words []span) {
	for i, word := range words {
		if i > 0 && words[i-1].end+1 == word.start && sc.text[word.start-1] != '\n' {
			word.start--
		}
		sc.spans = append(sc.spans, word)
	}
}
