package mask

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// view is a text as it reads without the codes and escapes that a program added. It is
// searched like any text, and what is found there is hidden where it came from.
type view struct {
	text []byte
	// origins has one entry for each run of the text, in order.
	origins []origin
}

// origin says that the view from at on came from a part of the real text.
type origin struct {
	at     int
	source span
	// verbatim says that each byte stands for one byte. Otherwise the run is hidden whole or not at all.
	verbatim bool
}

func (v *view) copyFrom(text string, source span) {
	if source.start < source.end {
		v.origins = append(v.origins, origin{len(v.text), source, true})
		v.text = append(v.text, text[source.start:source.end]...)
	}
}

func (v *view) add(source span, decoded ...byte) {
	if len(decoded) > 0 {
		v.origins = append(v.origins, origin{len(v.text), source, false})
		v.text = append(v.text, decoded...)
	}
}

// sources returns the parts of the real text that a part of the view came from.
func (v *view) sources(found span) (sources []span) {
	first, _ := slices.BinarySearchFunc(v.origins, found.start+1, func(o origin, at int) int {
		return cmp.Compare(o.at, at)
	})
	for _, o := range v.origins[first-1:] {
		if o.at >= found.end {
			break
		}
		source := o.source
		if o.verbatim {
			source = span{source.start + max(0, found.start-o.at), min(source.end, source.start+found.end-o.at)}
		}
		sources = append(sources, source)
	}
	return sources
}

// search returns what is to be hidden in a view.
func (sc *scan) search(m *matcher, v *view) []span {
	inner := scan{text: string(v.text), written: sc.written}
	inner.findSecrets(m)
	inner.findShapes()
	return inner.hiddenSpans()
}

// seeThroughEscapes searches each line that has colour codes or numeric escapes as it reads without them.
func (sc *scan) seeThroughEscapes(m *matcher) {
	text := sc.text
	var v view
	for _, first := range []byte{'\x1b', '\\', '^'} {
		for at := sc.from; at < len(text); at++ {
			skip := strings.IndexByte(text[at:], first)
			if skip < 0 {
				break
			}
			at += skip
			if _, size := numericEscape(text[at:]); size == 0 && controlSequence(text[at:]) == 0 {
				continue
			}
			line := span{sc.from + strings.LastIndexByte(text[sc.from:at], '\n') + 1, lineEnd(text, at)}
			v.unescape(text, line)
			for _, found := range sc.search(m, &v) {
				sources := v.sources(found)
				sc.spans = append(sc.spans, span{sources[0].start, sources[len(sources)-1].end})
			}
			at = line.end
		}
	}
}

func lineEnd(text string, at int) int {
	if length := strings.IndexByte(text[at:], '\n'); length >= 0 {
		return at + length
	}
	return len(text)
}

// unescape makes v the view of one line.
func (v *view) unescape(text string, line span) {
	v.text, v.origins = v.text[:0], v.origins[:0]
	done := line.start
	for at := line.start; at < line.end; at++ {
		if c := text[at]; c != '\x1b' && c != '\\' && c != '^' {
			continue
		}
		rest := text[at:line.end]
		decoded := ""
		size := controlSequence(rest)
		if size == 0 {
			decoded, size = numericEscape(rest)
		}
		if size == 0 {
			decoded, size = namedEscape(rest)
		}
		if size == 0 {
			continue
		}
		v.copyFrom(text, span{done, at})
		v.add(span{at, at + size}, []byte(decoded)...)
		done = at + size
		at = done - 1
	}
	v.copyFrom(text, span{done, line.end})
}

// controlSequence returns the length of the terminal code that text starts with, real or spelled out.
func controlSequence(text string) int {
	const longest = 48
	for _, escape := range [...]string{"\x1b", `\x1b`, `\x1B`, `\u001b`, `\u001B`, `\033`, `\e`, `\E`, "^["} {
		if !strings.HasPrefix(text, escape) {
			continue
		}
		rest := text[len(escape):min(len(text), longest)]
		if strings.HasPrefix(rest, "(B") { // Part of what tput sgr0 writes.
			return len(escape) + 2
		}
		parameters, isSequence := strings.CutPrefix(rest, "[")
		final := strings.TrimLeft(parameters, digits+";:?")
		if isSequence && final != "" && isAlphanumeric(final[0]) {
			return len(escape) + len(rest) - len(final) + 1
		}
	}
	return 0
}

// numericEscape decodes the \303, \xc3 or \u00fc that text starts with. Quoting it again doubles its backslash.
func numericEscape(text string) (decoded string, size int) {
	const mostBackslashes = 2
	slashes := 0
	for slashes < min(len(text), mostBackslashes) && text[slashes] == '\\' {
		slashes++
	}
	if slashes == 0 || slashes == len(text) {
		return "", 0
	}
	start := slashes
	length := 3
	base := 8
	switch c := text[slashes]; {
	case c == 'x':
		start = slashes + 1
		length = 2
		base = 16
	case c == 'u':
		start = slashes + 1
		length = 4
		base = 16
	case c < '0' || c > '3':
		return "", 0
	}
	if start+length > len(text) {
		return "", 0
	}
	number, err := strconv.ParseUint(text[start:start+length], base, 16)
	switch {
	case err != nil:
		return "", 0
	case text[slashes] == 'u':
		return string(utf8.AppendRune(nil, rune(number))), start + length
	}
	return string([]byte{byte(number)}), start + length
}

// namedEscape decodes the \n or \' that text starts with.
func namedEscape(text string) (decoded string, size int) {
	const names, meanings = `0abtnvfrE\'"`, "\x00\a\b\t\n\v\f\r\x1b\\'\""
	if len(text) < 2 || text[0] != '\\' {
		return "", 0
	}
	if i := strings.IndexByte(names, text[1]); i >= 0 {
		return meanings[i : i+1], 2
	}
	return "", 0
}
