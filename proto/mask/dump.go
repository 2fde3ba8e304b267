package mask

import (
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A row of a dump is an offset, cells that each spell a few bytes, and the same bytes as text.
// The first and the last may be missing. Nothing says how the cells are to be read, so each way is tried.

// reading appends the bytes that a cell spells, and reports whether it can be read that way.
type reading func(out []byte, cell string) ([]byte, bool)

var readings = [...]reading{readCharacter, readHex, readLittleEndian, readOctalWord, readDecimal}

const (
	// fewestCells tell a row without an offset from other text.
	fewestCells = 4
	widestCell  = 16
	longestRow  = 1 << 10
)

// characterNames are what od -a calls the bytes up to the space.
var characterNames = [...]string{
	"nul", "soh", "stx", "etx", "eot", "enq", "ack", "bel", "bs", "ht", "nl", "vt", "ff", "cr", "so", "si",
	"dle", "dc1", "dc2", "dc3", "dc4", "nak", "syn", "etb", "can", "em", "sub", "esc", "fs", "gs", "rs", "us", "sp",
}

func readCharacter(out []byte, cell string) ([]byte, bool) {
	switch decoded, size := namedEscape(cell); {
	case utf8.RuneCountInString(cell) == 1:
		return append(out, cell...), true
	case size == len(cell):
		return append(out, decoded...), true
	case cell == "**": // The rest of the character before it.
		return out, true
	case cell == "del":
		return append(out, '\x7f'), true
	case slices.Contains(characterNames[:], cell):
		return append(out, byte(slices.Index(characterNames[:], cell))), true
	case len(cell) != 3 || !isMadeOf(cell, "01234567"):
		return out, false
	}
	number, err := strconv.ParseUint(cell, 8, 8)
	return append(out, byte(number)), err == nil
}

func readHex(out []byte, cell string) ([]byte, bool) {
	cell = strings.TrimSuffix(strings.TrimPrefix(cell, "0x"), ",")
	if cell == "" || len(cell) > widestCell || !isHex(cell) {
		return out, false
	}
	out, err := hex.AppendDecode(out, []byte(cell))
	return out, err == nil
}

func readLittleEndian(out []byte, cell string) ([]byte, bool) {
	longer, ok := readHex(out, cell)
	slices.Reverse(longer[len(out):])
	return longer, ok && len(cell) > 2
}

func readOctalWord(out []byte, cell string) ([]byte, bool) {
	if len(cell) != 6 || !isMadeOf(cell, "01234567") {
		return out, false
	}
	number, err := strconv.ParseUint(cell, 8, 16)
	return append(out, byte(number), byte(number>>8)), err == nil
}

func readDecimal(out []byte, cell string) ([]byte, bool) {
	if len(cell) > 3 || !isMadeOf(cell, digits) {
		return out, false
	}
	number, err := strconv.ParseUint(cell, 10, 8)
	return append(out, byte(number)), err == nil
}

func isMadeOf(text, characters string) bool { return strings.TrimLeft(text, characters) == "" }

func isHexDigit(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

func isHex(text string) bool {
	for i := range len(text) {
		if !isHexDigit(text[i]) {
			return false
		}
	}
	return true
}

func isOffset(word string) bool {
	word = strings.TrimSuffix(strings.TrimPrefix(word, "0x"), ":")
	return len(word) >= 6 && len(word) <= widestCell && word[0] == '0' && isHex(word)
}

// nextWord returns the first run without white space in text[at:end].
func nextWord(text string, at, end int) span {
	for at < end && text[at] <= ' ' {
		at++
	}
	start := at
	for at < end && text[at] > ' ' {
		at++
	}
	return span{start, at}
}

// mayStartDump rules out nearly every line by its first two words.
func mayStartDump(line string) bool {
	at := 0
	for range 2 {
		for at < len(line) && line[at] == ' ' {
			at++
		}
		start, hexadecimal := at, true
		for ; at < len(line) && line[at] != ' '; at++ {
			c := line[at]
			hexadecimal = hexadecimal && (isHexDigit(c) || c == 'x' || c == ':' || c == ',')
			if !hexadecimal && at-start >= 2 || at-start > widestCell {
				return start > 0 && startsWithCharacterName(line[start:])
			}
		}
	}
	return true
}

func startsWithCharacterName(cells string) bool {
	const size = 3
	if len(cells) <= size || cells[size] != ' ' {
		return false
	}
	return cells[:size] == "del" || slices.Contains(characterNames[:], cells[:size])
}

// dumpAt returns the rows of the dump that starts in the line at at, each from its first cell on.
func dumpAt(text string, at int) (rows []span) {
	for at < len(text) {
		end := min(len(text), at+longestRow)
		end = lineEnd(text[:end], at)
		next := lineEnd(text, end) + 1
		if escaped := strings.Index(text[at:end], `\n00`); escaped >= 0 { // The dump is in a string of JSON.
			end = at + escaped
			next = at + escaped + len(`\n`)
		}
		cells, hasOffset := afterOffset(text, span{at, end})
		enough := fewestCells
		if hasOffset || rows != nil {
			enough = 1
		}
		if !hasCells(text, cells, enough) {
			break
		}
		rows = append(rows, span{at, end})
		at = next
	}
	return rows
}

// afterOffset returns what follows the offset in a row, which a log may have put other text before.
func afterOffset(text string, row span) (cells span, found bool) {
	first := nextWord(text, row.start, row.end)
	for word := first; word.start < row.end; word = nextWord(text, word.end, row.end) {
		spelled := text[word.start:word.end]
		spelled = spelled[strings.LastIndexAny(spelled, `"'=`)+1:]
		second := nextWord(text, word.end, row.end)
		// A first word as wide as the second is a cell, unless it has more zeros than text would give.
		isCell := second.end-second.start == len(spelled) && !strings.HasPrefix(spelled, "0000")
		if isOffset(spelled) && !isCell && (word == first || !mayStartDump(text[row.start:row.end])) {
			return span{word.end, row.end}, true
		}
	}
	return row, false
}

func hasCells(text string, cells span, enough int) bool {
	var scratch [widestCell]byte
	for _, read := range readings {
		count := 0
		for word := nextWord(text, cells.start, cells.end); word.start < cells.end; count++ {
			if _, ok := read(scratch[:0], text[word.start:word.end]); !ok || count == enough {
				break
			}
			word = nextWord(text, word.end, cells.end)
		}
		if count == enough {
			return true
		}
	}
	return false
}

// dump is one reading of the rows.
type dump struct {
	view
	// margins are where the same bytes stand as text beside the cells.
	margins []origin
}

func (sc *scan) searchDump(m *matcher, rows []span) {
	if rows == nil {
		return
	}
	for _, cells := range spellingsOf(sc.text, rows) {
		for i, read := range readings {
			var d dump
			for _, row := range cells {
				d.readRow(sc.text, row, read, i == 0)
			}
			sc.hideInDump(m, &d)
		}
	}
}

// spellingsOf returns the cells of the rows. Where od spells each row's
// bytes again beneath it, as with -a -c, every spelling has a list of its own.
func spellingsOf(text string, rows []span) (spellings [][]span) {
	indent, spelling := 0, 0
	for _, row := range rows {
		cells, hasOffset := afterOffset(text, row)
		switch {
		case hasOffset:
			indent = cells.start - row.start
			spelling = 0
		case indent > 0 && isMadeOf(text[row.start:min(row.end, row.start+indent)], " "):
			cells.start = min(row.end, row.start+indent)
			spelling = min(spelling+1, heldRows)
		default:
			spelling = 0
		}
		if spelling == len(spellings) {
			spellings = append(spellings, nil)
		}
		spellings[spelling] = append(spellings[spelling], cells)
	}
	return spellings
}

func (sc *scan) hideInDump(m *matcher, d *dump) {
	for _, found := range sc.search(m, &d.view) {
		sc.hideCells(d.sources(found))
		for _, margin := range d.margins {
			start := margin.source.start + max(0, found.start-margin.at)
			end := min(margin.source.end, margin.source.start+found.end-margin.at)
			if start < end {
				sc.spans = append(sc.spans, span{start, end})
			}
		}
	}
}

// readRow adds the cells of a row. Among characters, a cell that is blank is a space.
func (d *dump) readRow(text string, row span, read reading, characters bool) {
	const characterWidth = 4
	first := len(d.text)
	firstOrigin := len(d.origins)
	var decoded []byte
	done, width := row.start, 0
	for word := nextWord(text, done, row.end); word.start < row.end; word = nextWord(text, done, row.end) {
		var ok bool
		decoded, ok = read(decoded[:0], text[word.start:word.end])
		if !ok || !characters && width > 0 && endsCells(word.start-done, word.end-word.start, width) {
			break
		}
		for blank := characterWidth; characters && blank < word.end-done; blank += characterWidth {
			d.add(span{word.start - 1, word.start}, ' ')
		}
		d.add(word, decoded...)
		done = word.end
		width = max(width, word.end-word.start)
	}
	rest := strings.TrimRight(text[done:row.end], "\r")
	if characters && rest != "" && isMadeOf(rest, " ") {
		d.add(span{done, done + 1}, []byte(rest[:len(rest)/characterWidth])...)
		return
	}
	size := len(d.text) - first
	if len(rest) > size && strings.ContainsAny(rest[len(rest)-1:], "|<") && strings.ContainsAny(rest, "|>") {
		rest = rest[:len(rest)-1]
	}
	switch {
	case strings.TrimSpace(rest) == "":
	case len(rest) >= size && len(strings.TrimLeft(rest, " |>")) <= size:
		d.margins = append(d.margins, origin{at: first, source: span{done + len(rest) - size, done + len(rest)}})
	case len(d.origins)-firstOrigin < fewestCells: // The row is for another reading, as where od prints two.
		d.text, d.origins = d.text[:first], d.origins[:firstOrigin]
	}
}

// endsCells tells the text beside the cells from one more cell, by the gap before it and its width.
func endsCells(gap, size, width int) bool {
	const widestNumber = 3
	if width <= widestNumber {
		return gap > widestNumber || size > widestNumber
	}
	return gap > 1 && size != width && gap+size != width+1 || gap > width+1
}

// hideCells hides cells, and the spaces between those of one row.
func (sc *scan) hideCells(cells []span) {
	for i, cell := range cells {
		if i > 0 && cells[i-1].end < cell.start && isMadeOf(sc.text[cells[i-1].end:cell.start], " ") {
			cell.start = cells[i-1].end
		}
		sc.spans = append(sc.spans, cell)
	}
}
