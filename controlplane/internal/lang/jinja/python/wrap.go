package python

import (
	"slices"
	"strings"
	"unicode"
)

// Wrapper breaks one line of text as textwrap does.
type Wrapper struct {
	Width                        int
	BreakLongWords, BreakHyphens bool
}

// Wrap returns the lines. The width must be positive.
func (w Wrapper) Wrap(text string) []string {
	var lines []string
	for chunks := w.chunks([]rune(text)); len(chunks) > 0; {
		if len(lines) > 0 && isBlank(chunks[0]) {
			chunks = chunks[1:]
		}
		var line, last []rune
		for len(chunks) > 0 && len(line)+len(chunks[0]) <= w.Width {
			line = append(line, chunks[0]...)
			last = chunks[0]
			chunks = chunks[1:]
		}
		if len(chunks) > 0 && len(chunks[0]) > w.Width {
			if w.BreakLongWords {
				cut := w.cut(chunks[0], w.Width-len(line))
				last = chunks[0][:cut]
				chunks[0] = chunks[0][cut:]
				line = append(line, last...)
			} else if line == nil {
				line = chunks[0]
				last = chunks[0]
				chunks = chunks[1:]
			}
		}
		if isBlank(last) {
			line = line[:len(line)-len(last)]
		}
		if len(line) > 0 {
			lines = append(lines, string(line))
		}
	}
	return lines
}

// cut says how much of a long word goes into the room that is left.
func (w Wrapper) cut(word []rune, room int) int {
	for end := room; w.BreakHyphens && end > 1; end-- {
		if word[end-1] == '-' && slices.ContainsFunc(word[:end], func(r rune) bool { return r != '-' }) {
			return end
		}
	}
	return room
}

func isBlank(chunk []rune) bool { return len(chunk) == 0 || isGap(chunk[0]) }

func isGap(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) }

// chunks splits text into words and the gaps between them.
func (w Wrapper) chunks(text []rune) [][]rune {
	is := func(i int, class func(rune) bool) bool { return i >= 0 && i < len(text) && class(text[i]) }
	letter := func(i int) bool { return is(i, func(r rune) bool { return r == '_' || unicode.IsLetter(r) }) }
	hyphen := func(i int) bool { return is(i, func(r rune) bool { return r == '-' }) }
	var chunks [][]rune
	start := 0
	for i := 1; i <= len(text); i++ {
		compound := hyphen(i-1) && letter(i-2) && (letter(i-3) || hyphen(i-3) && letter(i-4)) &&
			letter(i) && (letter(i+1) || hyphen(i+1) && letter(i+2))
		dash := letter(i-1) && hyphen(i) && hyphen(i+1) && letter(i+2) ||
			letter(i-3) && hyphen(i-2) && hyphen(i-1) && letter(i)
		if i == len(text) || isGap(text[i]) != isGap(text[i-1]) || w.BreakHyphens && (compound || dash) {
			chunks = append(chunks, text[start:i:i])
			start = i
		}
	}
	return chunks
}
