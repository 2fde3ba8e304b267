package yaml

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/musterfleet/muster/proto/value"
)

// Flow says which lists and maps are written between brackets.
type Flow uint8

// The choices of [Flow].
const (
	// FlowLeaves is for those that hold only scalars.
	FlowLeaves Flow = iota
	FlowNever
	FlowAlways
)

// longestSimpleKey is the length past which a key needs a "?" before it.
const longestSimpleKey = 128

// Format says how to write YAML. The result has the bytes that PyYAML gives.
type Format struct {
	// Indent is 2 unless it is from 2 to 9.
	Indent int
	// Width is where text is folded: 80 when zero, never when negative.
	Width int
	Flow  Flow
	// Style is ", ', | or > to force that style on every scalar.
	Style                      byte
	SortKeys, ASCII            bool
	ExplicitStart, ExplicitEnd bool
	// Blocks writes text of several lines as a literal block, where one can hold it.
	Blocks bool
	// Anchored, if set, says which lists and maps become aliases when they occur again.
	Anchored func(Identity) bool
}

// Emit writes v as one document.
func (f Format) Emit(v value.Value) string {
	if f.Indent < 2 || f.Indent > 9 {
		f.Indent = 2
	}
	if f.Width < 0 {
		f.Width = 1 << 30
	} else if f.Width <= 2*f.Indent {
		f.Width = 80
	}
	e := &emitter{Format: f, indent: -1, afterSpace: true, inIndentation: true}
	if f.ExplicitStart {
		e.indicator("---", true)
	}
	if f.Anchored != nil {
		e.anchors = map[Identity]*mention{}
		e.findAnchors(v)
	}
	e.node(v, anywhere)
	e.indent = 0
	e.newLine()
	if f.ExplicitEnd || e.openEnded {
		e.write("...\n")
	}
	return e.out.String()
}

type emitter struct {
	Format
	out                       strings.Builder
	column, indent, flowDepth int
	afterSpace, inIndentation bool
	// openEnded is set once a block scalar has kept its trailing blank lines.
	openEnded bool
	anchors   map[Identity]*mention
	named     int
}

// role is the place of a node in its parent.
type role uint8

const (
	anywhere role = iota
	simpleKey
	inMapping
)

func (e *emitter) write(s string) {
	e.out.WriteString(s)
	e.column += utf8.RuneCountInString(s)
	e.afterSpace = false
	e.inIndentation = false
}

func (e *emitter) indicator(s string, spaced bool) {
	if spaced && !e.afterSpace {
		e.write(" ")
	}
	e.write(s)
}

// bullet writes an indicator after which a nested block may start on the same line.
func (e *emitter) bullet(s string) {
	e.newLine()
	e.indicator(s, true)
	e.inIndentation = true
}

func (e *emitter) lineBreak(r rune) {
	e.out.WriteRune(r)
	e.column = 0
	e.afterSpace = true
	e.inIndentation = true
}

// newLine moves to the current indentation, on this line if there is still room.
func (e *emitter) newLine() {
	indent := max(e.indent, 0)
	if !e.inIndentation || e.column > indent || e.column == indent && !e.afterSpace {
		e.lineBreak('\n')
	}
	e.write(strings.Repeat(" ", indent-e.column))
	e.afterSpace = true
	e.inIndentation = true
}

func (e *emitter) node(v value.Value, place role) {
	if e.aliased(v) {
		return
	}
	outer := e.indent
	defer func() { e.indent = outer }()
	list, isList := v.(value.List)
	m, isMap := v.(*value.Map)
	flow := e.flowDepth > 0 || e.inBrackets(list, m)
	switch {
	case outer < 0 && !flow:
		e.indent = 0
	case flow || !isList || place != inMapping || e.inIndentation:
		e.indent = max(outer, 0) + e.Indent
	}
	switch {
	case isList && flow:
		e.bracketed("[", "]", len(list), func(i int) { e.node(list[i], anywhere) })
	case isList:
		for _, item := range list {
			e.bullet("-")
			e.node(item, anywhere)
		}
	case isMap && flow:
		entries := e.entries(m)
		e.bracketed("{", "}", len(entries), func(i int) { e.flowEntry(entries[i]) })
	case isMap:
		for _, entry := range e.entries(m) {
			e.blockEntry(entry)
		}
	default:
		e.scalar(e.spell(v), place == simpleKey)
	}
}

