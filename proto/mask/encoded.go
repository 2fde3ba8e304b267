package mask

import (
	"encoding/base64"
	"encoding/hex"
	"math/bits"
	"strings"
)

// Base64 or hex that was cut holds no whole form of a secret. Knowing the pieces of every form would take
// ten times the memory, so the few runs of such characters in a text are decoded and searched for plain pieces.

const (
	shortestBase64Piece = shortestPiece * 4 / 3
	shortestHexPiece    = shortestPiece * 2
	// heldEncoded is how much of an unfinished run a stream holds back: any piece, and one character more.
	heldEncoded = shortestPhrase*2 + 1
)

func (sc *scan) findEncodedPieces(m *matcher) {
	text := sc.text
	for at := nextEncoded(text, sc.from); at < len(text); {
		run := sc.base64Around(at)
		if run.size() >= shortestBase64Piece {
			sc.searchBase64(m, run)
			sc.searchHex(m, run)
		}
		at = nextEncoded(text, max(run.end, at+1))
	}
	if sc.more {
		start := len(text)
		for start > max(sc.from, len(text)-heldEncoded) && base64Digit(text[start-1]) >= 0 {
			start--
		}
		sc.wait(start)
	}
}

// nextEncoded returns a place that may be in encoded text, looking at eight bytes at once.
// Base64 has capitals, and in the hex of ASCII every other digit is under 8.
func nextEncoded(text string, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	const everyOther, under8 = 0x00f800f800f800f8, 0x0030003000300030
	for ; at+8 <= len(text); at += 8 {
		eight := load8(text[at : at+8])
		ascii := eight &^ highs
		capitals := (ascii + ones*(0x80-'A')) &^ (ascii + ones*(0x7f-'Z')) &^ eight & highs
		if capitals != 0 {
			return at + bits.TrailingZeros64(capitals)/8
		}
		if eight&everyOther == under8 || eight>>8&everyOther == under8 {
			return at + 4
		}
	}
	return len(text)
}

func (sc *scan) base64Around(at int) span {
	run := span{at, at}
	for run.start > sc.from && base64Digit(sc.text[run.start-1]) >= 0 {
		run.start--
	}
	for run.end < len(sc.text) && base64Digit(sc.text[run.end]) >= 0 {
		run.end++
	}
	return run
}

// searchBase64 decodes a run from each of the four places where a group may start.
func (sc *scan) searchBase64(m *matcher, run span) {
	const group, bitsPerDigit = 4, 6
	standard := strings.ReplaceAll(strings.ReplaceAll(sc.text[run.start:run.end], "-", "+"), "_", "/")
	var scratch [128]byte
	for skip := range group {
		encoded := standard[skip:]
		if len(encoded)%group == 1 {
			encoded = encoded[:len(encoded)-1]
		}
		decoded, _ := base64.RawStdEncoding.AppendDecode(scratch[:0], []byte(encoded)) // It has only digits.
		sc.searchDecoded(m, decoded, span{run.start + skip, run.end}, bitsPerDigit)
	}
}

// searchHex decodes the long stretches of hex in a run, from their first digit and from their second.
func (sc *scan) searchHex(m *matcher, run span) {
	const bitsPerDigit = 4
	var scratch [128]byte
	for start := run.start; start+shortestHexPiece <= run.end; {
		end := start
		for end < run.end && isHexDigit(sc.text[end]) {
			end++
		}
		for from := start; from < start+2 && from+shortestHexPiece <= end; from++ {
			even := sc.text[from : end-(end-from)%2]
			decoded, _ := hex.AppendDecode(scratch[:0], []byte(even)) // It has only digits.
			sc.searchDecoded(m, decoded, span{from, end}, bitsPerDigit)
		}
		start = end + 1
	}
}

// searchDecoded hides the digits of source that spell a piece.
func (sc *scan) searchDecoded(m *matcher, decoded []byte, source span, bitsPerDigit int) {
	inner := scan{text: string(decoded)}
	inner.findPieces(m)
	digitAt := func(at int) int { return source.start + (at*8+bitsPerDigit-1)/bitsPerDigit }
	for _, found := range inner.spans {
		sc.spans = append(sc.spans, span{digitAt(found.start), digitAt(found.end)})
	}
}
