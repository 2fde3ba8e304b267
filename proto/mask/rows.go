package mask

import (
	"strings"
)

// A dump or a table spreads a secret over rows, with other text between its parts.

const (
	// heldRows is how many rows a stream holds back, so that a secret that goes on in later rows is found.
	heldRows = 4
	// mostKept bounds how much of a dump or a table a stream searches again with each chunk.
	mostKept = 16 << 10
)

// seeThroughRows finds the dumps and tables in the text, and searches what they spell.
func (sc *scan) seeThroughRows(m *matcher) {
	text := sc.text
	zeros := nextZeros(text, sc.from)
	for at := sc.from; at < len(text); {
		end := lineEnd(text, at)
		var rows []span
		switch line := text[at:end]; {
		case startsTable(line):
			rows = tableAt(text, at)
			sc.searchTable(m, rows)
		case zeros < end || mayStartDump(line):
			rows = dumpAt(text, at)
			sc.searchDump(m, rows)
		}
		if rows != nil {
			sc.awaitRows(rows)
			end = lineEnd(text, rows[len(rows)-1].end)
		}
		at = end + 1
		if zeros < at {
			zeros = nextZeros(text, at)
		}
	}
}

// nextZeros finds the first offset of a dump, wherever in a line it stands: it is seven zeros or more.
func nextZeros(text string, at int) int {
	const four = 0x30303030
	for ; at+8 <= len(text); at += 8 {
		if eight := load8(text[at:]); uint32(eight) == four {
			return at
		} else if eight>>32 == four {
			return at + 4
		}
	}
	return len(text)
}

// awaitRows holds back the last rows if more may follow.
func (sc *scan) awaitRows(rows []span) {
	next := lineEnd(sc.text, rows[len(rows)-1].end) + 1
	if !sc.more || next < len(sc.text) && lineEnd(sc.text, next) < len(sc.text) {
		return
	}
	oldest := max(sc.from, len(sc.text)-mostKept)
	sc.wait(max(oldest, rows[max(0, len(rows)-heldRows)].start))
	sc.keep = min(sc.keep, max(oldest, rows[0].start))
}

func isBorder(r rune) bool { return r == '|' || r == '│' || r == '┃' || r == '║' }

func startsTable(line string) bool {
	for line != "" && line[0] == ' ' {
		line = line[1:]
	}
	if line == "" || line[0] != '|' && line[0] != "│"[0] {
		return false
	}
	return strings.IndexFunc(line, isBorder) == 0
}

func tableAt(text string, at int) (rows []span) {
	for at < len(text) {
		end := lineEnd(text, at)
		if !startsTable(text[at:end]) {
			break
		}
		rows = append(rows, span{at, end})
		at = end + 1
	}
	return rows
}

// searchTable reads each column downwards, since a cell that is too narrow goes on in the next row.
func (sc *scan) searchTable(m *matcher, rows []span) {
	if len(rows) < 2 {
		return
	}
	var columns []view
	for _, row := range rows {
		line := sc.text[row.start:row.end]
		column, start := 0, 0
		for at, r := range line {
			if !isBorder(r) {
				continue
			}
			if column == len(columns) {
				columns = append(columns, view{})
			}
			cell := strings.TrimLeft(line[start:at], " ")
			from := row.start + at - len(cell)
			columns[column].copyFrom(sc.text, span{from, from + len(strings.TrimRight(cell, " "))})
			columns[column].add(span{}, '\n')
			column++
			start = at + len(string(r))
		}
	}
	for i := range columns {
		for _, found := range sc.search(m, &columns[i]) {
			for _, source := range columns[i].sources(found) {
				if source.start < source.end {
					sc.spans = append(sc.spans, source)
				}
			}
		}
	}
}
