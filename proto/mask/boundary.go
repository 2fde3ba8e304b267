package mask

import (
	"strings"
	"unicode/utf8"
)

const (
	// longestBreak bounds the line endings and indentation between two parts of a form.
	longestBreak = 64
	// breakStarts are the bytes that a line break starts with.
	breakStarts = "\n\r\\"
	// contextSize is how far the checks in this file look back.
	contextSize = encodedRun
)

func mayStartBreak(c byte) bool { return c == '\n' || c == '\r' || c == '\\' }

// mayHoldBreak is mayStartBreak for eight bytes at once. Other control characters pass too.
func mayHoldBreak(eight uint64) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	slashes := eight ^ ones*'\\'
	return ((eight-ones*('\r'+1))&^eight|(slashes-ones)&^slashes)&highs != 0
}

// skipBreak returns the end of the line endings at at, real or escaped, and of
// the indentation after them. It returns at when there are none.
func (sc *scan) skipBreak(at int) int {
	text, end := sc.text, at
	for end < len(text) && end-at < longestBreak {
		switch c := text[end]; {
		case c == '\n' || c == '\r' || end > at && (c == ' ' || c == '\t'):
			end++
		case c != '\\':
			return end
		case end+1 == len(text) && sc.more:
			return len(text)
		case end+1 < len(text) && (text[end+1] == 'n' || text[end+1] == 'r'):
			end += 2
		default:
			return end
		}
	}
	return end
}

// endsEncoded reports whether text ends as a full line of base64 or hex does.
func endsEncoded(text string) bool {
	return len(text) >= encodedRun && !strings.ContainsFunc(text[len(text)-encodedRun:], func(r rune) bool {
		return r >= utf8.RuneSelf || base64Digit(byte(r)) < 0
	})
}

// base64End extends a match over the character that holds the secret's last
// bits, and over padding. It is not settled if the text ran out first.
func (sc *scan) base64End(end int, padding uint8) (extended int, settled bool) {
	if padding == 0 {
		return end, true
	}
	for i := range padding + 1 {
		at := sc.skipBreak(end)
		if at == len(sc.text) {
			return end, !sc.more
		}
		if c := sc.text[at]; i == 0 && base64Digit(c) < 0 || i > 0 && c != '=' {
			break
		}
		end = at + 1
	}
	return end, true
}

// cutsPlaceholder reports whether at is inside a placeholder from an earlier masking.
func (sc *scan) cutsPlaceholder(at int) (cuts, settled bool) {
	for start := at - 1; start >= 0 && start > at-len(Placeholder); start-- {
		if rest := sc.text[start:]; rest[0] == Placeholder[0] {
			if strings.HasPrefix(rest, Placeholder) {
				return true, true
			}
			return false, !sc.more || !strings.HasPrefix(Placeholder, rest)
		}
	}
	return false, true
}

func (sc *scan) awaitsRune(at int) bool { return sc.more && !utf8.FullRuneInString(sc.text[at:]) }

// endsWord reports whether at is not between two letters or digits.
func endsWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	return !isWordRune(before) || !isWordRune(after)
}

// startsWord is like endsWord, but knows that the letters and digits that end
// an escape (\n, %20), a colour code or an option such as -p are no part of a word.
func startsWord(text string, at int) bool {
	if endsWord(text, at) {
		return true
	}
	before := text[max(0, at-contextSize):at]
	n := len(before)
	switch {
	case n >= 2 && before[n-2] == '\\' && strings.IndexByte("nrt", before[n-1]) >= 0:
		return true
	case n >= 2 && before[n-2] == '-' && (n == 2 || strings.IndexByte(" \t\n'\"", before[n-3]) >= 0):
		return true
	case n >= 3 && before[n-3] == '%' && strings.Trim(before[n-2:], upperHex+"abcdef") == "":
		return true
	}
	return before[n-1] == 'm' && strings.HasSuffix(strings.TrimRight(before[:n-1], "0123456789;"), "\x1b[")
}