// inBrackets is also true for what is empty, and so for scalars.
func (e *emitter) inBrackets(list value.List, m *value.Map) bool {
	if e.Flow == FlowAlways || len(list)+m.Len() == 0 {
		return true
	}
	nested := func(v value.Value) bool {
		return v != nil && (v.Kind() == value.KindList || v.Kind() == value.KindMap || v.Kind() == value.KindBytes)
	}
	return e.Flow == FlowLeaves && e.Style == 0 && !slices.ContainsFunc(list, nested) &&
		!slices.ContainsFunc(m.Entries(), func(entry value.Entry) bool { return nested(entry.Value) })
}

func (e *emitter) bracketed(opening, closing string, count int, item func(int)) {
	e.indicator(opening, true)
	e.afterSpace = true
	e.flowDepth++
	for i := range count {
		if i > 0 {
			e.indicator(",", false)
		}
		if e.column > e.Width {
			e.newLine()
		}
		item(i)
	}
	e.flowDepth--
	e.indicator(closing, false)
}

func (e *emitter) isSimpleKey(key value.Value) bool {
	text := value.String(key)
	return key.Kind() != value.KindList && len(text) <= longestSimpleKey && !strings.ContainsFunc(text, isBreak)
}

func (e *emitter) flowEntry(entry value.Entry) {
	if e.isSimpleKey(entry.Key) {
		e.node(entry.Key, simpleKey)
		e.indicator(":", false)
	} else {
		e.indicator("?", true)
		e.node(entry.Key, inMapping)
		if e.column > e.Width {
			e.newLine()
		}
		e.indicator(":", true)
	}
	e.node(entry.Value, inMapping)
}

func (e *emitter) blockEntry(entry value.Entry) {
	if e.isSimpleKey(entry.Key) {
		e.newLine()
		e.node(entry.Key, simpleKey)
		e.indicator(":", false)
	} else {
		e.bullet("?")
		e.node(entry.Key, inMapping)
		e.bullet(":")
	}
	e.node(entry.Value, inMapping)
}

// entries sorts the keys when they are all text or all integers: others have no order.
func (e *emitter) entries(m *value.Map) []value.Entry {
	entries := m.Entries()
	mixed := slices.ContainsFunc(entries,
		func(entry value.Entry) bool { return entry.Key.Kind() != entries[0].Key.Kind() })
	if !e.SortKeys || mixed {
		return entries
	}
	return slices.SortedFunc(slices.Values(entries), func(a, b value.Entry) int {
		x, _ := a.Key.(value.Int)
		y, _ := b.Key.(value.Int)
		return cmp.Or(cmp.Compare(x, y), strings.Compare(value.String(a.Key), value.String(b.Key)))
	})
}

// spelling is a scalar's text. Its tag is empty for a string.
type spelling struct {
	text, tag string
	style     byte
}

func (e *emitter) spell(v value.Value) spelling {
	s := spelling{text: value.String(v), style: e.Style}
	if e.Blocks && strings.Contains(s.text, "\n") {
		s.style = '|'
	}
	switch v := v.(type) {
	case nil, value.Null:
		s.text, s.tag = "null", "!!null"
	case value.Bool:
		s.text = strings.ToLower(s.text)
		s.tag = "!!bool"
	case value.Int, value.BigInt:
		s.tag = "!!int"
	case value.Float:
		s.tag = "!!float"
		if !strings.Contains(s.text, ".") {
			s.text = strings.NewReplacer("e", ".0e", "inf", ".inf", "nan", ".nan").Replace(s.text)
		}
	case Timestamp:
		s.tag = "!!timestamp"
	case value.Bytes:
		s = spelling{tag: "!!binary", style: '|'}
		for line := range slices.Chunk(v, 57) {
			s.text += base64.StdEncoding.EncodeToString(line) + "\n"
		}
	}
	return s
}
